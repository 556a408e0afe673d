/* The thread that takes censuses and looks. Each look goes to one thread, at a random time, and
 * stands for all the candidates over the time since the look before. A wait is therefore found in
 * proportion to its length, and a context switch costs nothing more.
 *
 * The thread can hang in another process's memory, so it owns all that it touches and can be left
 * behind. No call waits for a file. */
#pragma once

#include "waits/ledger.h"
#include "waits/wait_sample.h"

#define HUNG_PROCESSES_MAX 4

struct observer_options {
  struct census_options census; /* copied */
  double frequency;             /* looks in a second; 0 for censuses alone */
  double max_cpu_share;         /* of one CPU, for censuses */
  size_t stack_size;            /* 0 reads no memory and gives no samples */
  size_t max_queue_bytes;
  pid_t hung[HUNG_PROCESSES_MAX]; /* as for observer_set_hung */
  int wake_fd; /* an eventfd, written when the samples pile up; not after observer_stop */
};

struct observer_status {
  uint64_t cpu_ns;
  uint64_t census_cpu_ns; /* the part of it that censuses took */
  size_t bytes;
  bool working;      /* rather than asleep until its next turn */
  pid_t reading_pid; /* whose memory it is reading; 0 for none */
  int census_error;
  struct access access;
};

struct observer;

int observer_create(const struct observer_options *options, struct observer **ret);
/* It ends as soon as it can. Afterwards only the next two may be called. */
void observer_stop(struct observer *observer);
bool observer_has_ended(struct observer *observer);
/* Waits up to `timeout_ns`, then leaves the thread to clean up after itself. Accepts NULL. */
void observer_destroy(struct observer *observer, uint64_t timeout_ns);

/* Lengthens its pauses by this factor. */
void observer_set_slowdown(struct observer *observer, double slowdown);
/* The memory of these is left alone. Unused places are 0. */
void observer_set_hung(struct observer *observer, const pid_t pids[HUNG_PROCESSES_MAX]);
int observer_set_scopes(struct observer *observer, const struct cgroup_list *scopes);

struct observer_status observer_status(struct observer *observer);
struct waiting_threads observer_settle(struct observer *observer, struct scope scope);
/* The oldest sample, if it was taken by `time_ns`, or else NULL. It is the caller's. */
struct wait_sample *observer_take_sample(struct observer *observer, uint64_t time_ns);
