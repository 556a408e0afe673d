/* The name of each sampled thread, without its numbers, so that the threads of a pool add up. */
#pragma once

#include "base/intern.h"
#include "samples/record.h"

/* The kernel's TASK_COMM_LEN. */
#define THREAD_NAME_SIZE 16

struct thread_names {
  struct intern by_tid;
  bool recorded; /* the records come from a file, so /proc knows nothing of their threads */
};

void thread_names_init(struct thread_names *names, bool recorded);
/* Leaves it usable. Live names are then read from /proc again. */
void thread_names_clear(struct thread_names *names);

/* Follows forks and renames, and ignores other kinds. */
void thread_names_note(struct thread_names *names, const struct record *record);
/* NULL when it is unknown. Lasts until the next call. */
const char *thread_names_find(struct thread_names *names, uint32_t pid, uint32_t tid);

/* "pool-3-thread-17" is "pool-thread" and "worker12" is "worker", but "C2 CompilerThre" stays. */
void thread_name_drop_numbers(const char *name, char ret[THREAD_NAME_SIZE]);
