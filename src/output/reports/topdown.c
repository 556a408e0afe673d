#include "output/reports/topdown.h"

#include "base/log.h"
#include "base/util.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static double percent_of(const struct recording *recording, const struct tree_node *node) {
  double percent;
  bool known = recording && recording_counter(recording, node->family, node->name, &percent);
  return known && isfinite(percent) ? percent : NAN;
}

/* A share of slots is weighted by slots, and one of cycles by cycles. */
static double measured_percent_of(const struct recording *recording, const struct tree_node *node) {
  double whole;
  if (!recording_counter(recording, COUNTER_EVENT, node->level == 3 ? "unhalted_cycles" : "slots",
                         &whole) ||
      !(whole > 0))
    return NAN;
  return fmin(100 * recording_counter_weight(recording, node->family, node->name) / whole, 100);
}

static PRINTF_LIKE(2, 3) void say(struct topdown *topdown, const char *format, ...) {
  size_t used = strlen(topdown->reading);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(topdown->reading + used, sizeof topdown->reading - used, format, arguments);
  va_end(arguments);
}

static void compose_reading(struct topdown *topdown, const struct tree *tree,
                            const double percents[TREE_NODES_MAX]) {
  const struct tree_node *path[TREE_LEVELS], *last = NULL;
  tree_flagged_path(tree, percents, path);
  for (int i = 0; i < TREE_LEVELS && path[i]; i++) {
    last = path[i];
    say(topdown, "%s %s (%.0f%%)", i ? " >" : "Mainly", last->title, percents[last->index]);
  }
  if (!last) {
    say(topdown, "No category of level 1 is over Intel's threshold.");
    return;
  }
  topdown->advice = last->advice;
  say(topdown, ": %s", last->meaning);
  const char *joint = "; also ";
  for (const struct topdown_row *row = topdown->rows; row < topdown->rows + topdown->count; row++) {
    if (row->level != 1 || !row->flagged || row->node == path[0])
      continue;
    say(topdown, "%s%s (%.0f%%)", joint, row->node->title, row->percent);
    joint = " and ";
  }
  say(topdown, ".");
}

void topdown_judge(const struct recording *recording, const struct recording *baseline,
                   struct topdown *ret) {
  *ret = (struct topdown){.advice = ""};
  const struct tree *tree = tree_get();
  if (!tree) {
    log_message(LOG_LEVEL_ERROR, "top-down is left out of the report: out of memory");
    return;
  }
  bool flagged[TREE_NODES_MAX] = {0}, has_level_1 = false;
  double percents[TREE_NODES_MAX] = {0};
  tree_for_each (node, tree)
    percents[node->index] = percent_of(recording, node);
  tree_flag(tree, percents, flagged);
  tree_for_each (node, tree) {
    double percent = percents[node->index];
    if (isnan(percent))
      continue;
    if (node->level == 1)
      has_level_1 = true;
    ret->rows[ret->count++] = (struct topdown_row){
        .node = node,
        .name = node->name,
        .level = node->level,
        .percent = percent,
        .baseline_percent = percent_of(baseline, node),
        .measured_percent = measured_percent_of(recording, node),
        .threshold = node->threshold,
        .flagged = flagged[node->index],
    };
  }
  if (has_level_1)
    compose_reading(ret, tree, percents);
}

double recording_ipc(const struct recording *recording) {
  double instructions, cycles;
  bool known = recording_counter(recording, COUNTER_EVENT, "instructions", &instructions) &&
               recording_counter(recording, COUNTER_EVENT, "unhalted_cycles", &cycles);
  return known && cycles > 0 ? instructions / cycles : NAN;
}
