/* What --cgroup, --process and --thread keep: the stacks that match a glob of each kind given. */
#pragma once

#include "base/array.h"
#include "base/problem.h"
#include "output/series/ranking.h"

/* All zero keeps everything. */
struct selection {
  struct string_list globs[LABEL_KINDS];
};

void selection_deinit(struct selection *selection);
bool selection_narrows(const struct selection *selection);
/* "cgroup", "process" or "thread". */
const char *label_kind_name(enum label_kind kind);

/* May read files, so it is not for every stack. */
bool selection_keeps(const struct selection *selection, const struct profile *profile,
                     const struct stack_labels *labels);
/* The same, as a ranking_filter's `matches` for the stacks that the profile has now. NULL for want
 * of memory; the caller frees it. */
struct label_matches *selection_match(const struct selection *selection,
                                      const struct profile *profile);

/* -ENOENT for a glob that matches nothing, and the problem lists what there is. */
int selection_check(const struct selection *selection, const struct profile *profile,
                    struct problem *problem);
/* A baseline may lack a new service, but not that kind of label altogether. */
int selection_check_baseline(const struct selection *selection, const struct profile *profile,
                             struct problem *problem);
