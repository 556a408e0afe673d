/* Loads chains.bpf.c, which the build embeds as a light skeleton: a loader that itself runs in the
 * kernel, so that neither libbpf nor libelf is linked. */
#pragma once

#include "base/problem.h"
#include "runtimes/python/enrolment.h"

/* Descriptors, or -1. */
struct program {
  int fd;
  int processes, rings; /* its maps of those names */
};

#define PROGRAM_UNLOADED ((struct program){-1, -1, -1})

/* `why` says how it went, either way. */
int program_load(struct program *ret, struct diagnosis *why);
void program_unload(struct program *program);

int program_enrol(const struct program *program, uint32_t pid, const struct enrolment *enrolment);
void program_dismiss(const struct program *program, uint32_t pid);
/* The program writes a CPU's chains to this PERF_COUNT_SW_BPF_OUTPUT event; -1 for none. */
int program_set_ring(const struct program *program, int cpu, int event_fd);

/* `process` is a name in /proc. May block. */
int pid_namespace_of(const char *process, struct pid_namespace *ret);
bool pid_namespace_is_host(const struct pid_namespace *pids);
