/* The source lines of a profile's frames, from the line tables of files on this machine whose
 * build-id is the one that was recorded. */
#pragma once

#include "stacks/profile.h"

struct source_line {
  uint32_t file; /* in `files` */
  uint32_t line; /* 0 when unknown */
};

struct source_lines {
  struct source_line *by_frame;
  struct intern files;
};

/* Looks up the frames whose place in `wanted` is true, with one file open at a time. Release it
 * even after a failure. */
int source_lines_init(struct source_lines *lines, const struct profile *profile,
                      const bool *wanted);
void source_lines_deinit(struct source_lines *lines);
const char *source_lines_file(const struct source_lines *lines, struct source_line line);
