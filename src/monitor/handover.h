/* How the thread that reads asks the sampler thread to end an interval, and gets its recording.
 * It is all that the two share, and a sampler thread that is stuck holds up a read for a second. */
#pragma once

#include "counters/pmu_usage.h"
#include "counters/tree.h"
#include "kernel/cpus.h"
#include "recording/interval.h"

#include <pthread.h>

/* How to end an interval, and what the next is to go by. */
struct interval_request {
  struct cpu_list cpus;
  struct cgroup_list cgroups;
  struct pmu_usage pmu;            /* in the interval that ends */
  const struct tree_node *located; /* for the event "bottleneck"; or NULL */
  uint64_t other_cpu_ns;           /* used so far by reads and snapshots */
  uint64_t names_timeout_ns; /* after which samples that await files go into the next interval */
  uint64_t final_timeout_ns; /* for the last interval: how long to wait for files */
  bool leave_tasks;          /* with their processes, for the next daemon to report */
};

struct interval_reply {
  struct recording *recording; /* the caller's; NULL when there is none to be had */
  struct health health;        /* the sampler thread's own features, figures and memory */
  uint64_t cpu_ns;             /* used so far by that thread and those that work for it */
  double slowdown;             /* the most that MaxCpuPercent lengthened periods; at least 1 */
  bool fixed_cost_too_high;    /* what no period can reduce leaves sampling too little */
};

enum handover_state { HANDOVER_IDLE, HANDOVER_ASKED, HANDOVER_UNDER_WAY, HANDOVER_DONE };

struct handover {
  int fd;                /* readable when handover_receive has news */
  pthread_mutex_t mutex; /* guards the rest */
  pthread_cond_t replied;
  enum handover_state state;
  unsigned unanswered; /* requests in a row */
  bool stopping;
  struct interval_request request;
  struct interval_reply reply;
};

/* Call handover_deinit whether or not it fails. */
int handover_init(struct handover *handover);
void handover_deinit(struct handover *handover);

/* For the thread that reads. When no reply comes in time, `ret` has no recording, and the
 * interval's samples go into the next one. */
void handover_ask(struct handover *handover, const struct interval_request *request,
                  struct interval_reply *ret);
void handover_ask_to_stop(struct handover *handover);

enum handover_news { HANDOVER_NO_NEWS, HANDOVER_END_INTERVAL, HANDOVER_STOP };

/* For the sampler thread. With HANDOVER_END_INTERVAL, it replaces `request` and expects a reply. */
enum handover_news handover_receive(struct handover *handover, struct interval_request *request);
/* Takes over the reply's recording. */
void handover_reply(struct handover *handover, const struct interval_reply *reply);
