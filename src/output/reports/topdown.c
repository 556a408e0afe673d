#include "output/reports/topdown.h"

#include "base/util.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct category {
  const char *name;
  int level;
  bool stands_alone; /* it is flagged even when its parent is not */
  double threshold;
  const char *title, *meaning;
};

static const struct category categories[TOPDOWN_ROWS_MAX] = {
    {"frontend_bound", 1, true, 15, "frontend bound", "the core waits for instructions"},
    {"fetch_latency", 2, false, 10, "fetch latency", "instructions arrive late"},
    {"icache", 3, false, 5, "icache misses", "the hot code outgrows the instruction cache"},
    {"itlb", 3, false, 5, "iTLB misses", "the hot code spans too many pages"},
    {"branch_resteers", 3, false, 5, "branch resteers", "fetch restarts after branches"},
    {"dsb_switches", 3, false, 5, "DSB switches", "the hot code outgrows the uop cache"},
    {"lcp", 3, false, 5, "length-changing prefixes", "instructions are slow to decode"},
    {"fetch_bandwidth", 2, true, 20, "fetch bandwidth", "too few instructions are decoded a cycle"},
    {"bad_speculation", 1, true, 15, "bad speculation", "work is done and then thrown away"},
    {"branch_mispredicts", 2, false, 10, "branch mispredicts", "branches are hard to predict"},
    {"machine_clears", 2, false, 10, "machine clears", "the pipeline is flushed often"},
    {"backend_bound", 1, true, 20, "backend bound", "the core waits for data or for its units"},
    {"memory_bound", 2, false, 20, "memory bound", "the core waits for loads and stores"},
    {"core_bound", 2, false, 10, "core bound", "execution units or dependencies set the pace"},
    {"retiring", 1, true, 70, "retiring", "few slots are lost, so only less work will help"},
    {"heavy_operations", 2, true, 10, "heavy operations", "many instructions take several uops"},
    {"light_operations", 2, true, 60, "light operations", "fewer or wider instructions will help"},
    {"smt_contention", 1, true, NAN, "SMT contention", "the sibling thread takes the slots"},
};

static double percent_of(const struct recording *recording, const struct category *category) {
  static const enum counter_family families[] = {COUNTER_TOPDOWN, COUNTER_TOPDOWN_L2,
                                                 COUNTER_FRONTEND};
  double percent;
  bool known = recording && recording_counter(recording, families[category->level - 1],
                                              category->name, &percent);
  return known && isfinite(percent) ? percent : NAN;
}

static const struct category *category_of(const struct topdown_row *row) {
  const struct category *category = categories;
  while (category->name != row->name)
    category++;
  return category;
}

static PRINTF_LIKE(2, 3) void say(struct topdown *topdown, const char *format, ...) {
  size_t used = strlen(topdown->reading);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(topdown->reading + used, sizeof topdown->reading - used, format, arguments);
  va_end(arguments);
}

/* The largest flagged row just below `parent`, or of level 1 for NULL. */
static const struct topdown_row *worst_child(const struct topdown *topdown,
                                             const struct topdown_row *parent) {
  int level = parent ? parent->level + 1 : 1;
  const struct topdown_row *worst = NULL, *end = topdown->rows + topdown->count;
  for (const struct topdown_row *row = parent ? parent + 1 : topdown->rows;
       row < end && row->level >= level; row++) {
    /* Retiring is useful work, so any flagged stall comes before it. */
    bool yields = worst && strcmp(row->name, "retiring") == 0;
    if (row->level == level && row->flagged && !yields && (!worst || row->percent > worst->percent))
      worst = row;
  }
  return worst;
}

static void compose_reading(struct topdown *topdown) {
  const struct topdown_row *first = worst_child(topdown, NULL), *last = first;
  if (!first) {
    say(topdown, "No category of level 1 is over Intel's threshold.");
    return;
  }
  say(topdown, "Mainly %s (%.0f%%)", category_of(first)->title, first->percent);
  for (const struct topdown_row *row; (row = worst_child(topdown, last)); last = row)
    say(topdown, " > %s (%.0f%%)", category_of(row)->title, row->percent);
  say(topdown, ": %s", category_of(last)->meaning);
  const char *joint = "; also ";
  for (const struct topdown_row *row = topdown->rows; row < topdown->rows + topdown->count; row++) {
    if (row->level != 1 || !row->flagged || row == first)
      continue;
    say(topdown, "%s%s (%.0f%%)", joint, category_of(row)->title, row->percent);
    joint = " and ";
  }
  say(topdown, ".");
}

void topdown_judge(const struct recording *recording, const struct recording *baseline,
                   struct topdown *ret) {
  *ret = (struct topdown){0};
  bool flagged_down_to[4] = {true}, has_level_1 = false;
  for (size_t i = 0; i < ARRAY_LENGTH(categories); i++) {
    const struct category *category = &categories[i];
    double percent = percent_of(recording, category);
    bool flagged = percent > category->threshold &&
                   (category->stands_alone || flagged_down_to[category->level - 1]);
    /* Intel flags retiring for its heavy operations too, and they come next. */
    if (strcmp(category->name, "retiring") == 0)
      flagged |= percent_of(recording, category + 1) > category[1].threshold;
    flagged_down_to[category->level] = flagged;
    if (isnan(percent))
      continue;
    has_level_1 |= category->level == 1;
    ret->rows[ret->count++] = (struct topdown_row){
        category->name,      category->level, percent, percent_of(baseline, category),
        category->threshold, flagged};
  }
  if (has_level_1)
    compose_reading(ret);
}

double recording_ipc(const struct recording *recording) {
  double instructions, cycles;
  bool known = recording_counter(recording, COUNTER_EVENT, "instructions", &instructions) &&
               recording_counter(recording, COUNTER_EVENT, "unhalted_cycles", &cycles);
  return known && cycles > 0 ? instructions / cycles : NAN;
}
