#include "waits/wait_sample.h"

#include "base/hash.h"
#include "base/util.h"
#include "runtimes/python/chain.h"

#include <asm/perf_regs.h>

#if defined(__x86_64__)
#define SP_AND_PC (UINT64_C(1) << PERF_REG_X86_SP | UINT64_C(1) << PERF_REG_X86_IP)
#else
#define SP_AND_PC (UINT64_C(1) << PERF_REG_ARM64_SP | UINT64_C(1) << PERF_REG_ARM64_PC)
#endif

struct wait_sample *wait_sample_create(struct thread_id thread, const struct look *look,
                                       const uint8_t *stack) {
  size_t size = sizeof(struct wait_sample) + look->stack_size;
  struct wait_sample *sample = malloc(size);
  if (!sample)
    return NULL;
  *sample = (struct wait_sample){
      .thread = thread, .look = *look, .registers = {look->sp, look->pc}, .size = size};
  memcpy(sample->stack, stack, look->stack_size);
  sample->look.python_chain = look->python_chain ? chain_copy(look->python_chain) : NULL;
  if (sample->look.python_chain)
    sample->size += look->python_chain->size;
  return sample;
}

void wait_sample_destroy(struct wait_sample *sample) {
  if (sample)
    free(sample->look.python_chain);
  free(sample);
}

uint64_t wait_sample_key(const struct wait_sample *sample) {
  const struct look *look = &sample->look;
  if (!look->stack_size)
    return 0;
  /* A process's first looks come before it is known to have Python frames. */
  const uint64_t parts[] = {(uint64_t)sample->thread.tid,
                            look->slices,
                            look->run_ns,
                            look->reason,
                            hash_bytes(look->kernel_function, strlen(look->kernel_function)),
                            look->python_chain != NULL};
  return hash_bytes(parts, sizeof parts);
}

struct record wait_sample_record(const struct wait_sample *sample) {
  struct record record = {
      .kind = RECORD_SAMPLE,
      .time_ns = sample->time_ns,
      .sample = {.fields = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                           PERF_SAMPLE_PERIOD | PERF_SAMPLE_CGROUP,
                 .misc = PERF_RECORD_MISC_USER,
                 .pid = (uint32_t)sample->thread.pid,
                 .tid = (uint32_t)sample->thread.tid,
                 .ip = sample->look.pc,
                 .period = sample->waited_ns,
                 .cgroup_id = sample->cgroup_id},
  };
  if (sample->look.torn || !sample->look.sp)
    return record;
  record.sample.fields |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  record.sample.registers_abi = PERF_SAMPLE_REGS_ABI_64;
  record.sample.registers_mask = SP_AND_PC;
  record.sample.registers = sample->registers;
  record.sample.stack = (const uint8_t *)sample->stack;
  record.sample.stack_size = sample->look.stack_size;
  return record;
}
