/* Writes pprof's gzipped profile.proto. Protocol buffers allow fields in any order, so each string,
 * function and location is written when it is first needed. Names are escaped, which leaves them
 * valid UTF-8. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>
#define ZLIB_CONST
#include <zlib.h>

#define PPROF_VARINT_MAX 10

/* Large enough for the largest, a sample of the deepest stack. It is empty when `size` is 0. */
struct pprof_message {
  size_t size;
  uint8_t bytes[(PROFILE_DEPTH_MAX + 32) * PPROF_VARINT_MAX];
};

struct pprof_encoder {
  FILE *out;
  size_t text_max;
  z_stream gzip; /* `total_in` is the size so far, unpacked */
  struct intern strings, mappings, functions;
  uint64_t location_count;
  int error; /* -ENOMEM, once anything has been left out */
};

/* Names are cut at `text_max` bytes, which is at most SNAPSHOT_TEXT_MAX. */
int pprof_begin(struct pprof_encoder *pprof, FILE *out, size_t text_max);
/* Releases the encoder. Leaves the state of `out` for the caller to check. */
int pprof_end(struct pprof_encoder *pprof);

/* Once for each value of a sample. */
void pprof_write_sample_type(struct pprof_encoder *pprof, const char *name, const char *unit);
void pprof_write_period(struct pprof_encoder *pprof, const char *name, const char *unit,
                        uint64_t period);
void pprof_write_span(struct pprof_encoder *pprof, uint64_t start_ns, uint64_t end_ns);

uint64_t pprof_mapping_id(struct pprof_encoder *pprof, const char *file, const char *build_id);
/* The innermost function comes first. A `number` of 0 is an unknown line. */
void pprof_add_line(struct pprof_encoder *pprof, struct pprof_message *location,
                    const char *function, const char *file, uint64_t number);
/* `location` has its lines. Returns its id, which is never 0. */
uint64_t pprof_write_location(struct pprof_encoder *pprof, struct pprof_message *location,
                              uint64_t mapping, uint64_t address);

/* `ids` are of locations, leaf first, and at most PROFILE_DEPTH_MAX + 2. */
void pprof_begin_sample(struct pprof_message *sample, const uint64_t *ids, size_t count);
void pprof_add_value(struct pprof_message *sample, uint64_t value);
/* An empty text adds nothing. */
void pprof_add_label(struct pprof_encoder *pprof, struct pprof_message *sample, const char *key,
                     const char *text);
void pprof_write_sample(struct pprof_encoder *pprof, const struct pprof_message *sample);
