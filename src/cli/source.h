/* Reads whatever a PATH operand names: a snapshot, a directory of them, a perf.data file, or "-"
 * for standard input. Shows progress on a terminal. */
#pragma once

#include "base/problem.h"
#include "output/recording.h"

/* The command may use far more memory than the plugin. */
#define SOURCE_RECORDING_MAX_BYTES (1024 * MIB)

struct source {
  const char *path;
  uint64_t since_ns, until_ns; /* wall clock; 0 leaves that end open */
  enum profile_detail detail;  /* the least that is needed; snapshots always come whole */
};

/* Sets one end of the range from the value of `option`, and checks it against the other. */
int source_set_time(struct source *source, uint64_t *end, const char *option, const char *value,
                    struct problem *problem);
/* The path, or "standard input". */
const char *source_name(const struct source *source);
/* The problem names the source. */
int source_read(const struct source *source, struct recording **ret, struct problem *problem);
