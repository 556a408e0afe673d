#include "bandwidth/box.h"

#include "kernel/perf.h"

#include <math.h>
#include <sys/ioctl.h>

/* Over ten times the fastest channel. When another program resets a counter, the kernel takes that
 * for a wrap and adds nearly 2^48. */
#define BYTES_PER_NS_MAX 1000

/* When a socket's last CPU goes offline, the group breaks up and its leader reads short. */
static int read_whole(const struct box *box, struct reading *ret) {
  ssize_t size = TEMP_FAILURE_RETRY(read(box->fds[0], ret, sizeof *ret));
  if (size < 0)
    return negative_errno();
  size_t expected = offsetof(struct reading, values) + box->open_count * sizeof *ret->values;
  return (size_t)size == expected ? 0 : -ENODEV;
}

/* An uncore PMU refuses every exclude_ bit, so ExcludeGuest does not apply. */
static int open_event(struct box *box, uint64_t config) {
  bool leads = box->open_count == 0;
  struct event_site site = {.kind = TARGET_HOST, .cpu = box->cpu};
  struct perf_event_attr attr =
      perf_attr_for(&(struct event_code){.type = box->type, .config = config});
  attr.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attr.disabled = leads;
  int fd = perf_open(&attr, &site, leads ? -1 : box->fds[0]);
  if (fd < 0)
    return fd;
  box->fds[box->open_count++] = fd;
  return 0;
}

int box_open(struct box *box) {
  int error = 0;
  for (size_t i = 0; error == 0 && i < box->kind->event_count; i++)
    error = open_event(box, box->kind->events[i].config);
  if (error == 0 && ioctl(box->fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0)
    error = negative_errno();
  if (error == 0)
    error = read_whole(box, &box->last);
  if (error < 0)
    box_close(box);
  return error;
}

void box_close(struct box *box) {
  while (box->open_count > 0)
    close(box->fds[--box->open_count]);
}

static bool is_plausible(const struct box *box, const struct delta *delta) {
  for (size_t i = 0; i < box->open_count; i++)
    if (delta->counts[i] * BYTES_PER_CAS > BYTES_PER_NS_MAX * delta->enabled_ns)
      return false;
  return !delta->went_backwards;
}

int box_read(struct box *box, double ret[DIRECTION_COUNT]) {
  struct reading now;
  int error = read_whole(box, &now);
  if (error < 0)
    return error;
  struct delta delta = reading_subtract(&now, &box->last);
  box->last = now;
  if (!is_plausible(box, &delta))
    return -BOX_IMPLAUSIBLE;
  double scale = delta_scale(&delta);
  if (isnan(scale))
    return -BOX_STARVED;
  ret[DIRECTION_READ] = 0;
  ret[DIRECTION_WRITE] = 0;
  for (size_t i = 0; i < box->open_count; i++)
    ret[box->kind->events[i].direction] += delta.counts[i] * scale * BYTES_PER_CAS;
  return 0;
}
