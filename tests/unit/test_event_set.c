#include "unit.h"

#include "kernel/event_set.h"

#include <pthread.h>

/* Opens nothing real: a member's events are the number of the call that first saw it. */
struct owner {
  int opens, closes, error;
  int threads_to_start; /* one in each call, as a process might while we attach */
  pthread_t threads[8];
  size_t thread_count;
};

static void *wait_for_cancel(void *unused) {
  for (;;)
    pause();
  return unused;
}

static int open_members(void *context, struct event_member *members, size_t count) {
  struct owner *owner = context;
  owner->opens++;
  for (size_t i = 0; i < count; i++)
    if (*(int *)members[i].events == 0)
      *(int *)members[i].events = owner->opens;
  if (owner->threads_to_start-- > 0)
    pthread_create(&owner->threads[owner->thread_count++], NULL, wait_for_cancel, NULL);
  return owner->error;
}

static void close_member(void *context, struct event_member *member) {
  struct owner *owner = context;
  assert_non_null(member->events);
  owner->closes++;
}

static struct event_set set_on(const struct target *target, struct owner *owner) {
  return (struct event_set){.options = {.target = target,
                                        .events_size = sizeof(int),
                                        .max_threads = SIZE_MAX,
                                        .owner = owner,
                                        .open = open_members,
                                        .close = close_member}};
}

static int follow(struct event_set *set, uint64_t identity, const char *cpus) {
  struct cpu_list list;
  assert_int_equal(cpu_list_parse(cpus, &list), 0);
  return event_set_follow(set, identity, &list);
}

static int opened_in_call(const struct event_set *set, int cpu) {
  for (size_t i = 0; i < set->count; i++)
    if (set->members[i].site.cpu == cpu)
      return *(int *)set->members[i].events;
  return 0;
}

UNIT_TEST(only_the_cpus_that_changed_are_reopened) {
  struct owner owner = {0};
  struct target host = {.kind = TARGET_HOST};
  struct event_set set = set_on(&host, &owner);
  assert_int_equal(follow(&set, 0, "0-3"), 0);
  set.members[1].dead = true;
  assert_int_equal(follow(&set, 0, "0-2,7"), 0);
  const int expected[] = {1, 2, 1, 0, 0, 0, 0, 2};
  for (int cpu = 0; cpu < 8; cpu++)
    assert_int_equal(opened_in_call(&set, cpu), expected[cpu]);
  assert_int_equal(owner.closes, 2);

  assert_int_equal(follow(&set, 1, "0-2,7"), 0);
  assert_int_equal(opened_in_call(&set, 0), 3);
  owner.error = -EMFILE;
  assert_int_equal(follow(&set, 1, "0-2,7"), -EMFILE);
  assert_int_equal(set.count, 0);
  assert_int_equal(owner.closes, 2 + 4 + 4);
}

UNIT_TEST(a_thread_that_starts_meanwhile_is_not_missed_and_the_cap_is_counted) {
  struct owner owner = {.threads_to_start = 2};
  struct target self = {.kind = TARGET_PID, .pid = getpid()};
  struct event_set set = set_on(&self, &owner);
  set.options.threads_on_each_cpu = true;
  assert_int_equal(follow(&set, 0, "0,1"), 0);
  assert_int_equal(owner.opens, 3);
  assert_true(set.thread_count >= 3); /* a sanitizer may have one of its own */
  assert_int_equal(set.count, 2 * set.thread_count);
  assert_int_equal(follow(&set, 0, "0,1"), 0);
  assert_int_equal(owner.opens, 3);

  event_set_close(&set);
  set.options.max_threads = 1;
  assert_int_equal(follow(&set, 0, "0,1"), 0);
  assert_int_equal(set.count, 2);
  assert_int_equal(set.members[0].site.handle, getpid());
  assert_int_equal(event_set_threads_left_out(&set), set.thread_count - 1);
  event_set_close(&set);
}

UNIT_MAIN(cmocka_unit_test(only_the_cpus_that_changed_are_reopened),
          cmocka_unit_test(a_thread_that_starts_meanwhile_is_not_missed_and_the_cap_is_counted))
