#include "counters/drill_rotation.h"

#define RETRY_INTERVALS 60
/* For a try that is dear: it reopens turns that work, or may cost the defaults an interval. */
#define RARE_RETRY_INTERVALS 1000

#define NONE_SPARE "the default groups, the samplers and other programs leave no counter spare"
#define MULTIPLEXED "the counters are multiplexed, so none is spare"
#define CGROUPS "Cgroup scopes leave no counter spare"
#define NO_DESCRIPTORS "there are too few descriptors for the spare counters"
#define REFUSED "the kernel refuses its events"

void drill_rotation_init(struct drill_rotation *rotation, const struct drill_plan *plan,
                         const struct catalog *catalog) {
  *rotation = (struct drill_rotation){
      .set = {.plan = plan, .turns = &rotation->turns, .catalog = catalog},
      .widest = GROUP_EVENTS_MAX,
  };
}

void drill_rotation_stop(struct drill_rotation *rotation) {
  drill_set_close(&rotation->set);
  rotation->turns = (struct drill_turns){0};
  rotation->is_waiting = false;
}

/* A CPU has one slots counter, so a cgroup's groups always take turns with the target's. */
static const char *find_obstacle(const struct drill_neighbours *neighbours) {
  if (neighbours->has_cgroups)
    return CGROUPS;
  if (neighbours->is_multiplexed)
    return MULTIPLEXED;
  return counter_set_failed_with(neighbours->base, -EMFILE) ? NO_DESCRIPTORS : NULL;
}

size_t drill_rotation_count_spare(const struct drill_neighbours *neighbours) {
  if (find_obstacle(neighbours))
    return 0;
  struct spare_counters spare;
  int error =
      spare_counters_init(&spare, neighbours->base, neighbours->samplers, neighbours->locator);
  size_t count = error < 0 ? 0 : spare_counters_count(&spare);
  spare_counters_deinit(&spare);
  return count;
}

static void narrow(struct drill_rotation *rotation, unsigned retry_in) {
  rotation->widest = rotation->turns.widest - 1;
  rotation->retry_in = retry_in;
}

static int plan_turns(struct drill_rotation *rotation, uint64_t figures,
                      const struct drill_neighbours *neighbours) {
  drill_rotation_stop(rotation);
  struct spare_counters spare;
  int error =
      spare_counters_init(&spare, neighbours->base, neighbours->samplers, neighbours->locator);
  size_t count = error < 0 ? 0 : spare_counters_count(&spare);
  rotation->spare = SMALLER(count, rotation->widest);
  if (error == 0)
    drill_plan_divide(rotation->set.plan, figures, &spare, rotation->spare, &rotation->turns);
  spare_counters_deinit(&spare);
  if (error < 0 && error != -EINVAL)
    return error;
  return rotation->turns.count > 0 ? 0 : -ENOSPC;
}

static int start(struct drill_rotation *rotation, uint64_t figures,
                 const struct drill_neighbours *neighbours) {
  rotation->set.pinned = neighbours->base->turns.count > 0;
  for (;;) {
    int error = plan_turns(rotation, figures, neighbours);
    if (error == 0)
      error = drill_set_follow(&rotation->set, neighbours->base, neighbours->cpus);
    if (error != -GROUP_NO_ROOM)
      return error;
    narrow(rotation, rotation->turns.widest > 1 ? RARE_RETRY_INTERVALS : RETRY_INTERVALS);
    rotation->was_refused = true;
  }
}

static void wait_after(struct drill_rotation *rotation, int error) {
  drill_rotation_stop(rotation);
  rotation->is_waiting = true;
  rotation->spare = 0;
  if (rotation->retry_in == 0)
    rotation->retry_in = RETRY_INTERVALS;
  if (error == -ENOSPC)
    rotation->obstacle = NONE_SPARE;
  else
    rotation->obstacle = error == -EMFILE ? NO_DESCRIPTORS : REFUSED;
}

static void forget_narrowing(struct drill_rotation *rotation) {
  drill_rotation_stop(rotation);
  rotation->widest = GROUP_EVENTS_MAX;
  rotation->retry_in = 0;
}

/* Multiplexing that goes on without our turns was not their doing. */
static void give_way(struct drill_rotation *rotation, const char *obstacle, bool is_multiplexed) {
  if (is_multiplexed && drill_set_is_open(&rotation->set)) {
    narrow(rotation, RARE_RETRY_INTERVALS);
    drill_rotation_stop(rotation);
  } else {
    forget_narrowing(rotation);
  }
  rotation->spare = 0;
  rotation->obstacle = obstacle;
}

void drill_rotation_follow(struct drill_rotation *rotation, uint64_t figures,
                           const struct drill_neighbours *neighbours) {
  bool was_refused = rotation->was_refused;
  rotation->was_refused = false;
  if (was_refused && neighbours->is_multiplexed)
    return;
  const char *obstacle = find_obstacle(neighbours);
  if (obstacle) {
    give_way(rotation, obstacle, neighbours->is_multiplexed);
    return;
  }
  if (rotation->retry_in > 0 && --rotation->retry_in == 0)
    forget_narrowing(rotation);
  if (rotation->is_waiting)
    return;
  if (drill_set_is_open(&rotation->set) &&
      drill_set_follow(&rotation->set, neighbours->base, neighbours->cpus) == 0)
    return;
  rotation->obstacle = NULL;
  int error = start(rotation, figures, neighbours);
  if (error < 0)
    wait_after(rotation, error);
}
