/* The clients: who gets in, and how they leave. */
#pragma once

#include "tasks/acceptor.h"
#include "tasks/client.h"
#include "tasks/tasks.h"

TAILQ_HEAD(client_list, client);

struct client_table {
  const struct task_options *options;
  const struct target *target;
  uint64_t slow_ns;
  int64_t clock_offset_ns;
  uint64_t now_ns; /* by the samples' clock, as of the last client_table_service */

  struct acceptor acceptor;
  uint64_t next_warning_ns;

  struct client_list connected;
  struct client_list departed; /* oldest first; mapped a while yet, for their last samples */
  size_t client_count, clients_max;
  struct table by_pid; /* the newest client with a region */
  struct table users;
  struct task_names names;
};

/* Takes a zeroed table, which needs client_table_deinit even when this fails. */
int client_table_init(struct client_table *clients, const struct task_options *options,
                      const struct target *target);
void client_table_deinit(struct client_table *clients);

void client_table_service(struct client_table *clients);
/* Deals with those who have just come or gone, but not with all of a flood. */
void client_table_catch_up(struct client_table *clients);
/* Once an interval: lets go of processes that have ended or left the target, and of idle users. */
void client_table_review(struct client_table *clients);
