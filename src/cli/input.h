/* Reads whatever a PATH operand names: a snapshot, a directory of them, a perf.data file, or "-"
 * for standard input. Shows progress on a terminal. */
#pragma once

#include "base/problem.h"
#include "output/reports/timeline.h"
#include "perfdata/perfdata.h"
#include "profile/reduced.h"
#include "recording/recording.h"

/* The command may use far more memory than the plugin. */
#define INPUT_RECORDING_MAX_BYTES (1024 * MIB)
/* ProfileDir's default under the BaseDir of collectd's packages. */
#define USUAL_PROFILE_DIR "/var/lib/collectd/cpustall"

struct input {
  const char *path;
  uint64_t since_ns, until_ns;       /* wall clock; 0 leaves that end open */
  enum profile_detail detail;        /* the least that is needed */
  struct profile_expander *expander; /* optional; for the time of the reading */
  struct timeline *timeline;         /* optional; only a directory has more than one part */
  struct known_build known_build;    /* optional; for a perf.data file */
};

/* Sets one end of the range from the value of `option`, and checks it against the other. */
int input_set_time(struct input *input, uint64_t *end, const char *option, const char *value,
                   struct problem *problem);
/* The path, or "standard input". */
const char *input_name(const struct input *input);
/* The problem names the input. */
int input_read(const struct input *input, struct recording **ret, struct problem *problem);
