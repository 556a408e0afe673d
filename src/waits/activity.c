#include "waits/activity.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#define IDLE_WAKES_PER_SECOND 2
/* A thread that computes at length is seldom woken. This makes 1% of a CPU the other limit. */
#define RUN_NS_PER_WAKE (5.0 * NS_PER_MS)
/* Long enough that the few wakes of a thread's start do not make it busy. */
#define RATE_MEMORY_SECONDS 2.0
#define IDLE_FORGOTTEN_NS (10 * NS_PER_S)

void activity_deinit(struct activity *activity) {
  free(activity->threads);
  *activity = (struct activity){0};
}

static int compare_tids(const void *left, const void *right) {
  const struct thread_activity *a = left, *b = right;
  return (a->tid > b->tid) - (a->tid < b->tid);
}

static void average_in(struct thread_activity *thread, double wakes, uint64_t elapsed_ns) {
  double seconds = (double)LARGER(elapsed_ns, 1) / NS_PER_S;
  double kept = exp(-seconds / RATE_MEMORY_SECONDS);
  thread->wake_rate = kept * thread->wake_rate + (1 - kept) * wakes / seconds;
}

/* What `before` knew of a thread. One that it lacks has started since, unless it has seen nothing
 * of a process that is older. Totals that fell are those of a new thread with an old id. */
static struct thread_activity recall(const struct activity *before, pid_t tid,
                                     const struct schedstat *totals, bool born_since) {
  struct thread_activity fresh = {.tid = tid};
  if (!before->count) {
    if (!born_since)
      fresh.totals = *totals;
    return fresh;
  }
  const struct thread_activity *known =
      bsearch(&fresh, before->threads, before->count, sizeof fresh, compare_tids);
  if (!known || known->totals.slices > totals->slices || known->totals.run_ns > totals->run_ns ||
      known->totals.queued_ns > totals->queued_ns)
    return fresh;
  return *known;
}

static int add_thread(struct activity *after, struct thread_activity thread,
                      const struct schedstat *totals, const struct activity_update *update) {
  if (array_reserve(&after->threads, &after->capacity, after->count + 1, sizeof thread) < 0)
    return -ENOMEM;
  uint64_t slices = totals->slices - thread.totals.slices;
  uint64_t run_ns = totals->run_ns - thread.totals.run_ns;
  after->slices += slices;
  after->queued_ns += totals->queued_ns - thread.totals.queued_ns;
  average_in(&thread, fmax((double)slices, (double)run_ns / RUN_NS_PER_WAKE), update->elapsed_ns);
  if (slices || run_ns) {
    thread.ran_ns = update->now_ns;
    thread.hold = HOLD_UNKNOWN;
  }
  thread.totals = *totals;
  after->threads[after->count++] = thread;
  return 0;
}

static int read_thread(DIR *tasks, pid_t tid, struct schedstat *ret) {
  char path[32];
  snprintf(path, sizeof path, "%d/schedstat", tid);
  CLEANUP_CLOSE int fd = openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return errno == ENOENT ? -ESRCH : negative_errno();
  return schedstat_read(fd, ret);
}

static int read_threads(const struct activity *before, pid_t pid,
                        const struct activity_update *update, struct activity *after) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/task", pid);
  DIR *tasks = opendir(path);
  if (!tasks)
    return negative_errno();
  int error = 0;
  for (struct dirent *entry; error == 0 && (entry = readdir(tasks));) {
    pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (tid <= 0)
      continue;
    if (after->count >= update->max_threads) {
      drops_add(DROP_UNWATCHED_THREADS, 1);
      continue;
    }
    struct schedstat totals = {0};
    error = read_thread(tasks, tid, &totals);
    if (error == 0)
      error = add_thread(after, recall(before, tid, &totals, update->born_since), &totals, update);
    else if (error == -ESRCH)
      error = 0;
  }
  closedir(tasks);
  return error;
}

/* 0 when it is not to be had. */
static uint64_t process_cpu_ns(pid_t pid) {
  clockid_t clock;
  return clock_getcpuclockid(pid, &clock) ? 0 : clock_read_ns(clock);
}

int activity_update(struct activity *activity, pid_t pid, const struct activity_update *update) {
  activity->ran = false;
  activity->queued_ns = activity->slices = 0;
  struct activity after = {.cpu_ns = process_cpu_ns(pid), .ran = true};
  /* Most processes have not run at all, which saves reading a file for each of their threads. */
  if (after.cpu_ns && after.cpu_ns == activity->cpu_ns) {
    for (size_t i = 0; i < activity->count; i++)
      average_in(&activity->threads[i], 0, update->elapsed_ns);
    return 0;
  }
  int error = read_threads(activity, pid, update, &after);
  if (error < 0) {
    activity_deinit(&after);
    return error;
  }
  if (after.count)
    qsort(after.threads, after.count, sizeof *after.threads, compare_tids);
  activity_deinit(activity);
  *activity = after;
  return 0;
}

bool thread_is_idle(const struct thread_activity *thread) {
  return thread->wake_rate < IDLE_WAKES_PER_SECOND;
}

bool thread_shares_a_place(const struct thread_activity *thread, uint64_t now_ns) {
  return thread_is_idle(thread) && thread->hold != HOLD_HELD_UP && thread->ran_ns &&
         now_ns - thread->ran_ns < IDLE_FORGOTTEN_NS;
}
