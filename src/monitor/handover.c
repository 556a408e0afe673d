#include "monitor/handover.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/thread.h"

#include <sys/eventfd.h>

#define REPLY_TIMEOUT_NS NS_PER_S
#define UNANSWERED_MAX 3

int handover_init(struct handover *handover) {
  *handover = (struct handover){
      .fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .replied = PTHREAD_COND_INITIALIZER,
  };
  return handover->fd < 0 ? handover->fd : 0;
}

void handover_deinit(struct handover *handover) {
  recording_destroy(handover->reply.recording);
  cgroup_list_deinit(&handover->request.cgroups);
  cleanup_close(&handover->fd);
  pthread_cond_destroy(&handover->replied);
  pthread_mutex_destroy(&handover->mutex);
}

static void mark_unanswered(struct health *health) {
  for (int feature = 0; feature < FEATURE_COUNT; feature++)
    if (health->features[feature].state == FEATURE_WORKING)
      diagnosis_set(&health->features[feature], FEATURE_BROKEN,
                    "the sampling thread does not answer");
}

void handover_ask(struct handover *handover, const struct interval_request *request,
                  struct interval_reply *ret) {
  struct cgroup_list cgroups = {0}; /* and stays empty when there is no memory for the copy */
  cgroup_list_copy(&request->cgroups, &cgroups);
  uint64_t deadline_ns = clock_monotonic_ns() + REPLY_TIMEOUT_NS + request->final_timeout_ns;

  pthread_mutex_lock(&handover->mutex);
  cgroup_list_deinit(&handover->request.cgroups);
  handover->request = *request;
  handover->request.cgroups = cgroups;
  handover->state = HANDOVER_ASKED;
  eventfd_write(handover->fd, 1);
  while (handover->state != HANDOVER_DONE &&
         thread_wait_until(&handover->replied, &handover->mutex, deadline_ns) == 0)
    continue;
  handover->unanswered = handover->state == HANDOVER_DONE ? 0 : handover->unanswered + 1;
  handover->state = HANDOVER_IDLE;
  *ret = handover->reply;
  handover->reply.recording = NULL;
  if (handover->unanswered >= UNANSWERED_MAX)
    mark_unanswered(&ret->health);
  pthread_mutex_unlock(&handover->mutex);
}

void handover_ask_to_stop(struct handover *handover) {
  pthread_mutex_lock(&handover->mutex);
  handover->stopping = true;
  pthread_mutex_unlock(&handover->mutex);
  eventfd_write(handover->fd, 1);
}

enum handover_news handover_receive(struct handover *handover, struct interval_request *request) {
  eventfd_t ignored;
  eventfd_read(handover->fd, &ignored);
  enum handover_news news = HANDOVER_NO_NEWS;
  pthread_mutex_lock(&handover->mutex);
  if (handover->stopping) {
    news = HANDOVER_STOP;
  } else if (handover->state == HANDOVER_ASKED) {
    news = HANDOVER_END_INTERVAL;
    handover->state = HANDOVER_UNDER_WAY;
    cgroup_list_deinit(&request->cgroups);
    *request = handover->request;
    handover->request.cgroups = (struct cgroup_list){0};
  }
  pthread_mutex_unlock(&handover->mutex);
  return news;
}

void handover_reply(struct handover *handover, const struct interval_reply *reply) {
  pthread_mutex_lock(&handover->mutex);
  struct recording *unclaimed = handover->reply.recording; /* of a reply that came too late */
  handover->reply = *reply;
  if (unclaimed) {
    if (reply->recording)
      recording_merge(unclaimed, reply->recording);
    recording_destroy(reply->recording);
    handover->reply.recording = unclaimed;
  }
  if (handover->state == HANDOVER_UNDER_WAY)
    handover->state = HANDOVER_DONE;
  pthread_mutex_unlock(&handover->mutex);
  pthread_cond_signal(&handover->replied);
}
