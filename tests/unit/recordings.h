/* Made-up recordings and scratch directories for the tests of snapshots. */
#pragma once

#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "recording/recording.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#define RECORDING_BYTES (64 * MIB)
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
/* On the hour. */
#define EPOCH_NS (UINT64_C(1800000000) * NS_PER_S)
#define SAMPLE_WEIGHT 1000

static inline uint32_t must_add_text(struct profile *profile, const char *text) {
  uint32_t id;
  assert_int_equal(profile_add_text(profile, text, &id), 0);
  return id;
}

/* Holds `samples` samples, each in a stack that no other start time has. */
static inline struct recording *distinct_recording(uint64_t start_ns, uint64_t span_ns,
                                                   unsigned samples) {
  struct recording *recording;
  assert_int_equal(recording_create(RECORDING_BYTES, &recording), 0);
  struct profile *profile = &recording->profile;
  strcpy(recording->host, "test");
  recording->start_ns = start_ns;
  recording->end_ns = start_ns + span_ns;
  recording->samples = samples;
  uint32_t frame_id;
  struct profile_stack stack = {
      .frames = &frame_id, .depth = 1, .samples = 1, .weight = SAMPLE_WEIGHT};
  assert_int_equal(profile_add_event(profile, "cpu", PROFILE_NANOSECONDS, &stack.labels.event), 0);
  for (uint64_t seed = start_ns; samples--;) {
    struct profile_frame frame = {unit_random(&seed), .function = must_add_text(profile, "work")};
    assert_int_equal(profile_add_frame(profile, &frame, &frame_id), 0);
    profile_add_stack(profile, &stack);
  }
  return recording;
}

static inline int scratch_create(void **state) {
  *state = mkdtemp(strdup("scratch-XXXXXX"));
  return *state ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static inline int scratch_destroy(void **state) {
  nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  free(*state);
  return 0;
}

/* `*state` is the path of an empty directory. */
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_create, scratch_destroy)
