/* The arithmetic and the judgements behind cpustall_pressure, cpustall_wait and wait stacks. */
#include "base/util.h"
#include "profile/self_time.h"
#include "unit.h"
#include "waits/ledger.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <math.h>
#include <sys/syscall.h>

static struct running_share share(uint64_t part, uint64_t whole) {
  return (struct running_share){.known = true, .part = part, .whole = whole};
}

UNIT_TEST(pressure_is_unknown_unless_both_readings_have_it) {
  struct pressure before = {.stalls = {share(100, 1000), share(500, 1000), {0}, share(0, 1000)}};
  struct pressure after = {.stalls = {share(350, 2000), share(20, 2000), share(0, 2000)}};
  double percent[PRESSURE_COUNT];
  pressure_between(&before, &after, percent);
  assert_true(percent[PRESSURE_CPU_SOME] == 25);
  for (enum pressure_kind kind = PRESSURE_MEMORY_SOME; kind < PRESSURE_COUNT; kind++)
    assert_true(isnan(percent[kind]));
  after.cgroup_id++; /* the service was restarted */
  pressure_between(&before, &after, percent);
  assert_true(isnan(percent[PRESSURE_CPU_SOME]));
}

static double throttled(struct pressure before, struct pressure after) {
  double percent[PRESSURE_COUNT];
  pressure_between(&before, &after, percent);
  return percent[PRESSURE_THROTTLED];
}

UNIT_TEST(throttling_is_that_of_the_tightest_quota) {
  struct pressure none = {.quotas = {share(0, 0), share(0, 0)}};
  struct pressure some = {.quotas = {share(1, 10), share(8, 10)}};
  assert_true(isnan(throttled(none, none)));
  assert_true(throttled(none, some) == 80);
  assert_true(throttled(some, some) == 0);
  some.quota_id++;
  assert_true(isnan(throttled(none, some)));
}

static enum wait_reason reason(struct system_call call, char state, const char *file) {
  enum wait_reason found;
  return wait_reason_of_call(&call, &found) ? found : wait_reason_of_state(&call, state, file);
}

UNIT_TEST(a_call_is_judged_by_its_arguments_its_file_and_the_state) {
  static const struct {
    struct system_call call;
    const char *file;
    char state;
    enum wait_reason reason;
  } cases[] = {
      {{SYS_ppoll, {1, 3}}, "", 'S', WAIT_NETWORK},
      {{SYS_ppoll, {1, 0}}, "", 'S', WAIT_SLEEP},
      {{SYS_pselect6, {0, 3}}, "", 'S', WAIT_SLEEP},
      {{SYS_fcntl, {3, F_SETLKW}}, "", 'S', WAIT_LOCK},
      {{SYS_fcntl, {3, F_GETFL}}, "", 'S', WAIT_OTHER},
      {{SYS_fdatasync, {3}}, "", 'S', WAIT_DISK},
      {{SYS_read, {3}}, "socket:[7]", 'S', WAIT_NETWORK},
      {{SYS_read, {3}}, "pipe:[7]", 'S', WAIT_OTHER},
      {{SYS_read, {3}}, "/run/fifo", 'S', WAIT_OTHER},
      {{SYS_read, {3}}, "/dev/pts/0", 'R', WAIT_OTHER},
      {{SYS_read, {3}}, "/data/table", 'D', WAIT_DISK},
      {{SYS_read, {3}}, "/data/table", 'R', WAIT_DISK},
      {{SYS_mmap, {0}}, "", 'D', WAIT_LOCK},
      {{SYS_clone, {0}}, "", 'D', WAIT_OTHER},
      {{CALL_NONE, {0}}, "", 'D', WAIT_DISK},
      {{CALL_NONE, {0}}, "", 'T', WAIT_OTHER},
      {{CALL_UNKNOWN, {0}}, "", 'S', WAIT_OTHER},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
    if (reason(cases[i].call, cases[i].state, cases[i].file) != cases[i].reason)
      fail_msg("case %zu", i);
}

static bool is_mutex(uint64_t operation, uint64_t value) {
  return call_waits_for_mutex(&(struct system_call){SYS_futex, {0x1000, operation, value}}, 0x7000);
}

UNIT_TEST(a_condition_variable_is_never_a_mutex) {
  assert_true(is_mutex(FUTEX_WAIT_PRIVATE, 2));
  assert_true(is_mutex(FUTEX_LOCK_PI_PRIVATE, 0));
  assert_true(is_mutex(FUTEX_WAIT_PRIVATE, 0x80000010));
  assert_false(is_mutex(FUTEX_WAIT_PRIVATE, 0));
  struct system_call musl_condition = {SYS_futex, {0x7064, FUTEX_WAIT_PRIVATE, 2}};
  assert_false(call_waits_for_mutex(&musl_condition, 0x7000));
  assert_false(is_mutex(FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 2));
}

UNIT_TEST(even_a_few_looks_are_shared_out_by_chance) {
  struct candidate candidates[] = {
      {.chances_so_far = 1}, {.chances_so_far = 1.5}, {.chances_so_far = 2}, {.chances_so_far = 4}};
  struct census census = {.candidates = candidates, .candidate_count = 4, .chances = 4};
  int chosen[4] = {0};
  for (int look = 0; look < 40; look++)
    chosen[census_choose(&census) - candidates]++;
  assert_in_range(chosen[0], 9, 11);
  assert_in_range(chosen[1], 4, 6);
  assert_in_range(chosen[3], 19, 21);
}

UNIT_TEST(the_run_queue_stands_until_the_next_census_and_looks_do_not) {
  struct member member = {.standing = STANDING_MEMBER, .activity = {.queued_ns = 500, .slices = 2}};
  struct census census = {.elapsed_ns = 1000};
  assert_int_equal(table_put(&census.members.by_pid, 1, &member), 0);
  struct ledger ledger = {0};
  ledger_add_census(&ledger, &census);
  ledger_add_time(&ledger, 100);
  ledger_add_wait(&ledger, NULL, &(struct look){.reason = WAIT_DISK}, 300);
  struct waiting_threads threads = ledger_settle(&ledger, (struct scope){0});
  assert_true(threads.run_queue == 0.5 && threads.run_queue_mean_ns == 250);
  assert_true(threads.by_reason[WAIT_DISK] == 3 && threads.by_reason[WAIT_LOCK] == 0);

  threads = ledger_settle(&ledger, (struct scope){0});
  assert_true(threads.run_queue == 0.5 && isnan(threads.by_reason[WAIT_DISK]));
  member.activity.queued_ns = 0;
  ledger_add_census(&ledger, &census);
  assert_true(ledger_settle(&ledger, (struct scope){0}).run_queue == 0);
  table_deinit(&census.members.by_pid);
}

struct named_frame {
  const char *function, *file; /* no file: a kernel's frame; an empty one: a runtime's */
};

/* The frames end with one that has no function. */
static size_t self_level(const char *event, const struct named_frame *frames) {
  struct profile profile;
  uint32_t ids[8];
  struct profile_stack stack = {.frames = ids};
  assert_int_equal(profile_init(&profile, MIB), 0);
  assert_int_equal(profile_add_event(&profile, event, PROFILE_NANOSECONDS, &stack.labels.event), 0);
  for (; frames->function; frames++) {
    struct profile_frame frame = {.kind = frames->file ? FRAME_USER : FRAME_KERNEL};
    if (frames->file && !frames->file[0])
      frame.kind = FRAME_JIT;
    assert_int_equal(profile_add_text(&profile, frames->function, &frame.function), 0);
    assert_int_equal(profile_add_text(&profile, frames->file ? frames->file : "", &frame.file), 0);
    assert_int_equal(profile_add_frame(&profile, &frame, &ids[stack.depth++]), 0);
  }
  size_t level = profile_self_level(&profile, &stack);
  profile_deinit(&profile);
  return level;
}

UNIT_TEST(a_wait_belongs_to_the_function_that_asked_for_it) {
  const struct named_frame native[] = {{"futex_wait", NULL},
                                       {"[lock]", NULL},
                                       {"libc.so.6+0x85f16", "/lib/libc.so.6"},
                                       {"std::mutex::lock", "/bin/db"},
                                       {"commit", "/bin/db"},
                                       {"main", "/bin/db"},
                                       {0}};
  assert_int_equal(self_level("wait", native), 4);
  assert_int_equal(self_level("cpu", native), 0);
  const struct named_frame python[] = {{"[lock]", NULL},
                                       {"PyThread_acquire_lock_timed", "/usr/bin/python3.11"},
                                       {"Condition.wait (threading.py)", ""},
                                       {"__main__ (shop.py)", "/usr/bin/python3.11"},
                                       {0}};
  assert_int_equal(self_level("wait", python), 3);
  const struct named_frame runtime[] = {{"[sleep]", NULL},
                                        {"runtime.usleep", "/bin/go"},
                                        {"runtime.sysmon", "/bin/go"},
                                        {"runtime.mstart", "/bin/go"},
                                        {0}};
  assert_int_equal(self_level("wait", runtime), 2);
  const struct named_frame no_stack[] = {{"io_schedule", NULL}, {"[disk]", NULL}, {0}};
  assert_int_equal(self_level("wait", no_stack), 1);
}

UNIT_TEST(a_nameless_function_of_cpython_counts_for_its_python_caller) {
  const char *python = "/usr/bin/python3.11";
  const struct named_frame stripped[] = {
      {"python3.11+0x5afc40", python}, {"PyObject_GetItem", python}, {"find (shop.py)", ""}, {0}};
  assert_int_equal(self_level("cpu", stripped), 2);
  assert_int_equal(self_level("cpu", stripped + 1), 0);
  const struct named_frame extension[] = {
      {"python3.11+0x5afc40", python}, {"dot", "/lib/numpy.so"}, {"find (shop.py)", ""}, {0}};
  assert_int_equal(self_level("cpu", extension), 0);
  const struct named_frame native[] = {{"python3.11+0x5afc40", python}, {"main", python}, {0}};
  assert_int_equal(self_level("cpu", native), 0);
}

UNIT_MAIN(cmocka_unit_test(a_nameless_function_of_cpython_counts_for_its_python_caller),
          cmocka_unit_test(pressure_is_unknown_unless_both_readings_have_it),
          cmocka_unit_test(throttling_is_that_of_the_tightest_quota),
          cmocka_unit_test(a_call_is_judged_by_its_arguments_its_file_and_the_state),
          cmocka_unit_test(a_condition_variable_is_never_a_mutex),
          cmocka_unit_test(even_a_few_looks_are_shared_out_by_chance),
          cmocka_unit_test(the_run_queue_stands_until_the_next_census_and_looks_do_not),
          cmocka_unit_test(a_wait_belongs_to_the_function_that_asked_for_it))
