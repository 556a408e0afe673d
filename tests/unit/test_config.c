#include "config/parser.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define CLEANUP_OPTIONS __attribute__((cleanup(options_deinit)))

/* `text` is the inside of our block. */
static int apply(const char *text, struct options *options, struct config_error *ret_error) {
  struct setting block = {0};
  int error = config_parse(text, &block, ret_error);
  if (error == 0)
    error = config_apply(&block, options, ret_error);
  setting_deinit(&block);
  return error;
}

static struct options options_from(const char *text) {
  struct options options;
  struct config_error error;
  assert_int_equal(options_init(&options), 0);
  if (apply(text, &options, &error) < 0)
    fail_msg("line %u: %s", error.line, error.problem.text);
  return options;
}

static void assert_refused(const char *text, unsigned line, const char *message) {
  CLEANUP_OPTIONS struct options options = options_from("");
  struct config_error error;
  assert_int_equal(apply(text, &options, &error), -EINVAL);
  if (error.line != line || !strstr(error.problem.text, message))
    fail_msg("line %u: %s\nis not line %u: %s", error.line, error.problem.text, line, message);
}

static void assert_every_key_was_read(const char *text) {
  CLEANUP_OPTIONS struct options o = options_from(text);
  assert_true(o.target.kind == TARGET_CGROUP && strcmp(o.target.cgroup, "a/b") == 0);
  assert_true(cpu_list_count(&o.cpus) == 3 && cpu_list_has(&o.cpus, 7));
  assert_true(!o.counters.by_socket && o.counters.by_cpu && o.counters.frontend_causes);
  assert_true(o.cgroup_globs.count == 2 && strcmp(o.cgroup_globs.items[1], "y/*") == 0);
  assert_true(o.max_cgroups == 1 && o.max_series == 2 && o.max_cpu_percent == 0.5);
  assert_true(o.max_memory_mib == 4 && o.snapshots.max_mib == 5 && !*o.snapshots.directory);
  assert_true(!o.counters.enable && !o.memloads.enable && !o.probe && !o.stacks.enable);
  assert_true(o.counters.group_count == 2 && o.counters.groups[0].count == 2);
  assert_string_equal(o.counters.groups[1].items[0], "C");
  assert_int_equal(o.counters.metric_count, 1);
  assert_string_equal(o.counters.metrics[0].name, "m");
  assert_string_equal(o.counters.metrics[0].formula, "A.B / C");
  assert_string_equal(o.counters.event_lists.items[0], "list.json");
  assert_string_equal(o.counters.models.items[0], "model.json");
  assert_true(o.memloads.threshold_cycles == 6 && o.memloads.period == 7 &&
              o.memloads.slow_cycles == 8);
  assert_true(o.stacks.events.count == 2 && strcmp(o.stacks.events.items[1], "page-faults") == 0);
  assert_true(o.stacks.frequency == 9 && o.stacks.stack_size == 4096 && o.stacks.top == 10 &&
              o.stacks.max_new_names_per_day == 11 && !o.stacks.runtimes);
  assert_true(o.tasks.enable && o.tasks.slow_ms == 1.5 && strcmp(o.tasks.socket, "/s") == 0);
}

UNIT_TEST(every_key_is_read) {
  assert_every_key_was_read(
      "Target \"cgroup\" \"a/b\"\nCpus \"0-1,7\"\nReportBySocket false\nReportByCpu true\n"
      "Cgroup \"x\"\nCgroup \"y/*\"\nMaxCgroups 1\nMaxSeries 2\nMaxCpuPercent 0.5\n"
      "MaxMemoryMiB 4\nProfileDir \"\"\nProfileMaxMiB 5\n"
      "<Counters>\nEnable false\nReportFrontendCauses true\nEvent \"A.B\" \"B\"\nEvent \"C\"\n"
      "Metric \"m\" \"A.B / C\"\nEventList \"list.json\"\nModel \"model.json\"\n</Counters>\n"
      "<MemLoads>\nEnable false\nThreshold 6\nPeriod 7\nSlowCycles 8\n</MemLoads>\n"
      "<Probe>\nEnable false\n</Probe>\n"
      "<Stacks>\nEnable false\nEvent \"cpu\"\nEvent \"page-faults\"\nFrequency 9\nStackSize 4096\n"
      "Runtimes false\nTop 10\nMaxNewNamesPerDay 11\n</Stacks>\n"
      "<Tasks>\nSocket \"/s\"\nSlowMs 1.5\n</Tasks>\n");
}

UNIT_TEST(an_untidy_file_means_the_same) {
  assert_every_key_was_read(
      "\xef\xbb\xbf<tasks> \r\n\tslowms \"1.5 \" # comment\r\n</tasks>\r\n"
      "<STACKS>\r\nevent \" CPU\" \\\r\n \"Page-Faults\" cpu\r\nTOP \"10\"\r\n</STACKS>\r\n"
      "<counters>\r\nmetric m \"1\"\r\nmetric \" m \" \" A.B / \\\n   C\"\r\n</counters>\r\n"
      "target pid 1\r\ntarget \" CGroup \" \" /sys/fs/cgroup//a/b/ \"\r\ncpus \" 0 - 1, 7\"\r\n"
      "reportbysocket False\r\nreportbycpu \" YES \"\r\ncgroup \"/x/\" \"y/*\" x\r\n"
      "maxcgroups 1.0\r\nmaxseries 9\r\nmaxseries +2\r\nmaxcpupercent .5\r\nmaxmemorymib 04\r\n"
      "profiledir \" \"\r\nprofilemaxmib \"5\"\r\n<probe>\r\nenable off\r\n</probe>\r\n"
      "<Counters>\r\nmodel \"model.json \"\r\neventlist \"list.json\"\r\nevent \" A.B\" B\r\n"
      "event C\r\nreportfrontendcauses on\r\nenable no\r\n</Counters>\r\n"
      "<memloads>\r\nslowcycles 8\r\nperiod \"7\"\r\nthreshold 6\r\nenable "
      "\"off\"\r\n</memloads>\r\n"
      "<Stacks>\r\nmaxnewnamesperday 1.1e+1\r\nstacksize 0x1000\r\nfrequency 9\r\nenable false\r\n"
      "runtimes off\r\n</Stacks>\r\n<Tasks>\r\nsocket \"/s\"\r\n</Tasks>\r\n");
}

UNIT_TEST(our_own_events_are_known_in_any_case) {
  CLEANUP_OPTIONS struct options options =
      options_from("<Stacks>\nEvent \"Wait\" \"Bottleneck\"\n</Stacks>\n");
  assert_int_equal(options.stacks.events.count, 2);
  assert_string_equal(options.stacks.events.items[0], "wait");
  assert_string_equal(options.stacks.events.items[1], "bottleneck");
}

UNIT_TEST(an_explicit_enable_outranks_a_tasks_block_in_either_order) {
  CLEANUP_OPTIONS struct options options = options_from("<Tasks>\nEnable false\n</Tasks>\n");
  struct config_error error;
  assert_int_equal(apply("<Tasks>\nSlowMs 5\n</Tasks>\n", &options, &error), 0);
  assert_false(options.tasks.enable);
  CLEANUP_OPTIONS struct options reversed =
      options_from("<Tasks>\nSlowMs 5\n</Tasks>\n<Tasks>\nEnable false\n</Tasks>\n");
  assert_false(reversed.tasks.enable);
}

UNIT_TEST(a_mistake_gives_key_value_and_what_is_accepted) {
  static const char *const cases[][2] = {
      {"MaxSeries 0\n",
       "MaxSeries 0 in <Plugin cpustall>: expected a whole number from 1 to 1000000"},
      {"MaxSeries 2.5\n", "MaxSeries 2.5 in"},
      {"MaxSeries \"2k\"\n", "MaxSeries \"2k\" in"},
      {"MaxSeries \"nan\"\n", "a whole number"},
      {"MaxSeries \"\"\n", "a whole number"},
      {"MaxSeries 1 2\n", "MaxSeries 1 2 in"},
      {"MaxCpuPercent \"5%\"\n", "expected a number from 0.001 to 1000"},
      {"ReportByCpu 2\n", "expected true or false"},
      {"Target \"pid\"\n", "\"pid\" and a process id"},
      {"Target \"pid\" -1\n", "Target \"pid\" -1 in"},
      {"Target \"host\" 1\n", "expected \"host\""},
      {"Target \"cgroup\" \"a/../..\"\n", "below the cgroup v2 mount"},
      {"Cgroup \"/\"\n", "below the cgroup v2 mount"},
      {"Cpus 0-3\n", "Cpus 0 -3 in <Plugin cpustall>: expected one quoted list"},
      {"Cpus \"3-1\"\n", "such as \"0-27,56-83\""},
      {"Cpus \"\"\n", "one quoted list"},
      {"ProfileDir off\n", "or \"\" for none"},
      {"Stacks true\n", "expected a block with no value"},
      {"<Cpus \"1\">\nA 1\n</Cpus>\n", "not a block"},
      {"Colour \"red\"\n",
       "Colour \"red\" in <Plugin cpustall>: unknown key; expected one of Target,"},
      {"Colour 1\n", "<Stacks>, <Waits>, <Tasks>"},
      {"Event \"cpu\"\n", "it belongs inside <Counters>, <Stacks>"},
      {"HardwareEvents \"L2_RQSTS.MISS\"\n", "intel_pmu's key; here it is Event"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
    assert_refused(cases[i][0], 1, cases[i][1]);
  assert_refused("<Stacks>\nStackSize 1001\n</Stacks>\n", 2,
                 "in <Stacks>: expected a multiple of 8");
  assert_refused("<Probe>\n\nCpus \"1\"\n</Probe>\n", 3, "directly inside <Plugin cpustall>");
  assert_refused("<Counters>\nMetric \"m\" \"1 +\"\n</Counters>\n", 2, "Metric \"m\" \"1 +\" in");
  assert_refused("<Counters>\nMetric \"m\"\n</Counters>\n", 2, "a quoted formula");
  assert_refused("<Counters>\nEvent \"\"\n</Counters>\n", 2, "quoted event names");
}

static void assert_limit(const char *block, const char *key, const char *rest, int most) {
  char text[8000], message[40];
  int used = snprintf(text, sizeof text, "<%s>\n", block);
  for (int i = 0; i <= most; i++)
    used += snprintf(text + used, sizeof text - used, "%s \"x%d\" %s\n", key, i, rest);
  snprintf(text + used, sizeof text - used, "</%s>\n", block);
  snprintf(message, sizeof message, "expected at most %d ", most);
  assert_refused(text, most + 2, message);
}

UNIT_TEST(lists_and_paths_have_limits) {
  assert_limit("Stacks", "Event", "", STACK_EVENTS_MAX);
  assert_limit("Counters", "Event", "", COUNTER_GROUPS_MAX);
  assert_limit("Counters", "Metric", "\"1\"", COUNTER_METRICS_MAX);
  assert_refused("<Counters>\nEvent a b c d e f g h i j k l m n o p q\n</Counters>\n", 2,
                 "at most 16 events in one line");
  char text[6000];
  snprintf(text, sizeof text, "<Tasks>\nSocket \"/%05000d\"\n</Tasks>\n", 0);
  assert_refused(text, 2, "in <Tasks>: expected one quoted path of 1 to 107 bytes");
}

UNIT_TEST(bad_syntax_is_explained) {
  assert_refused("A \"x\ny\"\nTop 1", 3, "expected a line break before the end of the file");
  assert_refused("Top\n", 1, "expected a value before the end of the line");
  assert_refused("ProfileDir a/b\n", 1, "a path needs quotes");
  assert_refused("\n<Stacks>\nTop 1\n", 2, "<Stacks> is never closed");
  assert_refused("<Stacks>\n</stacks>\n", 2, "expected </Stacks>");
  assert_refused("</Stacks>\n", 1, "closes no block");
  char deep[4 * 1000 + 1] = "", *end = deep;
  for (int i = 0; i < 1000; i++)
    end = stpcpy(end, "<a>\n");
  assert_refused(deep, SETTING_DEPTH_MAX + 1, "nested too deeply");
}

UNIT_MAIN(cmocka_unit_test(every_key_is_read), cmocka_unit_test(an_untidy_file_means_the_same),
          cmocka_unit_test(our_own_events_are_known_in_any_case),
          cmocka_unit_test(an_explicit_enable_outranks_a_tasks_block_in_either_order),
          cmocka_unit_test(a_mistake_gives_key_value_and_what_is_accepted),
          cmocka_unit_test(lists_and_paths_have_limits), cmocka_unit_test(bad_syntax_is_explained))
