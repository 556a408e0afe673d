/* Plays a capture's records, in time order, into the analysis that live records go to. */
#pragma once

#include "perfdata/capture.h"
#include "perfdata/lbr.h"
#include "perfdata/local_ids.h"
#include "perfdata/perf_maps.h"
#include "perfdata/perfdata.h"
#include "perfdata/readings.h"

struct replay {
  const struct perfdata_options *options;
  struct capture *capture;
  bool local, foreign_architecture;
  struct local_ids local_ids;
  /* Made at the first record, when a piped capture has said where it is from. */
  struct stacks *stacks;
  struct analysis *analysis;
  struct perf_maps perf_maps;
  struct readings readings;
  uint64_t lbr_chain[LBR_CHAIN_MAX];
  uint64_t samples, first_ns, last_ns;
  uint64_t ring_lost, summed_lost;
  uint64_t malformed;
  /* What had to be left out. */
  uint64_t unplaced_values, weightless_loads, branch_stacks, foreign_stacks;
};

/* `captured_ns` is a time of the wall clock by which the capture had been made. */
void replay_init(struct replay *replay, const struct perfdata_options *options,
                 struct capture *capture, uint64_t captured_ns);
void replay_deinit(struct replay *replay);

/* `bytes` is a whole record of `event`, 8-byte aligned. */
int replay_add(struct replay *replay, struct capture_event *event, const uint8_t *bytes,
               size_t size, struct problem *problem);
int replay_finish(struct replay *replay, struct recording **ret, struct problem *problem);
void replay_warn_of_omissions(const struct replay *replay);
