#include "counters/group.h"

#include "base/clock.h"
#include "base/descriptor.h"

#include <errno.h>
#include <stddef.h>
#include <sys/ioctl.h>

#define RESERVED_DESCRIPTORS_MAX 2048
#define CHILD_RETRIES 20
#define CHILD_PAUSE_NS (NS_PER_MS / 2)

/* An inherited group cannot be read while an ending child's copy is being taken apart. */
static ssize_t read_retrying(int fd, struct reading *ret) {
  for (int tries = 0;; tries++) {
    ssize_t size = TEMP_FAILURE_RETRY(read(fd, ret, sizeof *ret));
    if (size >= 0 || errno != ECHILD || tries == CHILD_RETRIES)
      return size < 0 ? -errno : size;
    nanosleep(&(struct timespec){.tv_nsec = CHILD_PAUSE_NS}, NULL);
  }
}

/* A CPU that goes offline breaks up its groups for good, and the leader then reads short. */
static int read_whole(const struct group *group, struct reading *ret) {
  ssize_t size = read_retrying(group->fds[0], ret);
  if (size < 0)
    return (int)size;
  if (size == 0)
    return -GROUP_NO_ROOM;
  size_t expected = offsetof(struct reading, values) + group->count * sizeof *ret->values;
  return (size_t)size == expected && ret->count == group->count ? 0 : -ENODEV;
}

static int open_member(struct group *group, const struct event_code *code,
                       const struct event_site *site, bool pinned) {
  bool leads = group->count == 0;
  struct perf_event_attr attr = perf_attr_for(code);
  attr.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attr.disabled = leads;
  attr.pinned = leads && pinned;
  int fd = perf_open(&attr, site, leads ? -1 : group->fds[0]);
  if (fd < 0)
    return fd;
  group->fds[group->count++] = fd;
  if (attr.exclude_kernel && !code->exclude_kernel)
    group->user_only = true;
  if (attr.exclude_guest)
    group->excludes_guests = true;
  return 0;
}

size_t group_descriptors_spared(void) {
  return SMALLER(descriptors_limit() / 8, RESERVED_DESCRIPTORS_MAX);
}

/* Descriptors are handed out lowest first, so the last one tells how many are left for the
 * samplers and for files. */
static bool leaves_room(const struct group *group) {
  return (size_t)group->fds[group->count - 1] < descriptors_limit() - group_descriptors_spared();
}

int group_open(struct group *group, const struct plan *plan, const struct plan_group *planned,
               const struct event_site *site, enum group_mode mode, int *ret_refused) {
  int error = 0;
  for (size_t i = 0; error == 0 && i < planned->count; i++) {
    *ret_refused = planned->counters[i];
    error = open_member(group, &plan->nodes[*ret_refused].code, site, mode != GROUP_FLEXIBLE);
  }
  if (error == 0 && !leaves_room(group))
    error = -EMFILE;
  if (error == 0 && mode != GROUP_PINNED_DISABLED)
    error = group_set_enabled(group, true);
  if (error == 0)
    error = read_whole(group, &group->last);
  if (error < 0)
    group_close(group);
  return error;
}

/* The leader goes last, or its members would each become a group and compete for counters. */
void group_close(struct group *group) {
  while (group->count > 0)
    close(group->fds[--group->count]);
  *group = (struct group){0};
}

int group_set_enabled(const struct group *group, bool enabled) {
  unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
  return group->count > 0 && ioctl(group->fds[0], request, 0) < 0 ? -errno : 0;
}

int group_read(struct group *group, struct delta *ret) {
  struct reading now;
  int error = read_whole(group, &now);
  if (error < 0)
    return error;
  *ret = reading_subtract(&now, &group->last);
  group->last = now;
  return 0;
}
