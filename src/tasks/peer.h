/* Who is at the other end of a connection, on the kernel's word alone. */
#pragma once

#include "base/table.h"
#include "kernel/target.h"

#include <sys/socket.h>

struct peer {
  pid_t pid;           /* 0 for a process outside our pid namespace */
  uint64_t start_time; /* 0 for one that had ended before we looked */
  pid_t parent;
  char *cgroup;            /* NULL when unknown */
  uint32_t inner_pid;      /* in a pid namespace below ours, or else 0 */
  int64_t clock_offset_ns; /* of its CLOCK_MONOTONIC from the samples' */
  struct table inner_tids;
};

/* What cannot be learned stays unknown. */
void peer_init(struct peer *peer, int socket, const struct ucred *credentials);
void peer_deinit(struct peer *peer);
/* Follows a move to another cgroup. False once a process that was running has ended. */
bool peer_refresh(struct peer *peer);

/* Whether enough is known for peer_is_within to be sure of a no. */
bool peer_is_placed(const struct peer *peer, const struct target *target);
bool peer_is_within(const struct peer *peer, const struct target *target);
/* What a thread calls itself; 0 when it ended before we asked. */
uint32_t peer_inner_tid(struct peer *peer, uint32_t tid);
/* Samples ignore time namespaces, so a process inside one is this far ahead of them. */
int64_t peer_read_clock_offset_ns(pid_t pid);
