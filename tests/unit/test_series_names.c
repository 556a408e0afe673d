#include "output/series/hash8.h"
#include "series_fixture.h"

static void assert_stack_name(struct made_up_stack made_up, const char *start, size_t length) {
  FIXTURE(fixture);
  const struct profile *profile = &fixture.recording->profile;
  made_up.samples = 1;
  add_made_up_stack(&fixture.recording->profile, made_up);
  struct ranking ranking;
  assert_int_equal(ranking_init(&ranking, profile, &(struct ranking_filter){0}), 0);
  char name[SERIES_NAME_SIZE];
  name_stack(profile, &ranking.stacks[0], name);
  ranking_deinit(&ranking);
  assert_int_equal(strlen(name), length);
  name[strlen(start)] = '\0';
  assert_string_equal(name, start);
}

UNIT_TEST(hash8_is_fnv1a) {
  /* Test vectors from draft-eastlake-fnv. */
  assert_int_equal(hash8_of(""), 0x811c9dc5);
  assert_int_equal(hash8_of("a"), 0xe40c292c);
  assert_int_equal(hash8_of("foobar"), 0xbf9cf968);
  assert_int_equal(hash8_join(hash8_of("foobar"), ""), 0x0c1c9eb8);
}

UNIT_TEST(only_a_changed_name_gets_a_hash) {
  char name[SCOPE_NAME_SIZE], wanted[SCOPE_NAME_SIZE];
  name_scope((struct scope){SCOPE_CGROUP, 0, "db_1"}, name);
  assert_string_equal(name, "cgroup-db_1");
  name_scope((struct scope){SCOPE_CGROUP, 0, "a.slice/db-1"}, name);
  snprintf(wanted, sizeof wanted, "cgroup-a_slice_db_1_%08x", hash8_of("a.slice/db-1"));
  assert_string_equal(name, wanted);
  name_reduce("L2_RQSTS.MISS:u", name, sizeof name);
  assert_string_equal(name, "L2_RQSTS_MISS_u");
}

UNIT_TEST(a_cgroup_sends_its_path_whole_or_not_at_all) {
  FIXTURE(fixture);
  char long_path[131] = {0}, too_long[246] = {0}, wanted[2 * SERIES_NAME_SIZE];
  memset(long_path, 'l', 121);
  memcpy(long_path + 121, "\\x2d", sizeof "\\x2d");
  memset(too_long, 't', sizeof too_long - 1);
  add_cgroup(&fixture, "a.slice/b-c@1:2\\x2d,; \xff\\");
  add_cgroup(&fixture, "0/1/2/3/4/5/6/7/8/9");
  add_cgroup(&fixture, long_path);
  add_cgroup(&fixture, too_long);
  end_interval(&fixture);
  const struct {
    size_t cgroup;
    const char *name;
  } parts[] = {{0, "path-a.slice,b-c@1:2\\x2d%2C%3B%20%FF%5C"},
               {1, "head-0,1,2,3,4,5,6,7,8"},
               {1, "tail-,9"},
               {2, "head-lll"},
               {2, "tail-\\x2d"}};
  assert_int_equal(count_sent(&fixture, "cgroup/", NULL), ARRAY_LENGTH(parts));
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    char scope[SCOPE_NAME_SIZE];
    name_scope((struct scope){SCOPE_CGROUP, 0, fixture.cgroup_items[parts[i].cgroup].path}, scope);
    snprintf(wanted, sizeof wanted, "cgroup/%s/gauge/%s", scope, parts[i].name);
    assert_sent(&fixture, wanted, 1);
  }
}

UNIT_TEST(a_long_cgroup_keeps_its_end) {
  char path[300], name[SCOPE_NAME_SIZE];
  snprintf(path, sizeof path, "%0200d/container7", 0);
  name_scope((struct scope){SCOPE_CGROUP, 0, path}, name);
  assert_int_equal(strlen(name), SCOPE_NAME_SIZE - 1);
  assert_non_null(strstr(name, "_container7_"));
}

UNIT_TEST(a_stack_shows_the_innermost_frames_that_fit) {
  assert_stack_name((struct made_up_stack){.folded = "my-db;main;ns::run;work"},
                    "my_db-main__ns__run__work-", 34);
  assert_stack_name((struct made_up_stack){.folded = "db;run;work", .cut = true},
                    "db-_cut___run__work-", 28);
  char folded[400];
  snprintf(folded, sizeof folded, "db;main;%0110d;leaf", 0);
  assert_stack_name((struct made_up_stack){.folded = folded}, "db-leaf-", 16);
  snprintf(folded, sizeof folded, "db;main;%0109d;leaf", 0);
  assert_stack_name((struct made_up_stack){.folded = folded}, "db-000", 127);
  snprintf(folded, sizeof folded, ";main;%0300d", 0);
  assert_stack_name((struct made_up_stack){.folded = folded}, "unknown-000", 127);
}

static void random_text(uint64_t *seed, char *ret, size_t size) {
  size_t length = unit_random(seed) % (unit_random(seed) % 2 ? 12 : size);
  for (size_t i = 0; i < length; i++) {
    uint64_t random = unit_random(seed);
    ret[i] = (char)(random % 4 ? 'a' + (random >> 8) % 26 : 1 + (random >> 8) % 255);
  }
  ret[length] = '\0';
}

UNIT_TEST(any_text_reduces_to_a_safe_name_of_its_own) {
  uint64_t seed = 1;
  for (int round = 0; round < 20000; round++) {
    char text[300], name[SUBJECT_NAME_SIZE], other[SUBJECT_NAME_SIZE];
    random_text(&seed, text, sizeof text - 1);
    size_t size = 10 + unit_random(&seed) % (sizeof name - 9), length = strlen(text);
    name_reduce_uniquely(text, name, size);
    assert_safe_name(name);
    assert_null(strchr(name, '-'));
    assert_true(strlen(name) < size);
    name_reduce_uniquely(name, other, size);
    assert_string_equal(other, name);
    memcpy(text + length, ".", 2);
    name_reduce_uniquely(text, name, size);
    text[length] = ':';
    name_reduce_uniquely(text, other, size);
    assert_string_not_equal(other, name);
  }
}

/* The fixture fails on a name that is unsafe, too long or sent twice. */
UNIT_TEST(any_text_in_any_place_gives_safe_and_distinct_series) {
  uint64_t seed = 2;
  FIXTURE(fixture);
  fixture.options.stacks.max_new_names_per_day = 1000000;
  for (int round = 0; round < 300; round++) {
    char path[300] = "x", text[300], folded[1300];
    random_text(&seed, path + 1, sizeof path - 1);
    fixture.cgroups.count = 0;
    struct scope scope = add_cgroup(&fixture, path);
    char *end = folded;
    for (int part = 0; part < 4; part++) {
      random_text(&seed, text, sizeof text);
      end = stpcpy(stpcpy(end, text), part < 3 ? ";f" : "");
    }
    ADD_STACK(&fixture, folded, 5, .cgroup = path, .cut = round % 2);
    add_latencies(&fixture, LATENCY_TASK, text, scope, 1000, 1, 1);
    add_counter(&fixture, (struct counter_value){scope, COUNTER_METRIC, text, 1, 0});
    end_interval(&fixture);
    double total;
    count_sent(&fixture, "function_self/cpu-cgroup-", &total);
    assert_true(total == 100);
  }
}

UNIT_TEST(counters_that_reduce_alike_stay_apart) {
  FIXTURE(fixture);
  const char *names[] = {"page-faults", "page_faults", "A.B", "page_faults"};
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
    add_counter(&fixture,
                (struct counter_value){.family = COUNTER_EVENT, .name = names[i], .total = 1 << i});
  end_interval(&fixture);
  assert_sent(&fixture, "events/all/derive/page_faults_", 1);
  assert_sent(&fixture, "events/all/derive/A_B", 4);
  double sum;
  assert_int_equal(count_sent(&fixture, "events/", &sum), 3);
  assert_true(sum == 7);
}

/* Finds two texts with one reduced form and one HASH8, as a hostile program could. */
static void find_collision(char first[16], char second[16]) {
  struct intern seen;
  intern_init(&seen, 16, SIZE_MAX);
  for (uint64_t seed = 3;;) {
    for (size_t i = 0; i < 8; i++)
      second[i] = (char)(0x80 | unit_random(&seed));
    second[8] = '\0';
    uint32_t hash = hash8_join(hash8_of("p"), second), id;
    if (intern_add(&seen, &hash, sizeof hash, &id) == 0) {
      memcpy(first, intern_value(&seen, id), 16);
      break;
    }
    memcpy(intern_value(&seen, id), second, 9);
  }
  intern_deinit(&seen);
}

UNIT_TEST(colliding_functions_never_share_a_series) {
  char first[18] = "p;", second[18] = "p;";
  find_collision(first + 2, second + 2);
  FIXTURE(fixture);
  ADD_STACK(&fixture, first, 3);
  ADD_STACK(&fixture, second, 1);
  end_interval(&fixture);
  assert_sent(&fixture, "function_self/cpu-all/percent/p-", 75);
  assert_sent(&fixture, "function_self/cpu-all/percent/other", 25);
}

UNIT_MAIN(cmocka_unit_test(hash8_is_fnv1a), cmocka_unit_test(only_a_changed_name_gets_a_hash),
          cmocka_unit_test(a_cgroup_sends_its_path_whole_or_not_at_all),
          cmocka_unit_test(a_long_cgroup_keeps_its_end),
          cmocka_unit_test(a_stack_shows_the_innermost_frames_that_fit),
          cmocka_unit_test(any_text_reduces_to_a_safe_name_of_its_own),
          cmocka_unit_test(any_text_in_any_place_gives_safe_and_distinct_series),
          cmocka_unit_test(counters_that_reduce_alike_stay_apart),
          cmocka_unit_test(colliding_functions_never_share_a_series))
