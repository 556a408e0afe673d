#include "cli/verify_bandwidth.h"

#include "bandwidth/bandwidth.h"
#include "base/clock.h"
#include "cli/sweep.h"

#include <math.h>

#define QUIET_NS (100 * NS_PER_MS)
/* The cache may keep a quarter of the buffer. Half the channels, or each twice, must fail. */
#define RATIO_MIN 0.6
#define RATIO_MAX 1.5

struct meter {
  struct bandwidth *bandwidth;
  const struct cpu_list *cpus;
  uint64_t read_at_ns;
};

struct traffic {
  double bytes[DIRECTION_COUNT]; /* NAN when unknown */
  double ns;
};

/* Since the last call. */
static struct traffic meter_read(struct meter *meter) {
  uint64_t now_ns = clock_monotonic_ns();
  struct traffic traffic = {.bytes = {NAN, NAN}, .ns = (double)(now_ns - meter->read_at_ns)};
  meter->read_at_ns = now_ns;
  struct bandwidth_results results = bandwidth_read(meter->bandwidth, meter->cpus);
  if (results.count && results.values[0].scope.kind == SCOPE_ALL)
    memcpy(traffic.bytes, results.values[0].bytes, sizeof traffic.bytes);
  return traffic;
}

static const char *check_name(enum direction direction) {
  return direction == DIRECTION_READ ? "bytes_read" : "bytes_written";
}

static void note_absence(const struct meter *meter, enum direction direction,
                         struct verification *into) {
  verification_note_absence(into, WORKLOAD_BANDWIDTH, check_name(direction),
                            bandwidth_diagnosis(meter->bandwidth));
}

static void judge(enum direction direction, double moved, double counted, double others,
                  struct verification *into) {
  if (others > moved) {
    verification_note(into, WORKLOAD_BANDWIDTH, check_name(direction), OUTCOME_SKIPPED,
                      "other work moved %.0f MB beside our %.0f MB; try again on a quieter host",
                      others / 1e6, moved / 1e6);
    return;
  }
  double ratio = (counted - others) / moved;
  bool agrees = ratio >= RATIO_MIN && ratio <= RATIO_MAX;
  verification_note(into, WORKLOAD_BANDWIDTH, check_name(direction),
                    agrees ? OUTCOME_PASSED : OUTCOME_FAILED,
                    "%.0f MB counted, less %.0f MB of other work, is %.2f times the %.0f MB moved; "
                    "expected %.1f to %.1f",
                    counted / 1e6, others / 1e6, ratio, moved / 1e6, RATIO_MIN, RATIO_MAX);
}

/* The controllers count the whole host, so a pause first shows what the rest of it moves. */
static void check_direction(struct meter *meter, const struct sweep *sweep,
                            enum direction direction, struct verification *into) {
  nanosleep(&(struct timespec){.tv_nsec = QUIET_NS}, NULL);
  struct traffic quiet = meter_read(meter);
  double moved = direction == DIRECTION_READ ? sweep_read(sweep) : sweep_write(sweep);
  struct traffic busy = meter_read(meter);
  double others = quiet.bytes[direction] / quiet.ns * busy.ns;
  if (isnan(others + busy.bytes[direction]))
    note_absence(meter, direction, into);
  else
    judge(direction, moved, busy.bytes[direction], others, into);
}

static int check_both(struct meter *meter, struct verification *into) {
  meter_read(meter);
  if (bandwidth_diagnosis(meter->bandwidth)->state != FEATURE_WORKING) {
    note_absence(meter, DIRECTION_READ, into);
    note_absence(meter, DIRECTION_WRITE, into);
    return 0;
  }
  struct sweep sweep;
  int error = sweep_init(&sweep, workload_size_beyond_cache());
  if (error < 0)
    return error;
  meter_read(meter);
  check_direction(meter, &sweep, DIRECTION_READ, into);
  check_direction(meter, &sweep, DIRECTION_WRITE, into);
  sweep_deinit(&sweep);
  return 0;
}

int verify_bandwidth(const struct options *options, struct verification *into,
                     struct problem *problem) {
  if (into->count + DIRECTION_COUNT > CHECKS_MAX)
    return problem_set(problem, -ENOSPC, "there are too many checks");
  struct options host = {.target.kind = TARGET_HOST, .counters.enable = true, .bandwidth = true};
  struct meter meter = {.cpus = &options->cpus};
  struct cpu_id cpu;
  int error = cpu_id_read(&cpu);
  if (error == 0)
    error = bandwidth_create(&host, &cpu, &meter.bandwidth);
  if (error == 0)
    error = check_both(&meter, into);
  bandwidth_destroy(meter.bandwidth);
  return error < 0 ? problem_set(problem, error, "workload bandwidth: %s", strerror(-error)) : 0;
}
