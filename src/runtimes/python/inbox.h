/* Chains that await their samples. The kernel writes a chain and its sample in one interrupt, with
 * the same thread, address and registers. Their times differ by microseconds, or by as long as a
 * hypervisor held the CPU in between, so the time only decides among chains that agree in the rest.
 */
#pragma once

#include "base/table.h"
#include "runtimes/python/chain.h"
#include "samples/record.h"

/* Set `max_bytes` and leave the rest zero. */
struct inbox {
  struct table queues; /* by what a chain shares with its sample */
  size_t bytes, max_bytes;
  uint64_t generation;
};

void inbox_deinit(struct inbox *inbox);
/* Copies the chain. -ENOSPC when the inbox is full. */
int inbox_add(struct inbox *inbox, const struct sample *sample, uint64_t time_ns,
              const struct chain *chain);
/* The sample's chain, which the caller frees, or NULL. */
struct chain *inbox_take(struct inbox *inbox, const struct sample *sample, uint64_t time_ns);
/* Removes what was already there at the call before, whose samples must have been lost. */
void inbox_sweep(struct inbox *inbox);
