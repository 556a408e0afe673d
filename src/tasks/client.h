/* One instrumented process: its region, read in the light of who it is. */
#pragma once

#include "tasks/connection.h"
#include "tasks/names.h"
#include "tasks/peer.h"
#include "tasks/user.h"
#include "tasks/view.h"

#include <sys/queue.h>

enum client_stage { CLIENT_SILENT, CLIENT_SEALING, CLIENT_READ };

struct client {
  TAILQ_ENTRY(client) link;
  struct client *earlier;        /* of the same pid: the program before an exec, for one */
  struct connection *connection; /* NULL once it has left */
  struct user *user;
  struct peer peer;
  enum client_stage stage;
  struct view view;
  uint64_t left_ns; /* later samples of this pid may be another process's */
  uint64_t disconnected_ns;
  uint16_t ids[REGION_NAMES]; /* for each name in the region, ours plus one, or 0 */
};

/* Call once its view is open and sealed. Times are by the samples' clock. */
int client_start(struct client *client, uint64_t slow_ns, uint64_t now_ns);
void client_take(struct client *client, struct task_names *names, uint64_t slow_ns, uint64_t now_ns,
                 named_batch_handler *handler, void *context);
/* Call whenever names may have expired. */
void client_forget_names(struct client *client);

/* 0, with the task's name or NULL for none, or an error of view_task_at. */
int client_task_at(struct client *client, struct task_names *names, uint32_t tid, uint64_t time_ns,
                   uint64_t now_ns, const char **ret);
