#include "base/drops.h"
#include "base/log.h"
#include "series_fixture.h"

#define SELF "function_self/cpu-all/percent/"
#define TOTAL "function_total/cpu-all/percent/"
#define STACK "stack/cpu-all/percent/"

UNIT_TEST(shares_are_by_weight_and_by_name) {
  FIXTURE(fixture);
  ADD_STACK(&fixture, "db;main;walk;walk;walk", 10, .address = 1);
  ADD_STACK(&fixture, "db;main;walk;walk;walk", 10, .address = 2, .task = "t");
  ADD_STACK(&fixture, "web;main;copy", 40);
  ADD_STACK(&fixture, "db;main;walk;copy", 10, 3);
  ADD_STACK(&fixture, "db;main", 5, .cut = true);
  ADD_STACK(&fixture, "db", 5); /* as one that the profile had no room for */
  end_interval(&fixture);
  assert_sent(&fixture, SELF "db-walk-", 20);
  assert_sent(&fixture, SELF "db-copy-", 30);
  assert_sent(&fixture, SELF "web-copy-", 40);
  assert_sent(&fixture, SELF "other", 5);
  assert_sent(&fixture, TOTAL "db-walk-", 50);
  assert_sent(&fixture, TOTAL "db-main-", 55);
  assert_absent(&fixture, SELF "web-main-");
  assert_absent(&fixture, TOTAL "other");
  assert_sent(&fixture, STACK "db-main__walk__walk__walk-", 20);
  assert_sent(&fixture, STACK "db-_cut___main-", 5);
  assert_sent(&fixture, STACK "other", 5);
  assert_sent(&fixture, "stack/cpu-all/count/samples", 80);
  assert_sent(&fixture, "stack/cpu-all/count/weight", 0.1);
}

UNIT_TEST(a_pass_through_frame_takes_no_place_but_keeps_one_that_it_has) {
  FIXTURE(fixture);
  ADD_STACK(&fixture, "db;_start;main;serve;read", 60);
  ADD_STACK(&fixture, "db;_start;main;serve;write", 40);
  end_interval(&fixture);
  assert_absent(&fixture, TOTAL "db-_start-");
  assert_absent(&fixture, TOTAL "db-main-");
  assert_sent(&fixture, TOTAL "db-serve-", 100);
  ADD_STACK(&fixture, "db;_start;main;serve;read", 60);
  end_interval(&fixture);
  assert_sent(&fixture, TOTAL "db-serve-", 100);
}

UNIT_TEST(a_ranking_keeps_to_its_task) {
  FIXTURE(fixture);
  ADD_STACK(&fixture, "db;main;light", 1, .task = "query");
  ADD_STACK(&fixture, "db;main;heavy", 2, .task = "query");
  ADD_STACK(&fixture, "db;main;idle", 9);
  const struct profile *profile = &fixture.recording->profile;
  struct ranking ranking;
  assert_int_equal(ranking_init(&ranking, profile, &(struct ranking_filter){.task = "query"}), 0);
  assert_int_equal(ranking.whole.samples, 3);
  assert_int_equal(ranking.function_count, 3);
  assert_int_equal(ranking.stack_count, 2);
  ranking_deinit(&ranking);
}

static void set_span(struct fixture *fixture, uint64_t seconds) {
  fixture->recording->start_ns = NS_PER_S;
  fixture->recording->end_ns = (1 + seconds) * NS_PER_S;
}

UNIT_TEST(the_weight_is_also_sent_for_each_second_of_a_known_span) {
  FIXTURE(fixture);
  ADD_STACK(&fixture, "p;f", 6000, .period_ms = 1);
  set_span(&fixture, 4);
  end_interval(&fixture);
  assert_sent(&fixture, "stack/cpu-all/count/weight_per_second", 1.5);
  ADD_STACK(&fixture, "p;f", 6000, .period_ms = 1);
  end_interval(&fixture);
  assert_absent(&fixture, "stack/cpu-all/count/weight_per_second");
}

UNIT_TEST(each_event_and_enclosing_cgroup_has_its_own_shares) {
  FIXTURE(fixture);
  add_cgroup(&fixture, "a");
  add_cgroup(&fixture, "a/b");
  add_cgroup(&fixture, "ab");
  add_cgroup(&fixture, "idle");
  ADD_STACK(&fixture, "p;inner", 1, .cgroup = "a/b");
  ADD_STACK(&fixture, "p;outer", 3, .cgroup = "a");
  ADD_STACK(&fixture, "p;beside", 2, .cgroup = "ab");
  ADD_STACK(&fixture, "p;outside", 4);
  ADD_STACK(&fixture, "p;touch", 2, .event = "page-faults");
  end_interval(&fixture);
  assert_sent(&fixture, SELF "p-inner-", 10);
  assert_sent(&fixture, "function_self/cpu-cgroup-a/percent/p-inner-", 25);
  assert_sent(&fixture, "function_self/cpu-cgroup-ab/percent/p-beside-", 100);
  assert_int_equal(count_sent(&fixture, "function_total/cpu-cgroup-a_b_", NULL), 1);
  assert_sent(&fixture, "stack/cpu-cgroup-idle/count/samples", 0);
  assert_absent(&fixture, "stack/cpu-cgroup-idle/percent");
  assert_sent(&fixture, "function_self/page_faults-all/percent/p-touch-", 100);
  assert_sent(&fixture, "stack/page_faults-all/count/weight", 2e6);

  fixture.cgroups.count = 0;
  ADD_STACK(&fixture, "p;outside", 4);
  end_interval(&fixture);
  assert_sent(&fixture, "function_self/cpu-cgroup-ab/percent/p-beside-", 0);
  assert_sent(&fixture, "function_self/page_faults-all/percent/p-touch-", 0);
  assert_absent(&fixture, "stack/page_faults-all/count");
  end_interval(&fixture);
  assert_absent(&fixture, "function_self/cpu-cgroup-");
}

static void play(struct fixture *fixture, uint64_t a, uint64_t b, uint64_t c) {
  ADD_STACK(fixture, "p;c", c);
  ADD_STACK(fixture, "p;b", b);
  ADD_STACK(fixture, "p;a", a);
  end_interval(fixture);
}

UNIT_TEST(a_member_stays_until_it_is_clearly_outweighed) {
  FIXTURE(fixture);
  fixture.options.stacks.top = 2;
  play(&fixture, 50, 30, 20);
  assert_sent(&fixture, SELF "p-b-", 30);
  assert_sent(&fixture, SELF "other", 20);
  play(&fixture, 50, 21, 29);
  assert_sent(&fixture, SELF "p-b-", 21);
  assert_absent(&fixture, SELF "p-c-");
  play(&fixture, 50, 19, 31);
  assert_sent(&fixture, SELF "p-b-", 0);
  assert_sent(&fixture, SELF "p-c-", 31);
  assert_sent(&fixture, SELF "other", 19);
  play(&fixture, 0, 0, 10);
  assert_absent(&fixture, SELF "p-b-");
  assert_sent(&fixture, SELF "p-a-", 0);
  assert_sent(&fixture, SELF "other", 0);
}

UNIT_TEST(a_gap_in_the_samples_is_not_a_zero) {
  FIXTURE(fixture);
  play(&fixture, 50, 30, 20);
  recording_destroy(fixture.recording);
  fixture.recording = NULL;
  end_interval(&fixture);
  assert_absent(&fixture, "function_self");
  assert_absent(&fixture, "stack");
  play(&fixture, 1, 0, 0);
  assert_sent(&fixture, SELF "p-b-", 0);
}

UNIT_TEST(a_full_list_still_takes_in_a_hot_function) {
  FIXTURE(fixture);
  fixture.options.max_series = DROP_COUNT + 1 + 5 + 3 * 2;
  set_span(&fixture, 10);
  play(&fixture, 50, 30, 20);
  assert_int_equal(fixture.sent.count, fixture.options.max_series);
  play(&fixture, 9, 1, 90);
  assert_sent(&fixture, SELF "p-b-", 0);
  assert_sent(&fixture, SELF "other", 91);
  set_span(&fixture, 10);
  play(&fixture, 9, 1, 90);
  assert_sent(&fixture, SELF "p-c-", 90);
  assert_int_equal(fixture.sent.count, fixture.options.max_series);
}

static void add_numbered(struct fixture *fixture, uint64_t number, uint64_t samples) {
  char folded[64];
  snprintf(folded, sizeof folded, "p;f%llu", (unsigned long long)number);
  ADD_STACK(fixture, folded, samples);
}

/* Adds the listed names that went out to `names`, and returns how many were new. */
static size_t note_names(const struct fixture *fixture, struct intern *names) {
  size_t before = names->count;
  for (uint32_t id = 0, unused; id < fixture->sent.count; id++) {
    const char *name = strstr(intern_key(&fixture->sent, id, NULL), "/p-");
    if (name)
      assert_true(intern_add(names, name, strlen(name), &unused) >= 0);
  }
  return names->count - before;
}

UNIT_TEST(no_day_brings_more_new_names_than_the_cap) {
  enum { CAP = 50, PER_DAY = 96, DAYS = 5 };
  FIXTURE(fixture);
  fixture.options.stacks.max_new_names_per_day = CAP;
  struct intern names;
  intern_init(&names, 0, SIZE_MAX);
  size_t fresh[PER_DAY * DAYS], in_last_day = 0;
  uint64_t refused = drops_total(DROP_NEW_NAMES);
  for (uint64_t i = 0; i < ARRAY_LENGTH(fresh); i++) {
    fixture.now_ns = i * (NS_PER_S * 86400 / PER_DAY);
    ADD_STACK(&fixture, "p;steady", 50);
    add_numbered(&fixture, i, 50);
    end_interval(&fixture);
    assert_sent(&fixture, SELF "p-steady-", 50);
    fresh[i] = note_names(&fixture, &names);
    in_last_day += fresh[i] - (i > PER_DAY ? fresh[i - PER_DAY - 1] : 0);
    assert_in_range(in_last_day, 0, CAP);
  }
  assert_in_range(names.count, CAP * (DAYS - 1), CAP * DAYS);
  assert_true(drops_total(DROP_NEW_NAMES) > refused);
  intern_deinit(&names);
}

UNIT_TEST(noise_leaves_names_for_what_turns_hot_and_old_names_are_free) {
  FIXTURE(fixture);
  for (uint64_t i = 0; i < 2000; i++) {
    add_numbered(&fixture, i, 1);
    if (i % 20 == 19)
      end_interval(&fixture);
  }
  ADD_STACK(&fixture, "p;hot", 98);
  add_numbered(&fixture, 7, 1);
  add_numbered(&fixture, 9999, 1);
  end_interval(&fixture);
  assert_sent(&fixture, SELF "p-hot-", 98);
  assert_sent(&fixture, SELF "p-f7-", 1);
  assert_sent(&fixture, SELF "other", 1);
}

static size_t warning_count;

static void count_warning(enum log_level level, const char *message) {
  warning_count += level == LOG_LEVEL_WARNING && strstr(message, "MaxNewNamesPerDay");
}

UNIT_TEST(the_default_names_suffice_for_every_scope) {
  enum { SERVICES = 8, FUNCTIONS = 20 };
  FIXTURE(fixture);
  char paths[SERVICES][16], folded[64];
  for (int service = 0; service < SERVICES; service++) {
    snprintf(paths[service], sizeof paths[service], "s%d", service);
    add_cgroup(&fixture, paths[service]);
    for (int function = 0; function < FUNCTIONS; function++) {
      snprintf(folded, sizeof folded, "p%d;main;f%d", service, function);
      ADD_STACK(&fixture, folded, 1, .cgroup = paths[service]);
    }
  }
  uint64_t refused = drops_total(DROP_NEW_NAMES);
  end_interval(&fixture);
  assert_sent(&fixture, "stack/cpu-cgroup-s7/percent/other", 0);
  /* The names that the services took are not charged to scope all once they have gone. */
  fixture.cgroups.count = 0;
  ADD_STACK(&fixture, "p;late", 1);
  end_interval(&fixture);
  assert_int_equal(drops_total(DROP_NEW_NAMES), refused);
}

UNIT_TEST(running_out_of_names_is_logged_once_a_day) {
  FIXTURE(fixture);
  fixture.options.stacks.max_new_names_per_day = 2;
  log_set_sink(count_warning);
  warning_count = 0;
  for (uint64_t hour = 0; hour < 30; hour++) {
    fixture.now_ns = hour * 3600 * NS_PER_S;
    add_numbered(&fixture, 2 * hour, 1);
    add_numbered(&fixture, 2 * hour + 1, 1);
    end_interval(&fixture);
    assert_int_equal(warning_count, 1 + hour / 24);
  }
}

UNIT_TEST(callers_and_stacks_leave_names_for_leaves) {
  FIXTURE(fixture);
  for (int i = 0; i < 200; i++) {
    char folded[32];
    snprintf(folded, sizeof folded, "p;caller%d;leaf", i);
    ADD_STACK(&fixture, folded, 100);
    end_interval(&fixture);
  }
  ADD_STACK(&fixture, "p;main;hot", 100);
  end_interval(&fixture);
  assert_sent(&fixture, SELF "p-hot-", 100);
  assert_sent(&fixture, STACK "other", 100);
}

static double value_or(const struct intern *sent, const char *key, double otherwise) {
  uint32_t id;
  return intern_find(sent, key, strlen(key), &id) ? *(double *)intern_value(sent, id) : otherwise;
}

static void assert_follows(const struct fixture *fixture, const struct intern *before) {
  size_t members = 0;
  for (uint32_t id = 0; id < fixture->sent.count; id++) {
    const char *key = intern_key(&fixture->sent, id, NULL);
    if (!strstr(key, SELF "p-"))
      continue;
    if (value_or(&fixture->sent, key, 0) > 0)
      members++;
    else
      assert_true(value_or(before, key, 0) > 0);
  }
  assert_in_range(members, 0, fixture->options.stacks.top);
  for (uint32_t id = 0; id < before->count; id++) {
    const char *key = intern_key(before, id, NULL);
    if (strstr(key, SELF "p-") && value_or(before, key, 0) > 0)
      assert_true(value_or(&fixture->sent, key, -1) >= 0);
  }
}

UNIT_TEST(under_churn_shares_add_up_and_each_leaver_gets_one_zero) {
  uint64_t seed = 4;
  for (int trial = 0; trial < 40; trial++) {
    FIXTURE(fixture);
    fixture.options.stacks.top = unit_random(&seed) % 12;
    fixture.options.stacks.max_new_names_per_day = unit_random(&seed) % 100;
    fixture.options.max_series = DROP_COUNT + 5 + unit_random(&seed) % 80;
    for (int round = 0; round < 40; round++) {
      for (uint64_t count = 1 + unit_random(&seed) % 30; count--;)
        add_numbered(&fixture, unit_random(&seed) % 40, 1 + unit_random(&seed) % 50);
      struct intern before = fixture.sent;
      intern_init(&fixture.sent, sizeof(double), SIZE_MAX);
      end_interval(&fixture);
      double sum;
      count_sent(&fixture, SELF, &sum);
      assert_true(fabs(sum - 100) < 1e-9);
      assert_in_range(fixture.sent.count, 1, fixture.options.max_series);
      assert_follows(&fixture, &before);
      intern_deinit(&before);
    }
  }
}

UNIT_MAIN(cmocka_unit_test(shares_are_by_weight_and_by_name),
          cmocka_unit_test(a_pass_through_frame_takes_no_place_but_keeps_one_that_it_has),
          cmocka_unit_test(a_ranking_keeps_to_its_task),
          cmocka_unit_test(the_weight_is_also_sent_for_each_second_of_a_known_span),
          cmocka_unit_test(each_event_and_enclosing_cgroup_has_its_own_shares),
          cmocka_unit_test(a_member_stays_until_it_is_clearly_outweighed),
          cmocka_unit_test(a_gap_in_the_samples_is_not_a_zero),
          cmocka_unit_test(a_full_list_still_takes_in_a_hot_function),
          cmocka_unit_test(no_day_brings_more_new_names_than_the_cap),
          cmocka_unit_test(noise_leaves_names_for_what_turns_hot_and_old_names_are_free),
          cmocka_unit_test(the_default_names_suffice_for_every_scope),
          cmocka_unit_test(running_out_of_names_is_logged_once_a_day),
          cmocka_unit_test(callers_and_stacks_leave_names_for_leaves),
          cmocka_unit_test(under_churn_shares_add_up_and_each_leaver_gets_one_zero))
