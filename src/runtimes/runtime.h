/* Language runtimes whose frames no unwind table describes.
 *
 * A kind of runtime is known by the name of a mapped file and the symbols that this file exports.
 * Each process that maps one gets an object of that kind, which is then shown every frame of its
 * samples, innermost first, and may name it and step over it. All calls come on the sampler
 * thread, which must never block: what has to be read from the process is read by a job, and
 * meanwhile the sample waits. It is then unwound again from its start. */
#pragma once

#include "base/jobs.h"
#include "unwind/rule.h"

#define RUNTIME_KINDS_MAX 2

/* As the process sees it. The address is 0 for one that the file does not define. */
struct runtime_symbol {
  uint64_t address, size;
};

/* Lasts for the call alone. */
struct runtime_process {
  uint32_t pid;
  uint64_t mapping_start, inode;        /* of the runtime's own code */
  const struct runtime_symbol *symbols; /* in the order of the kind's list */
};

struct runtime_frame {
  const struct sample *sample;
  uint64_t time_ns;        /* of the sample, on CLOCK_MONOTONIC */
  struct stack_walk *walk; /* NULL in `finish` */
  const struct rule *rule; /* from the file that holds the code; NULL in anonymous memory */
  bool may_wait;           /* false once the sample has waited long enough */
  void **memo; /* the kind's own for this sample: NULL at first, and kept while it waits */
  /* Adds a frame, outside those before it. The name is copied. */
  void (*push)(struct runtime_frame *frame, const char *name);
};

enum runtime_step {
  RUNTIME_DECLINED,      /* the native frame follows any that were pushed, and its rule is used */
  RUNTIME_REPLACED,      /* the native frame is left out, and its rule is used */
  RUNTIME_STEPPED,       /* it is left out, and the walk is now at a caller */
  RUNTIME_STEPPED_NAMED, /* it is kept, and the walk is now at its caller */
  RUNTIME_LOST,          /* it is left out, and the stack is cut */
  RUNTIME_WAIT,          /* for a job; without `may_wait` this is RUNTIME_DECLINED */
};

/* `begin_batch`, `finish` and `forget` may be NULL. */
struct runtime_kind {
  const char *file_glob;      /* for the last part of a mapped path */
  const char *const *symbols; /* ends in NULL; a file without the first is not this runtime */

  /* What all processes of the kind share. `jobs` run where they may block, and outlive it. */
  int (*create)(struct jobs *jobs, size_t max_bytes, void **ret_shared);
  void (*destroy)(void *shared);
  size_t (*bytes)(const void *shared);
  void (*begin_batch)(void *shared);

  int (*attach)(void *shared, const struct runtime_process *process, void **ret_attached);
  void (*detach)(void *shared, void *attached);

  enum runtime_step (*step)(void *attached, struct runtime_frame *frame);
  /* After the last frame. It may push more, and return RUNTIME_WAIT. */
  enum runtime_step (*finish)(void *attached, struct runtime_frame *frame, bool cut);
  void (*forget)(void *memo);
};

/* Ends in NULL. */
extern const struct runtime_kind *const runtime_kinds[RUNTIME_KINDS_MAX + 1];

/* The index of the kind whose file this may be, or -1. */
int runtime_of_path(const char *path);
