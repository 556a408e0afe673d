#include "waits/census.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/drops.h"
#include "kernel/cgroups.h"
#include "waits/look.h"

#include <math.h>

/* The first census takes a process up to this age as having done everything just now. */
#define FIRST_SPAN_SECONDS 10
/* Steps of this size spread any run of choices evenly, so every service gets its share of even a
 * few looks. */
#define GOLDEN_RATIO_PART 0.6180339887498949

void census_deinit(struct census *census) {
  members_deinit(&census->members);
  free(census->candidates);
  *census = (struct census){0};
}

size_t census_bytes(const struct census *census) {
  return census->members.by_pid.count * sizeof(struct member) +
         census->thread_count * sizeof(struct thread_activity) +
         census->candidate_capacity * sizeof(struct candidate);
}

static void follow_cgroup(struct member *member) {
  char *path;
  if (cgroup_of_process(member->pid, &path) < 0)
    return;
  if (!member->cgroup_id || strcmp(path, member->cgroup) != 0) {
    member->cgroup_id = 0;
    int fd = cgroup_open(path, &member->cgroup_id);
    cleanup_close(&fd);
  }
  free(member->cgroup);
  member->cgroup = path;
}

/* An answer stands until the thread runs again, so a pool that stays asleep is asked once. */
static void find_held_up_threads(struct member *member, uint64_t now_ns) {
  for (size_t i = 0; i < member->activity.count; i++) {
    struct thread_activity *thread = &member->activity.threads[i];
    if (thread->hold != HOLD_UNKNOWN || !thread_is_idle(thread))
      continue;
    struct look look;
    if (look_briefly((struct thread_id){member->pid, thread->tid}, !member->refusal, &look) < 0)
      continue;
    thread->hold = look_is_held_up(&look) ? HOLD_HELD_UP : HOLD_FREE;
    if (look.refusal && !member->refusal)
      member_note_refusal(member, look.refusal, now_ns);
  }
}

static void add_candidate(struct census *census, struct candidate candidate, double weight) {
  if (array_reserve(&census->candidates, &census->candidate_capacity, census->candidate_count + 1,
                    sizeof candidate) < 0) {
    drops_add(DROP_UNWATCHED_THREADS, 1);
    return;
  }
  census->chances += weight / candidate.scale;
  candidate.chances_so_far = census->chances;
  census->candidates[census->candidate_count++] = candidate;
}

static void add_candidates(struct census *census, struct member *member) {
  const struct activity *activity = &member->activity;
  double sharers = 0, in_full = 0;
  for (size_t i = 0; i < activity->count; i++) {
    const struct thread_activity *thread = &activity->threads[i];
    if (thread_shares_a_place(thread, census->taken_ns))
      sharers++;
    else if (!thread_is_idle(thread) || thread->hold == HOLD_HELD_UP)
      in_full++;
  }
  double scale = sqrt(in_full + fmin(sharers, 1));
  for (size_t i = 0; i < activity->count; i++) {
    const struct thread_activity *thread = &activity->threads[i];
    struct candidate candidate = {
        .member = member, .tid = thread->tid, .scale = scale, .discount = 1};
    if (!thread_is_idle(thread)) {
      add_candidate(census, candidate, 1);
    } else if (thread->hold == HOLD_HELD_UP) {
      candidate.discount = 1 / (sharers + 1);
      add_candidate(census, candidate, 1);
    } else if (thread_shares_a_place(thread, census->taken_ns)) {
      add_candidate(census, candidate, 1 / sharers);
    }
  }
}

static void count_member(struct census *census, struct member *member,
                         const struct census_options *options, struct activity_update update) {
  update.max_threads = options->max_threads - SMALLER(census->thread_count, options->max_threads);
  int error = activity_update(&member->activity, member->pid, &update);
  if (error == -ENOENT || error == -ESRCH)
    return;
  if (error < 0)
    drops_add(DROP_UNWATCHED_THREADS, LARGER(member->activity.count, 1));
  census->thread_count += member->activity.count;
  if (member->activity.ran)
    follow_cgroup(member);
  if (!options->with_looks)
    return;
  member_check_access(member, update.now_ns);
  find_held_up_threads(member, update.now_ns);
  add_candidates(census, member);
}

int census_take(struct census *census, const struct census_options *options) {
  census->candidate_count = 0;
  census->chances = 0;
  uint64_t ticks = ticks_since_boot(), previous_ticks = census->began_ticks;
  int error = members_update(&census->members, &options->target);
  if (error < 0)
    return error;
  uint64_t now_ns = clock_monotonic_ns();
  struct activity_update update = {.now_ns = now_ns, .elapsed_ns = now_ns - census->taken_ns};
  if (census->taken_ns) {
    census->elapsed_ns = update.elapsed_ns;
  } else {
    update.elapsed_ns = FIRST_SPAN_SECONDS * NS_PER_S;
    previous_ticks = ticks - SMALLER(ticks, FIRST_SPAN_SECONDS * (uint64_t)sysconf(_SC_CLK_TCK));
  }
  census->taken_ns = now_ns;
  census->thread_count = 0;
  size_t position = 0;
  for (struct member *member; (member = members_next(&census->members, &position));) {
    update.born_since = member->start_ticks >= previous_ticks;
    count_member(census, member, options, update);
  }
  census->began_ticks = ticks;
  census->ended_ticks = ticks_since_boot();
  return 0;
}

const struct candidate *census_choose(struct census *census) {
  if (!census->candidate_count)
    return NULL;
  census->phase = fmod(census->phase + GOLDEN_RATIO_PART, 1);
  size_t low = 0, high = census->candidate_count - 1;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (census->candidates[middle].chances_so_far > census->phase * census->chances)
      high = middle;
    else
      low = middle + 1;
  }
  return &census->candidates[low];
}

double census_weigh(const struct census *census, const struct candidate *candidate, bool held_up) {
  return census->chances * candidate->scale * (held_up ? 1 : candidate->discount);
}
