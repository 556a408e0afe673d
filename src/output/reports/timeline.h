/* CPUs and waiting threads over time, for the whole and for each function's own time.
 *
 * A merged recording no longer knows when a sample was taken, so a timeline watches the parts go
 * in: the snapshots of a directory, or the intervals of a command. It keeps a slice of time for
 * each, and once there are many, one slice for several neighbours. */
#pragma once

#include "output/reports/selection.h"
#include "output/reports/stack_log.h"
#include "recording/recording.h"

#define TIMELINE_COLUMNS_MAX 60

struct timeline;

/* It keeps to the stacks of `selection` and, unless that is NULL, of `task`. Both are borrowed. */
int timeline_create(const struct selection *selection, const char *task, struct timeline **ret);
/* This one and the next three accept NULL. */
void timeline_destroy(struct timeline *timeline);
/* Forgets all parts, to start on another recording. */
void timeline_clear(struct timeline *timeline);
/* What enters `merged` between these two calls belongs to `part`, which had these events open. */
void timeline_begin_part(struct timeline *timeline, struct profile *merged);
void timeline_end_part(struct timeline *timeline, struct profile *merged,
                       const struct recording *part, const struct profile_event *events,
                       size_t event_count);

/* Has it keep whole stacks, of every event, in place of what timeline_plot needs. Call before the
 * first part. */
void timeline_keep_stacks(struct timeline *timeline);
/* NULL if it keeps none, or could not keep all. */
const struct stack_log *timeline_stacks(const struct timeline *timeline);
/* For a recording that is one part, and is made elsewhere: its profile's observer, which takes the
 * place of timeline_begin_part. NULL for a timeline that is NULL or keeps no stacks. */
struct profile_observer *timeline_stack_observer(struct timeline *timeline);

/* For a profile whose functions are not final when its parts go in: the timeline tells its frames
 * apart instead, until timeline_name_frames. These four accept NULL, and the tables are by frame.
 */
void timeline_defer_names(struct timeline *timeline);
void timeline_move_frames(struct timeline *timeline, const uint32_t *new_ids);
void timeline_expand_stacks(struct timeline *timeline, struct profile *profile,
                            struct profile_expander *expander);
void timeline_name_frames(struct timeline *timeline, const uint32_t *functions);

/* A stretch of time with no gap between its parts. */
struct timeline_slice {
  uint64_t start_ns, end_ns;
  uint64_t gap_ns; /* within its parts */
  uint32_t events; /* bit N: event N of the merged profile was measured */
  uint32_t id;     /* as in the stack log; below the number of slices */
};

/* In order of their starts. */
size_t timeline_slice_count(const struct timeline *timeline);
struct timeline_slice timeline_slice_at(const struct timeline *timeline, size_t index);

/* Equal columns of time. */
struct timeline_axis {
  uint64_t start_ns, step_ns;
  size_t columns; /* 0 when there is no timeline to show */
};

/* `timeline` may be NULL. -ENOMEM if it could not keep every part. */
int timeline_find_axis(const struct timeline *timeline, struct timeline_axis *ret);

/* A process and a function are texts of the merged profile. No function stands for the whole. */
struct timeline_series {
  uint32_t event, process, function;
};

/* The mean weight a nanosecond in each column, and NAN where the event was not measured. */
void timeline_plot(const struct timeline *timeline, struct timeline_axis axis,
                   struct timeline_series series, double ret[TIMELINE_COLUMNS_MAX]);
