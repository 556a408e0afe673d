/* A look that found a thread asleep, on its way to the thread that unwinds. */
#pragma once

#include "samples/record.h"
#include "waits/look.h"

#include <sys/queue.h>

struct wait_sample {
  STAILQ_ENTRY(wait_sample) next;
  uint64_t time_ns; /* monotonic, as in perf's records */
  struct thread_id thread;
  struct look look;
  uint64_t waited_ns;    /* that it stands for */
  uint64_t registers[2]; /* as perf orders them */
  uint64_t cgroup_id;    /* 0 when unknown */
  size_t size;           /* of what it has allocated */
  uint64_t stack[];
};

/* Copies `look->stack_size` bytes of `stack`, and the look's chain. NULL without memory. */
struct wait_sample *wait_sample_create(struct thread_id thread, const struct look *look,
                                       const uint8_t *stack);
void wait_sample_destroy(struct wait_sample *sample);

/* Equal for samples of one sleep that must give the same stack; 0 for a sample with no stack. */
uint64_t wait_sample_key(const struct wait_sample *sample);
/* The same as perf would have given it. It points into `sample`. */
struct record wait_sample_record(const struct wait_sample *sample);
