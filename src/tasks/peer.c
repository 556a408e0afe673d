#include "tasks/peer.h"

#include "base/clock.h"
#include "base/file.h"
#include "kernel/cgroups.h"
#include "kernel/proc_status.h"
#include "tasks/region.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#define GENERATIONS_MAX 64

/* From linux/pidfd.h and asm-generic/socket.h, newer than our oldest headers. */
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif
#define PIDFD_GET_START _IOWR(0xff, 11, struct pidfd_start)
#define PIDFD_WANT_CGROUP (1U << 2)
#define PIDFD_WANT_EXIT (1U << 3)

/* The first version of struct pidfd_info. */
struct pidfd_start {
  uint64_t mask, cgroup_id;
  uint32_t unused[12];
};

static int read_start_time(pid_t pid, uint64_t *ret) {
  struct diagnosis ignored;
  return target_identify(&(struct target){.kind = TARGET_PID, .pid = pid}, ret, &ignored);
}

int64_t peer_read_clock_offset_ns(pid_t pid) {
  char line[128];
  long long seconds, nanoseconds;
  if (file_read_line(line, sizeof line, "/proc/%d/timens_offsets", pid) < 0 ||
      sscanf(line, "monotonic %lld %lld", &seconds, &nanoseconds) != 2)
    return 0;
  return (int64_t)((uint64_t)seconds * NS_PER_S + (uint64_t)nanoseconds);
}

/* Another user's process has the pid if ours ended while its connection waited. Root may just have
 * given up its privileges. */
static bool could_have_connected(const struct proc_status *status, uid_t uid) {
  return uid == 0 || uid == status->uids[0] || uid == status->uids[1] || uid == status->uids[2];
}

/* Linux 6.16 and later remember the cgroup of a peer that has ended. */
static void find_last_cgroup(struct peer *peer, int socket) {
  CLEANUP_CLOSE int process = -1;
  struct pidfd_start info = {.mask = PIDFD_WANT_CGROUP | PIDFD_WANT_EXIT};
  if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &process, &(socklen_t){sizeof process}) < 0 ||
      ioctl(process, PIDFD_GET_START, &info) < 0 || !(info.mask & PIDFD_WANT_CGROUP))
    return;
  cgroup_path_of_id(info.cgroup_id, &peer->cgroup);
}

void peer_init(struct peer *peer, int socket, const struct ucred *credentials) {
  pid_t pid = credentials->pid;
  struct proc_status status;
  *peer = (struct peer){.pid = pid};
  if (proc_status_read(pid, pid, &status) < 0 || !could_have_connected(&status, credentials->uid)) {
    find_last_cgroup(peer, socket);
    return;
  }
  peer->parent = status.parent;
  peer->inner_pid = status.is_nested ? status.own_id : 0;
  peer->clock_offset_ns = peer_read_clock_offset_ns(pid);
  if (cgroup_of_process(pid, &peer->cgroup) < 0)
    find_last_cgroup(peer, socket);
  read_start_time(pid, &peer->start_time);
}

void peer_deinit(struct peer *peer) {
  free(peer->cgroup);
  table_deinit(&peer->inner_tids);
  *peer = (struct peer){0};
}

bool peer_refresh(struct peer *peer) {
  if (!peer->start_time)
    return true;
  CLEANUP_FREE char *cgroup = NULL;
  cgroup_of_process(peer->pid, &cgroup);
  uint64_t start_time;
  int error = read_start_time(peer->pid, &start_time);
  if (error < 0 || start_time != peer->start_time)
    return error < 0 && error != -ESRCH;
  if (cgroup) {
    free(peer->cgroup);
    peer->cgroup = cgroup;
    cgroup = NULL;
  }
  /* A thread id may have passed to a new thread. */
  table_deinit(&peer->inner_tids);
  return true;
}

static bool descends_from(const struct peer *peer, pid_t ancestor) {
  struct proc_status status = {.parent = peer->parent};
  for (int i = 0; i < GENERATIONS_MAX && status.parent > 0; i++) {
    if (status.parent == ancestor)
      return true;
    if (proc_status_read(status.parent, status.parent, &status) < 0)
      break;
  }
  return false;
}

bool peer_is_placed(const struct peer *peer, const struct target *target) {
  return target->kind == TARGET_CGROUP ? peer->cgroup != NULL : peer->start_time != 0;
}

bool peer_is_within(const struct peer *peer, const struct target *target) {
  if (target->kind == TARGET_PID)
    return peer->pid == target->pid || descends_from(peer, target->pid);
  if (target->kind == TARGET_CGROUP)
    return peer->cgroup && cgroup_contains(target->cgroup, peer->cgroup);
  return true;
}

uint32_t peer_inner_tid(struct peer *peer, uint32_t tid) {
  if (!peer->inner_pid)
    return tid;
  if (tid == (uint32_t)peer->pid)
    return peer->inner_pid;
  uintptr_t known = (uintptr_t)table_get(&peer->inner_tids, tid);
  if (known)
    return (uint32_t)known;
  struct proc_status status;
  if (proc_status_read(peer->pid, (pid_t)tid, &status) < 0 || !status.is_nested)
    return 0;
  if (peer->inner_tids.count < REGION_THREADS)
    table_put(&peer->inner_tids, tid, (void *)(uintptr_t)status.own_id);
  return status.own_id;
}
