#include "config/keys.h"

#include "config/values.h"
#include "counters/event_name.h"
#include "counters/formula.h"
#include "counters/text.h"
#include "counters/tree.h"
#include "profile/profile.h"
#include "profile/waiter.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>

#define PID_LIMIT 4194304 /* the kernel's PID_MAX_LIMIT */
#define CGROUP_MOUNT "/sys/fs/cgroup"

static void replace_text(char **field, char **text) {
  free(*field);
  *field = *text;
  *text = NULL;
}

static int refuse_more_than(const struct assignment *assignment, int most, const char *what) {
  return problem_set(assignment->why, -EINVAL, "expected at most %d %s", most, what);
}

static int add_unless_listed(struct string_list *list, const char *text) {
  for (size_t i = 0; i < list->count; i++)
    if (strcmp(list->items[i], text) == 0)
      return 0;
  return string_list_add(list, text);
}

/* Makes it relative to the mount, with no outer or doubled slash. False if it leads elsewhere. */
static bool tidy_cgroup(char *path) {
  size_t mount = strlen(CGROUP_MOUNT);
  const char *from = path;
  if (strncmp(path, CGROUP_MOUNT, mount) == 0 && (path[mount] == '/' || !path[mount]))
    from += mount;
  char *to = path;
  while (*(from += strspn(from, "/"))) {
    size_t length = strcspn(from, "/");
    if (length <= 2 && strspn(from, ".") == length)
      return false;
    if (to != path)
      *to++ = '/';
    memmove(to, from, length);
    to += length;
    from += length;
  }
  *to = '\0';
  return true;
}

static int assign_target(const struct assignment *assignment) {
  static const char accepted[] = "\"host\", \"cgroup\" and a path below the cgroup v2 mount, or "
                                 "\"pid\" and a process id";
  const struct setting *setting = assignment->setting;
  const char *kind = setting->value_count ? setting->values[0].text : "";
  struct target target = {.kind = TARGET_HOST};
  CLEANUP_FREE char *path = NULL;
  uint64_t pid;
  if (setting->value_count == 2 && text_is(kind, "pid") &&
      text_to_integer(setting->values[1].text, 1, PID_LIMIT, &pid)) {
    target = (struct target){.kind = TARGET_PID, .pid = (pid_t)pid};
  } else if (setting->value_count == 2 && text_is(kind, "cgroup")) {
    int error = value_string(assignment, 1, accepted, &path);
    if (error < 0)
      return error;
    if (!*path || !tidy_cgroup(path))
      return refuse(assignment, accepted);
    target.kind = TARGET_CGROUP;
  } else if (setting->value_count != 1 || !text_is(kind, "host")) {
    return refuse(assignment, accepted);
  }
  target.cgroup = assignment->options->target.cgroup;
  replace_text(&target.cgroup, &path);
  assignment->options->target = target;
  return 0;
}

static int assign_cpus(const struct assignment *assignment) {
  const struct setting *setting = assignment->setting;
  struct cpu_list cpus;
  if (setting->value_count != 1 || cpu_list_parse(setting->values[0].text, &cpus) < 0 ||
      !cpu_list_count(&cpus))
    return refuse(assignment, "one quoted list of CPUs, such as \"0-27,56-83\"");
  assignment->options->cpus = cpus;
  return 0;
}

typedef int string_handler(const struct assignment *assignment, char *text, const char *accepted);

/* For a key with one or more values, none of them empty. */
static int for_each_string(const struct assignment *assignment, const char *accepted,
                           string_handler *handle) {
  size_t i = 0;
  do {
    CLEANUP_FREE char *text = NULL;
    int error = value_string(assignment, i, accepted, &text);
    if (error == 0)
      error = *text ? handle(assignment, text, accepted) : refuse(assignment, accepted);
    if (error < 0)
      return error;
  } while (++i < assignment->setting->value_count);
  return 0;
}

static int add_cgroup(const struct assignment *assignment, char *glob, const char *accepted) {
  if (!tidy_cgroup(glob) || !*glob)
    return refuse(assignment, accepted);
  return add_unless_listed(&assignment->options->cgroup_globs, glob);
}

static int assign_cgroups(const struct assignment *assignment) {
  return for_each_string(
      assignment, "quoted paths below the cgroup v2 mount, such as \"system.slice/*.service\"",
      add_cgroup);
}

static int assign_profile_dir(const struct assignment *assignment) {
  CLEANUP_FREE char *path = NULL;
  int error = value_only_string(assignment, "one quoted directory, or \"\" for none", &path);
  if (error == 0)
    replace_text(&assignment->options->snapshots.directory, &path);
  return error;
}

static int assign_profile_max(const struct assignment *assignment) {
  uint64_t mib;
  int error = value_only_integer(assignment, &mib);
  if (error == 0)
    assignment->options->snapshots.max_mib = mib;
  return error;
}

static int add_file(const struct assignment *assignment, char *path,
                    __attribute__((unused)) const char *accepted) {
  void *list = (char *)assignment->options + assignment->key->offset;
  return add_unless_listed(list, path);
}

static int assign_files(const struct assignment *assignment) {
  return for_each_string(assignment, "quoted paths of JSON files", add_file);
}

static int add_to_group(const struct assignment *assignment, char *event,
                        __attribute__((unused)) const char *accepted) {
  struct counter_options *counters = &assignment->options->counters;
  struct string_list *group = &counters->groups[counters->group_count - 1];
  int error = event_name_check(event, assignment->why);
  if (error == 0)
    error = add_unless_listed(group, event);
  if (group->count > GROUP_EVENTS_MAX)
    return refuse_more_than(assignment, GROUP_EVENTS_MAX, "events in one line");
  return error;
}

static int assign_counter_group(const struct assignment *assignment) {
  struct counter_options *counters = &assignment->options->counters;
  if (counters->group_count == COUNTER_GROUPS_MAX)
    return refuse_more_than(assignment, COUNTER_GROUPS_MAX, "Event lines");
  if (array_reserve(&counters->groups, &counters->group_capacity, counters->group_count + 1,
                    sizeof *counters->groups) < 0)
    return -ENOMEM;
  counters->groups[counters->group_count++] = (struct string_list){0};
  return for_each_string(assignment, "quoted event names, such as \"L2_RQSTS.MISS\"", add_to_group);
}

/* Finds the metric of that name, or adds one that takes `*name`. */
static struct user_metric *get_metric(struct counter_options *counters, char **name) {
  for (size_t i = 0; i < counters->metric_count; i++)
    if (strcmp(counters->metrics[i].name, *name) == 0)
      return &counters->metrics[i];
  if (array_reserve(&counters->metrics, &counters->metric_capacity, counters->metric_count + 1,
                    sizeof *counters->metrics) < 0)
    return NULL;
  struct user_metric *metric = &counters->metrics[counters->metric_count++];
  *metric = (struct user_metric){0};
  replace_text(&metric->name, name);
  return metric;
}

static int assign_metric(const struct assignment *assignment) {
  static const char accepted[] = "a quoted name and a quoted formula, such as "
                                 "\"l2_mpki\" \"1000 * L2_RQSTS.MISS / instructions\"";
  CLEANUP_FREE char *name = NULL;
  CLEANUP_FREE char *formula = NULL;
  int error = value_string(assignment, 0, accepted, &name);
  if (error < 0)
    return error;
  error = value_string(assignment, 1, accepted, &formula);
  if (error < 0)
    return error;
  if (assignment->setting->value_count != 2 || !*name || !*formula)
    return refuse(assignment, accepted);
  error = formula_check(formula, assignment->why);
  if (error < 0)
    return error;
  struct user_metric *metric = get_metric(&assignment->options->counters, &name);
  if (!metric)
    return -ENOMEM;
  replace_text(&metric->formula, &formula);
  if (assignment->options->counters.metric_count > COUNTER_METRICS_MAX)
    return refuse_more_than(assignment, COUNTER_METRICS_MAX, "metrics");
  return 0;
}

static int add_stack_event(const struct assignment *assignment, char *text,
                           __attribute__((unused)) const char *accepted) {
  static const char *const own_events[] = {"cpu",         "frontend",         "memloads",
                                           "page-faults", PROFILE_WAIT_EVENT, BOTTLENECK_EVENT};
  const char *event = text;
  for (size_t i = 0; i < ARRAY_LENGTH(own_events); i++)
    if (text_is(text, own_events[i]))
      event = own_events[i];
  if (strlen(event) >= sizeof((struct profile_event *)0)->name)
    return refuse(assignment, "an event name of at most 127 bytes");
  struct string_list *events = &assignment->options->stacks.events;
  int error = event_name_check(event, assignment->why);
  if (error == 0)
    error = add_unless_listed(events, event);
  if (events->count > STACK_EVENTS_MAX)
    return refuse_more_than(assignment, STACK_EVENTS_MAX, "events in all");
  return error;
}

static int assign_stack_events(const struct assignment *assignment) {
  return for_each_string(assignment,
                         "\"cpu\", \"frontend\", \"memloads\", \"page-faults\", "
                         "\"wait\", \"bottleneck\" or a quoted event name",
                         add_stack_event);
}

static int assign_level(const struct assignment *assignment) {
  const struct setting *setting = assignment->setting;
  uint64_t level = LEVEL_AUTO;
  bool is_auto = setting->value_count == 1 && text_is(setting->values[0].text, "auto");
  if (!is_auto && value_only_integer(assignment, &level) < 0)
    return refuse(assignment, "\"auto\", 2 or 3");
  assignment->options->counters.level = level;
  return 0;
}

static int assign_stack_size(const struct assignment *assignment) {
  const struct key *key = assignment->key;
  uint64_t size;
  if (value_only_integer(assignment, &size) < 0 || size % 8)
    return problem_set(assignment->why, -EINVAL, "expected a multiple of 8 from %.0f to %.0f",
                       key->least, key->most);
  assignment->options->stacks.stack_size = size;
  return 0;
}

static int assign_socket(const struct assignment *assignment) {
  static const char accepted[] = "one quoted path of 1 to 107 bytes";
  CLEANUP_FREE char *path = NULL;
  int error = value_only_string(assignment, accepted, &path);
  if (error < 0)
    return error;
  if (!*path || strlen(path) >= sizeof((struct sockaddr_un *)0)->sun_path)
    return refuse(assignment, accepted);
  replace_text(&assignment->options->tasks.socket, &path);
  return 0;
}

static int assign_tasks_enable(const struct assignment *assignment) {
  assignment->options->tasks_enable_given = true;
  return assign_boolean(assignment);
}

static int enter_tasks(const struct assignment *assignment) {
  if (!assignment->options->tasks_enable_given)
    assignment->options->tasks.enable = true;
  return 0;
}

#define AT(field) .offset = offsetof(struct options, field)
#define RANGE(from, to) .least = (from), .most = (to)

static const struct key counter_keys[] = {
    {"Enable", assign_boolean, AT(counters.enable)},
    {"ExcludeGuest", assign_boolean, AT(counters.exclude_guest)},
    {"Level", assign_level, RANGE(2, 3)},
    {"ReportFrontendCauses", assign_boolean, AT(counters.frontend_causes)},
    {"ReportBandwidth", assign_boolean, AT(bandwidth)},
    {"Event", .assign = assign_counter_group},
    {"Metric", .assign = assign_metric},
    {"EventList", assign_files, AT(counters.event_lists)},
    {"Model", assign_files, AT(counters.models)},
    {0},
};

static const struct key memload_keys[] = {
    {"Enable", assign_boolean, AT(memloads.enable)},
    /* The hardware's field has 16 bits. */
    {"Threshold", assign_integer, AT(memloads.threshold_cycles), RANGE(1, 65535)},
    {"Period", assign_integer, AT(memloads.period), RANGE(1, 1e9)},
    {"SlowCycles", assign_integer, AT(memloads.slow_cycles), RANGE(1, 1e9)},
    {0},
};

static const struct key probe_keys[] = {
    {"Enable", assign_boolean, AT(probe)},
    {0},
};

static const struct key stack_keys[] = {
    {"Enable", assign_boolean, AT(stacks.enable)},
    {"Event", .assign = assign_stack_events},
    {"Frequency", assign_integer, AT(stacks.frequency), RANGE(1, 100000)},
    {"StackSize", assign_stack_size, RANGE(64, STACK_SIZE_MAX)},
    {"Runtimes", assign_boolean, AT(stacks.runtimes)},
    {"Top", assign_integer, AT(stacks.top), RANGE(0, 1000)},
    {"MaxNewNamesPerDay", assign_integer, AT(stacks.max_new_names_per_day), RANGE(0, 1e9)},
    {0},
};

static const struct key wait_keys[] = {
    {"Enable", assign_boolean, AT(waits.enable)},
    {"Frequency", assign_integer, AT(waits.frequency), RANGE(0, 10000)},
    {0},
};

static const struct key task_keys[] = {
    {"Enable", assign_tasks_enable, AT(tasks.enable)},
    {"Socket", .assign = assign_socket},
    {"SlowMs", assign_real, AT(tasks.slow_ms), RANGE(0.001, 86400000)},
    {0},
};

const struct key plugin_keys[] = {
    {"Target", .assign = assign_target},
    {"Cpus", .assign = assign_cpus},
    {"ReportBySocket", assign_boolean, AT(counters.by_socket)},
    {"ReportByCpu", assign_boolean, AT(counters.by_cpu)},
    {"Cgroup", .assign = assign_cgroups},
    {"MaxCgroups", assign_integer, AT(max_cgroups), RANGE(0, 4096)},
    {"MaxSeries", assign_integer, AT(max_series), RANGE(1, 1e6)},
    {"MaxCpuPercent", assign_real, AT(max_cpu_percent), RANGE(0.001, 1000)},
    {"MaxMemoryMiB", assign_integer, AT(max_memory_mib), RANGE(1, 65536)},
    {"ProfileDir", .assign = assign_profile_dir},
    {"ProfileMaxMiB", assign_profile_max, RANGE(1, 1048576)},
    {"Debug", assign_boolean, AT(debug)},
    {"Counters", .keys = counter_keys},
    {"MemLoads", .keys = memload_keys},
    {"Probe", .keys = probe_keys},
    {"Stacks", .keys = stack_keys},
    {"Waits", .keys = wait_keys},
    {"Tasks", enter_tasks, .keys = task_keys},
    {0},
};
