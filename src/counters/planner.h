/* The steps that a plan is built from. Each returns an index or a negative errno. */
#pragma once

#include "counters/plan.h"

struct planner {
  struct plan *plan;
  const struct plan_request *request;
  struct diagnosis why; /* of the last failure */
};

/* How far a plan had grown, to take back an addition that failed halfway. */
struct plan_mark {
  size_t groups, nodes;
};

struct plan_mark planner_mark(const struct planner *planner);
/* Takes back what came after `mark` and reports the setting. Passes -ENOMEM on, else returns 0. */
int planner_leave_out(struct planner *planner, struct plan_mark mark, int error,
                      const char *setting, const char *value);

/* NULL for a PMU that the plan has nothing of. */
const struct pmu_events *planner_events(const struct planner *planner, int pmu);
/* -ENOENT, which leaves `why` alone, when that PMU has no such event. */
int planner_find_event(struct planner *planner, int pmu, const char *name, struct event_code *ret);
/* Sets `why` for a name that no PMU has, and returns -ENOENT. */
int planner_explain_missing(struct planner *planner, const char *name);
int planner_add_group(struct planner *planner, int pmu, const char *name, bool is_users);
int planner_add_node(struct planner *planner, const char *name, struct plan_node node);
/* NO_NODE when the group does not count that. */
int planner_find_counter(const struct planner *planner, int group, const struct event_code *code);
/* The group's counter for `code`, which is added if need be. */
int planner_count(struct planner *planner, int group, const char *name,
                  const struct event_code *code);

/* The two halves of a plan, in plan_model.c and plan_user.c. They fail only for want of memory. */
int planner_add_model(struct planner *planner, int pmu);
int planner_add_users(struct planner *planner);
