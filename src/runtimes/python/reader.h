/* Reads chains from outside, where the kernel's copy is not to be had. These calls can block, and
 * spend the memory handle's budget. */
#pragma once

#include "kernel/process_memory.h"
#include "runtimes/python/chain.h"
#include "runtimes/python/layout.h"

/* Enough for the longest search and the longest chain. */
#define READER_BUDGET 4096

/* The chain of the thread that has `native_id` in the process's own pid namespace. It is true only
 * if that thread does not run meanwhile. -ENOENT when it has no Python frame. The caller frees
 * `*ret`. */
int reader_walk_thread(struct process_memory *memory, const struct python_layout *layout,
                       uint32_t native_id, struct chain **ret);
/* A chain of one link, for the code object at `code`; -ENOENT when there is none. */
int reader_name_code(struct process_memory *memory, const struct python_layout *layout,
                     uint64_t code, struct chain **ret);
