#include "monitor/wait_setting.h"

#include "monitor/memory.h"

struct wait_setting wait_setting_from(const struct options *options, const struct target *target,
                                      const struct cpu_list *cpus) {
  const struct stack_options *stacks = &options->stacks;
  bool reads_memory = stacks->enable && stacks->runtimes;
  return (struct wait_setting){.options = &options->waits,
                               .target = target,
                               .cpu_count = cpu_list_count(cpus),
                               .stack_size = reads_memory ? stacks->stack_size : 0,
                               .max_cpu_percent = options->max_cpu_percent,
                               .max_bytes = memory_for_waits(options)};
}
