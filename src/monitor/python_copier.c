#include "monitor/python_copier.h"

void python_copier_attach(struct copier *copier, struct sampler_list *samplers) {
  if (copier_program(copier) < 0)
    return;
  for_each_sampler (sampler, samplers) {
    if (!sampler_kind_has_stacks(sampler->kind) || !sampler_is_open(sampler) ||
        sampler->has_program)
      continue;
    int error = sampler_attach_program(sampler, copier_program(copier));
    if (error < 0)
      copier_note_refusal(copier, sampler->name, error);
  }
}

void python_copier_start(struct copier *copier, struct sampler_list *samplers,
                         const struct sampler *sampler) {
  if (!sampler_kind_has_stacks(sampler->kind))
    return;
  const struct sampler_plan *plan = &samplers->plan;
  size_t samples_per_cpu =
      plan->stack_sampler_count * sampler->ring_size / planned_stack_sample_bytes(plan);
  copier_follow(copier, &plan->cpus, &sampler->attr, samples_per_cpu);
  /* A process's children inherit the program with the events, and cannot be given it later. */
  if (plan->target->kind == TARGET_PID)
    copier_load(copier);
  python_copier_attach(copier, samplers);
}
