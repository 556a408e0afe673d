/* Follows one sample from its leaf to its outermost caller. */
#pragma once

#include "stacks/processes.h"
#include "stacks/unwinder.h"

#define UNKNOWN_NAME "[unknown]"

/* What tracing needs besides the sample. */
struct tracer {
  struct processes *processes;
  struct unwinder *unwinder;
  bool foreign_architecture;
};

struct trace_request {
  const struct sample *sample;
  struct process *process;           /* may be NULL */
  const struct address_space *space; /* the process's at the time */
  struct profile *profile;
  bool patient; /* stop at the first object that is still being loaded */
};

struct trace {
  uint32_t frames[PROFILE_DEPTH_MAX];
  size_t depth; /* 0 if the profile had no room for one of them */
  bool cut;
  bool has_user_frames;
  bool incomplete; /* for want of an object that is still being loaded */
};

void trace_sample(const struct tracer *tracer, const struct trace_request *request,
                  struct trace *ret);
/* Where the sample found its process in user mode, or 0. */
uint64_t trace_user_address(const struct sample *sample);
