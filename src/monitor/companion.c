#include "monitor/companion.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/thread.h"

#include <errno.h>
#include <sys/eventfd.h>

#define ANSWER_PATIENCE_NS NS_PER_S
#define UNANSWERED_MAX 3

enum handover { HANDOVER_IDLE, HANDOVER_ASKED, HANDOVER_UNDER_WAY, HANDOVER_DONE };

struct companion {
  struct gatherer *gatherer; /* the thread's own, once it runs */
  int wake_fd;
  pthread_t thread;
  bool started;

  pthread_mutex_t mutex; /* guards the rest */
  pthread_cond_t answered;
  enum handover handover;
  unsigned unanswered; /* requests in a row */
  bool stopping;
  struct orders next;
  struct gatherer_report report;
};

static void hand_over(struct companion *companion) {
  struct gatherer_report report;
  gatherer_end_interval(companion->gatherer, &report);
  pthread_mutex_lock(&companion->mutex);
  struct recording *unclaimed = companion->report.recording;
  if (unclaimed) {
    if (report.recording)
      recording_merge(unclaimed, report.recording);
    recording_destroy(report.recording);
    report.recording = unclaimed;
  }
  companion->report = report;
  if (companion->handover == HANDOVER_UNDER_WAY)
    companion->handover = HANDOVER_DONE;
  pthread_cond_signal(&companion->answered);
  pthread_mutex_unlock(&companion->mutex);
  gatherer_follow_orders(companion->gatherer);
}

/* Returns false when it is time to stop. */
static bool heed_call(struct companion *companion) {
  eventfd_t ignored;
  eventfd_read(companion->wake_fd, &ignored);
  pthread_mutex_lock(&companion->mutex);
  bool stopping = companion->stopping, asked = companion->handover == HANDOVER_ASKED;
  if (asked) {
    companion->handover = HANDOVER_UNDER_WAY;
    gatherer_take_orders(companion->gatherer, &companion->next);
  }
  pthread_mutex_unlock(&companion->mutex);
  if (asked && !stopping)
    hand_over(companion);
  return !stopping;
}

static void *run(void *argument) {
  struct companion *companion = argument;
  do
    gatherer_work(companion->gatherer);
  while (heed_call(companion));
  return NULL;
}

/* On failure the copy has no cgroups. */
static int copy_orders(const struct orders *orders, struct orders *ret) {
  *ret = *orders;
  ret->cgroups = (struct cgroup_list){0};
  return cgroup_list_copy(&orders->cgroups, &ret->cgroups);
}

static int start(struct companion *companion) {
  gatherer_take_orders(companion->gatherer, &companion->next);
  gatherer_follow_orders(companion->gatherer);
  gatherer_health(companion->gatherer, &companion->report.health);
  int error = thread_start("cpustall", run, companion, &companion->thread);
  companion->started = error == 0;
  return error;
}

int companion_create(const struct options *options, const struct target *target,
                     struct catalog *catalog, const struct orders *orders, struct companion **ret) {
  struct companion *companion = malloc(sizeof *companion);
  if (!companion)
    return -ENOMEM;
  *companion = (struct companion){
      .wake_fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .answered = PTHREAD_COND_INITIALIZER,
  };
  int error = companion->wake_fd < 0 ? companion->wake_fd : copy_orders(orders, &companion->next);
  if (error == 0)
    error = gatherer_create(options, target, catalog, companion->wake_fd, &companion->gatherer);
  if (error == 0)
    error = start(companion);
  if (error < 0)
    companion_destroy(companion, 0);
  else
    *ret = companion;
  return error;
}

void companion_destroy(struct companion *companion, uint64_t patience_ns) {
  if (!companion)
    return;
  if (companion->started) {
    pthread_mutex_lock(&companion->mutex);
    companion->stopping = true;
    pthread_mutex_unlock(&companion->mutex);
    eventfd_write(companion->wake_fd, 1);
    pthread_join(companion->thread, NULL);
  }
  gatherer_destroy(companion->gatherer, patience_ns);
  recording_destroy(companion->report.recording);
  cgroup_list_deinit(&companion->next.cgroups);
  cleanup_close(&companion->wake_fd);
  pthread_cond_destroy(&companion->answered);
  pthread_mutex_destroy(&companion->mutex);
  free(companion);
}

void companion_end_interval(struct companion *companion, const struct orders *orders,
                            struct gatherer_report *ret) {
  struct orders copy;
  copy_orders(orders, &copy);
  uint64_t deadline_ns = clock_monotonic_ns() + ANSWER_PATIENCE_NS + orders->final_patience_ns;

  pthread_mutex_lock(&companion->mutex);
  cgroup_list_deinit(&companion->next.cgroups);
  companion->next = copy;
  companion->handover = HANDOVER_ASKED;
  eventfd_write(companion->wake_fd, 1);
  while (companion->handover != HANDOVER_DONE &&
         thread_wait_until(&companion->answered, &companion->mutex, deadline_ns) == 0)
    continue;
  companion->unanswered = companion->handover == HANDOVER_DONE ? 0 : companion->unanswered + 1;
  companion->handover = HANDOVER_IDLE;
  *ret = companion->report;
  companion->report.recording = NULL;
  for (int signal = 0; companion->unanswered >= UNANSWERED_MAX && signal < SIGNAL_COUNT; signal++)
    if (ret->health.signals[signal].state == SIGNAL_WORKING)
      diagnosis_set(&ret->health.signals[signal], SIGNAL_BROKEN,
                    "the sampling thread does not answer");
  pthread_mutex_unlock(&companion->mutex);
}

void companion_health(struct companion *companion, struct health *ret) {
  pthread_mutex_lock(&companion->mutex);
  *ret = companion->report.health;
  pthread_mutex_unlock(&companion->mutex);
}
