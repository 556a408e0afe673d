/* The source lines and inlined calls of profiles' frames, from debug files whose build-id is the
 * one that was recorded. One of these serves a whole command, and remembers every answer. */
#pragma once

#include "profile/profile.h"

struct source_lines;

struct source_frame {
  const char *function, *file; /* NULL when unknown */
  uint32_t line;               /* 0 when unknown; of the call, in a function that has one inlined */
};

/* What a frame stands for, innermost first. The last is the frame's own function, with a name
 * only if the debug file knows one. The list lasts until the next look-up, and its strings as long
 * as the source_lines; equal strings are the same string. */
struct source_chain {
  const struct source_frame *frames;
  size_t count; /* 0 when nothing is known */
};

int source_lines_create(struct source_lines **ret);
void source_lines_destroy(struct source_lines *lines);

/* Looks up the frames from `first` on whose place in `wanted` is true, or all if that is NULL.
 * Here and below, `lines` may be NULL, and then knows nothing. */
int source_lines_look_up(struct source_lines *lines, const struct profile *profile, uint32_t first,
                         const bool *wanted);
/* False when the frame's file is sure to have no lines. */
bool source_lines_may_have(struct source_lines *lines, const struct profile *profile,
                           struct profile_frame frame);
/* For a frame as it was recorded. Empty unless it was looked up, and for Go, whose inlined calls
 * are recorded as frames. */
struct source_chain source_lines_chain(const struct source_lines *lines,
                                       const struct profile *profile, uint32_t frame);
/* The line within the frame's own function, which may be one that inlining.h has added. */
struct source_frame source_lines_place(const struct source_lines *lines,
                                       const struct profile *profile, uint32_t frame);
/* Why a frame that was looked up has no line; NULL for code that never has any. */
const char *source_lines_why_not(const struct source_lines *lines, const struct profile *profile,
                                 uint32_t frame);
/* A path with two builds of which only one has debug information, or NULL. This one needs
 * `lines`. */
const char *source_lines_uneven_path(const struct source_lines *lines);
