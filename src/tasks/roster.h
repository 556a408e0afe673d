/* The clients: who gets in, and how they leave. */
#pragma once

#include "tasks/client.h"
#include "tasks/gate.h"
#include "tasks/tasks.h"

TAILQ_HEAD(client_list, client);

struct roster {
  const struct task_options *options;
  const struct target *target;
  uint64_t slow_ns;
  int64_t clock_offset_ns;
  uint64_t now_ns; /* by the samples' clock, as of the last roster_service */

  struct gate gate;
  uint64_t next_warning_ns;

  struct client_list connected;
  struct client_list departed; /* oldest first; mapped a while yet, for their last samples */
  size_t client_count, clients_max;
  struct table by_pid; /* the newest client with a region */
  struct table users;
  struct task_names names;
};

/* Takes a zeroed roster, which needs roster_deinit even when this fails. */
int roster_init(struct roster *roster, const struct task_options *options,
                const struct target *target);
void roster_deinit(struct roster *roster);

void roster_service(struct roster *roster);
/* Deals with those who have just come or gone, but not with all of a flood. */
void roster_catch_up(struct roster *roster);
/* Once an interval: lets go of processes that have ended or left the target, and of idle users. */
void roster_review(struct roster *roster);
