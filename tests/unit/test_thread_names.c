#include "unit.h"

#include "base/util.h"
#include "samples/thread_names.h"

#include <sys/prctl.h>

UNIT_TEST(numbers_go_and_words_stay) {
  static const char *const cases[][2] = {
      {"pool-3-thread-1", "pool-thread"},
      {"pool-12-thread-", "pool-thread"},
      {"worker12", "worker"},
      {"GC Thread#0", "GC Thread"},
      {"C2 CompilerThre", "C2 CompilerThre"},
      {"G1 Conc#0", "G1 Conc"},
      {"jbd2/sda1-8", "jbd2/sda1"},
      {"kworker/u8:2-flush", "kworker"},
      {"ksoftirqd/13", "ksoftirqd"},
      {"x264", "x264"},
      {"7z", "7z"},
      {"1234", "1234"},
      {"", ""},
      {"a-name-that-is-too-long", "a-name-that-is"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
    char name[THREAD_NAME_SIZE];
    thread_name_drop_numbers(cases[i][0], name);
    assert_string_equal(name, cases[i][1]);
  }
}

static void rename_thread(struct thread_names *names, uint32_t tid, const char *name) {
  thread_names_note(names,
                    &(struct record){.kind = RECORD_COMM, .comm = {.tid = tid, .name = name}});
}

static void fork_thread(struct thread_names *names, uint32_t parent, uint32_t tid) {
  struct record record = {.kind = RECORD_FORK, .task = {.tid = tid, .parent_tid = parent}};
  thread_names_note(names, &record);
}

UNIT_TEST(a_name_is_inherited_and_does_not_outlive_its_id) {
  struct thread_names names;
  thread_names_init(&names, true);
  rename_thread(&names, 10, "server");
  fork_thread(&names, 10, 11);
  assert_string_equal(thread_names_find(&names, 10, 11), "server");
  rename_thread(&names, 11, "io-4");
  assert_string_equal(thread_names_find(&names, 10, 11), "io");
  assert_string_equal(thread_names_find(&names, 10, 10), "server");
  fork_thread(&names, 99, 11);
  assert_null(thread_names_find(&names, 99, 11));
  assert_null(thread_names_find(&names, (uint32_t)getpid(), (uint32_t)getpid()));
  thread_names_clear(&names);
}

UNIT_TEST(a_flood_of_forks_is_capped_and_costs_a_live_thread_nothing) {
  struct thread_names names;
  thread_names_init(&names, false);
  assert_int_equal(prctl(PR_SET_NAME, "tester-1"), 0);
  for (uint32_t i = 0; i < 100000; i++)
    fork_thread(&names, 0, 10000000 + i);
  assert_in_range(intern_bytes(&names.by_tid), 1, 2 * MIB);
  assert_string_equal(thread_names_find(&names, (uint32_t)getpid(), (uint32_t)getpid()), "tester");
  thread_names_clear(&names);
}

UNIT_MAIN(cmocka_unit_test(numbers_go_and_words_stay),
          cmocka_unit_test(a_name_is_inherited_and_does_not_outlive_its_id),
          cmocka_unit_test(a_flood_of_forks_is_capped_and_costs_a_live_thread_nothing))
