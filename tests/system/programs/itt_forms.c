/* Every ITT call that the collector implements, through Intel's headers and static part. It also
 * holds the collector's declarations against Intel's. */
#ifdef WITH_INTEL_ITT
#define INTEL_ITTNOTIFY_API_PRIVATE /* for the overlapped _ex forms */
#include "itt.h"
#include "tasks/collector/abi.h"

#include <assert.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define SAME_PLACE(ours, our_field, theirs, their_field)                                           \
  static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field), #our_field)
#define SAME_SIZE(ours, theirs) static_assert(sizeof(struct ours) == sizeof(theirs), #ours)

SAME_SIZE(itt_id, __itt_id);
SAME_SIZE(itt_domain, __itt_domain);
SAME_SIZE(itt_string, __itt_string_handle);
SAME_SIZE(itt_clock, __itt_clock_domain);
SAME_PLACE(itt_domain, flags, __itt_domain, flags);
SAME_PLACE(itt_domain, name, __itt_domain, nameA);
SAME_PLACE(itt_string, text, __itt_string_handle, strA);
SAME_PLACE(itt_clock, info.frequency, __itt_clock_domain, info.clock_freq);
SAME_PLACE(itt_clock, query, __itt_clock_domain, fn);
SAME_PLACE(itt_clock, query_data, __itt_clock_domain, fn_data);
static_assert(ITT_TIMESTAMP_NONE == __itt_timestamp_none, "no timestamp");

/* Intel installs no header for the descriptor, so its declaration is held against the real one. */
extern struct itt_global __itt__ittapi_global;

#define NAME(text) (__itt_string_handle_create(text))

static __itt_domain *domain;
static unsigned long long ticks_per_second = 1000000;

void exported_function(void) {}
static void hidden_function(void) {}

static void check_descriptor(void) {
  static const unsigned char magic[] = {0xed, 0xab, 0xab, 0xec, 0x0d, 0xee, 0xda, 0x30};
  const struct itt_global *global = &__itt__ittapi_global;
  assert(memcmp(global->magic, magic, sizeof magic) == 0 && global->major == 3);
  assert(global->initialized && global->library);
  int seen = 0;
  for (const struct itt_binding *binding = global->bindings; binding->name; binding++) {
    assert(*binding->slot != binding->stub || binding->stub == binding->fallback);
    seen += binding->slot == (itt_function **)&__itt_task_end_ptr && *binding->slot;
  }
  assert(seen == 1);
}

static void describe_clock(__itt_clock_info *info, void *frequency) {
  *info = (__itt_clock_info){*(unsigned long long *)frequency, 0};
}

static void timed(__itt_clock_domain *clock, const char *name, unsigned long long ticks) {
  __itt_task_begin_ex(domain, clock, 7, __itt_null, __itt_null, NAME(name));
  __itt_task_end_ex(domain, clock, 7 + ticks);
}

static void nested_forms(__itt_clock_domain *clock) {
  begin(domain, NAME("outer"));
  __itt_task_begin_fn(domain, __itt_null, __itt_null, exported_function);
  __itt_task_begin_fn_ex(domain, clock, 5, __itt_null, __itt_null, hidden_function);
  __itt_task_begin_ex(domain, clock, 5, __itt_null, __itt_null, NAME("mixed"));
  begin(domain, NULL);
  end(domain);
  end(domain);
  __itt_task_end_ex(domain, clock, 8);
  end(domain);
  sleep_ns(2000000);
  end(__itt_domain_create("forms"));
  end(domain);

  __itt_domain *second = __itt_domain_create("second");
  begin(domain, NAME("short"));
  begin(second, NAME("long"));
  end(domain);
  sleep_ns(2000000);
  end(second);
}

static void given_times(__itt_clock_domain *clock) {
  timed(clock, "edge", 49999);
  timed(clock, "edge", 50000);
  timed(clock, "edge", 50001);
  timed(clock, "day", 86400 * ticks_per_second);
  ticks_per_second = 1000;
  __itt_clock_domain_reset();
  timed(clock, "reset", 3);

  __itt_timestamp now = __itt_get_timestamp();
  __itt_task_begin_ex(domain, NULL, now - 1234, __itt_null, __itt_null, NAME("stamped"));
  __itt_task_end_ex(domain, NULL, now);
}

static void *end_elsewhere(void *address) {
  __itt_task_end_overlapped(domain, __itt_id_make(address, 1));
  return NULL;
}

static void overlapped(__itt_clock_domain *clock) {
  for (int i = 0; i < 1000; i++)
    __itt_task_begin_overlapped(domain, __itt_id_make(&domain, i), __itt_null, NAME("overlapped"));
  pthread_t thread;
  pthread_create(&thread, NULL, end_elsewhere, &domain);
  pthread_join(thread, NULL);
  for (int i = 0; i < 1000; i++)
    if (i != 1)
      __itt_task_end_overlapped(domain, __itt_id_make(&domain, i));
  __itt_id id = __itt_id_make(clock, 0);
  __itt_task_begin_overlapped_ex(domain, clock, 10, id, __itt_null, NAME("overlapped_ex"));
  __itt_task_end_overlapped_ex(domain, clock, 17, id);
  __itt_task_end_overlapped(domain, id);
}

static void frames(void) {
  __itt_id id = __itt_id_make(&domain, 0);
  __itt_frame_begin_v3(domain, NULL);
  sleep_ns(2000000);
  __itt_frame_begin_v3(domain, NULL);
  __itt_frame_end_v3(domain, NULL);
  __itt_frame_end_v3(domain, NULL);
  __itt_frame_begin_v3(domain, &id);
  __itt_frame_end_v3(domain, &id);
  __itt_frame_begin_v3(domain, &id);
  __itt_frame_end_v3(domain, NULL);

  __itt_domain *submitted = __itt_domain_create("submitted");
  __itt_timestamp now = __itt_get_timestamp();
  __itt_frame_submit_v3(submitted, NULL, now - 5000, now);
  __itt_frame_submit_v3(__itt_domain_create("open"), NULL, now - 5000, __itt_timestamp_none);
}

static void calls_that_are_ignored(void) {
  __itt_pause();
  __itt_resume();
  __itt_thread_set_name("main");
  __itt_counter counter = __itt_counter_create("count", "forms");
  __itt_counter_inc(counter);
  __itt_marker(domain, __itt_null, NAME("mark"), __itt_marker_scope_task);
}

int main(void) {
  domain = __itt_domain_create("forms");
  begin(domain, NAME("start"));
  end(domain);
  check_descriptor();
  assert(NAME("same") == NAME("same") && strcmp(NAME("same")->strA, "same") == 0);
  /* The test answers once the daemon has passed on its SlowMs. */
  getchar();
  __itt_clock_domain *clock = __itt_clock_domain_create(describe_clock, &ticks_per_second);
  nested_forms(clock);
  given_times(clock);
  overlapped(clock);
  frames();
  calls_that_are_ignored();
  return 0;
}
#endif
