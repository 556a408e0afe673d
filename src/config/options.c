#include "config/options.h"

#include "tasks/region.h"

#include <errno.h>
#include <string.h>

int options_init(struct options *options) {
  *options = (struct options){
      .target = {.kind = TARGET_HOST},
      .max_cgroups = 16,
      .max_series = 2000,
      .max_cpu_percent = 5,
      .max_memory_mib = 128,
      .snapshots = {.directory = strdup("cpustall"), .max_mib = 256},
      .counters = {.enable = true, .by_socket = true, .level = LEVEL_AUTO},
      .bandwidth = true,
      .memloads = {.enable = true, .threshold_cycles = 30, .slow_cycles = 1000},
      .probe = true,
      .stacks = {.enable = true,
                 .runtimes = true,
                 .stack_size = 16384,
                 .top = 20,
                 .max_new_names_per_day = NEW_NAMES_BY_SCOPES},
      .waits = {.enable = true, .frequency = WAIT_FREQUENCY_BY_HOST},
      .tasks = {.socket = strdup(REGION_DEFAULT_SOCKET), .slow_ms = 100},
  };
  if (options->snapshots.directory && options->tasks.socket)
    return 0;
  options_deinit(options);
  return -ENOMEM;
}

static void counter_options_deinit(struct counter_options *counters) {
  for (size_t i = 0; i < counters->group_count; i++)
    string_list_deinit(&counters->groups[i]);
  free(counters->groups);
  for (size_t i = 0; i < counters->metric_count; i++) {
    free(counters->metrics[i].name);
    free(counters->metrics[i].formula);
  }
  free(counters->metrics);
  string_list_deinit(&counters->event_lists);
  string_list_deinit(&counters->models);
}

void options_deinit(struct options *options) {
  free(options->target.cgroup);
  string_list_deinit(&options->cgroup_globs);
  free(options->snapshots.directory);
  counter_options_deinit(&options->counters);
  string_list_deinit(&options->stacks.events);
  free(options->tasks.socket);
  *options = (struct options){0};
}
