/* One sampling event, open on every site of the target, with a ring for each CPU.
 *
 * A sampler has a fixed period, and each sample weighs that period, so changing it skews nothing.
 * For CPU time the period follows from the frequency. Any other event comes at a rate that we learn
 * as we go, and a pacer fits the period to it.
 *
 * A hardware event misses what happens while its counter is multiplexed out. Its coverage is
 * measured once an interval, and the next interval's samples weigh that much more. */
#pragma once

#include "counters/pmu_usage.h"
#include "kernel/event_set.h"
#include "kernel/ring.h"
#include "monitor/analysis.h"
#include "monitor/pace.h"
#include "monitor/sampler_plan.h"

struct sampler_cpu {
  bool has_event; /* a hybrid machine has a PMU for each kind of core, and not all may offer it */
  struct sampling_event event;
  struct ring ring;
  int ring_fd;          /* the event that owns the ring; the other threads' events write into it */
  size_t polled_member; /* the member whose event epoll has; SIZE_MAX for none */
};

/* What a member of the event set holds. */
struct sampler_fds {
  bool open;
  int event;
  int leader; /* -1 for none */
};

/* As read() gives them after the count. */
struct event_times {
  uint64_t enabled_ns, running_ns;
};

struct sampler {
  enum sampler_kind kind;
  const char *name;
  bool follows_bottleneck;      /* it then has the name of `node` */
  const struct tree_node *node; /* whose locating event it samples; NULL leaves it closed */
  const struct sampler_plan *plan;
  uint32_t number; /* the upper half of its rings' epoll data; the lower half is the CPU */
  struct stream stream;
  struct diagnosis diagnosis;

  struct event_set events;
  struct perf_event_attr attr; /* as the kernel took it */
  struct sampler_cpu *cpus;    /* by CPU number; NULL while closed */
  size_t cpu_limit, ring_size;
  size_t refused_threads; /* of a process, which the kernel would not let us sample */
  bool ring_refused;      /* the last attempt to open failed at mapping one */

  bool has_program; /* a BPF program was attached to its events */

  struct pacer pacer;        /* for loads and other events */
  double ns_per_period_unit; /* for CPU time: the cycle time that the period was chosen with */
  struct event_times times;  /* of all its events together, as last read */
  double coverage;           /* the share of the target's busy time for which it has a counter */
  bool starved;              /* it has had next to none */
  struct {
    uint64_t count; /* in this second */
    bool paused;
  } process_records;
};

static inline struct sampler_fds *sampler_fds_at(const struct sampler *sampler, size_t member) {
  return sampler->events.members[member].events;
}

/* `name` and `plan` outlive the sampler, which must not move while it is open. */
void sampler_init(struct sampler *sampler, enum sampler_kind kind, const char *name,
                  const struct sampler_plan *plan, uint32_t number);
/* For a closed sampler that follows the bottleneck. `node` may be NULL. */
void sampler_set_node(struct sampler *sampler, const struct tree_node *node);
bool sampler_is_open(const struct sampler *sampler);

int sampler_set_enabled(struct sampler *sampler, bool enabled);
/* Has a BPF program run before each sample. Threads that have already inherited a process's events
 * go without, so for a pid call this straight after opening. */
int sampler_attach_program(struct sampler *sampler, int program_fd);
/* The period that it should have now. Call straight after a drain. */
uint64_t sampler_fit_period(struct sampler *sampler);
/* Not for a pid, whose children would keep the old period. */
int sampler_set_period(struct sampler *sampler, uint64_t period);
/* For process events: shuts out a storm of mappings or forks for the rest of its second. Returns
 * whether such a gap has just ended. */
bool sampler_limit_process_records(struct sampler *sampler, bool new_second);
/* Once an interval: follows the CPUs' speed and its own coverage, which weigh its samples. */
void sampler_follow_pmu(struct sampler *sampler, const struct pmu_usage *usage);
const struct diagnosis *sampler_diagnosis(const struct sampler *sampler);

/* A record_handler for its rings, with the sampler as owner and an analysis as context. */
void sampler_take_record(void *owner, const struct record *record, void *context);
