/* What a capture says about itself: in the header and the features of the file form, or in the
 * records that stand for those in the pipe form. */
#pragma once

#include "perfdata/build_ids.h"
#include "perfdata/events.h"
#include "perfdata/input.h"

struct capture {
  struct capture_events events;
  struct build_ids build_ids;
  bool piped;
  bool threaded;     /* its samples are in other files, unless perf inject has joined them */
  uint64_t data_end; /* of the file form */
  char host[128], release[128], architecture[64]; /* as in uname; empty when not told */
  bool has_wall_clock;
  uint64_t wall_offset_ns; /* added to a record's time, modulo 2^64 */
};

void capture_init(struct capture *capture);
void capture_deinit(struct capture *capture);

/* Reads all that can be known ahead of the records, and leaves the input at the first. */
int capture_read_header(struct capture *capture, struct capture_input *input,
                        struct problem *problem);
/* Learns from a whole record of one of perf's own types, and ignores those that tell nothing. */
int capture_read_record(struct capture *capture, const uint8_t *bytes, struct problem *problem);

bool capture_is_from_this_kernel(const struct capture *capture);
bool capture_is_of_other_architecture(const struct capture *capture);
