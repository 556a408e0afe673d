/* One sampling event, opened on every CPU of a target, with a ring for each CPU. */
#pragma once

#include "kernel/cpus.h"
#include "kernel/perf.h"
#include "kernel/ring.h"

/* What differs from CPU to CPU, since a hybrid machine has a PMU for each kind of core. */
struct sampler_event {
  int cpu;
  struct event_code code;
  unsigned precise_ip;
  bool needs_leader;
  struct event_code leader;
};

struct sampler_request {
  const char *name;            /* for messages */
  struct perf_event_attr attr; /* less what the events give */
  const struct sampler_event *events;
  size_t event_count;
  const struct target *target;
  size_t ring_size, least_ring_size; /* rings shrink where locked memory is short */
  int epoll_fd;                      /* becomes readable as a ring fills */
};

struct sampler_descriptors {
  int event, leader; /* -1 for none */
};

struct sampler_cpu {
  struct ring ring;
  struct sampler_descriptors *descriptors; /* one for each thread of a pid, else one */
  size_t count, capacity;
  size_t watched; /* which of them epoll has; `count` when none is left */
};

/* All zero is closed. */
struct sampler {
  struct perf_event_attr attr; /* as the kernel took it */
  struct sampler_cpu *cpus;
  size_t cpu_count;
  int epoll_fd;
};

/* Opens it disabled. On failure it is closed, and `why` has the reason. */
int sampler_open(struct sampler *sampler, const struct sampler_request *request,
                 struct diagnosis *why);
void sampler_close(struct sampler *sampler);

int sampler_set_enabled(struct sampler *sampler, bool enabled);
/* Not for a pid, whose children would keep the old period. */
int sampler_set_period(struct sampler *sampler, uint64_t period);
/* Moves samples that wait in the CPUs' own buffers into the rings. */
void sampler_flush(struct sampler *sampler);
/* Call when epoll reports a hang-up on `fd`, whose thread has ended; it may be another's. */
void sampler_note_hangup(struct sampler *sampler, int fd);

/* The time of one cycle, measured on the calling thread for a millisecond. */
int sampler_measure_cycle(const struct event_code *cycles, double *ret_ns);
