#include "output/reports/call_tree.h"
#include "output/reports/names.h"

#include <inttypes.h>

struct folding {
  FILE *out;
  struct call_tree tree;
  uint64_t period; /* the weight that a count of 1 stands for */
  bool compared;
  uint32_t path[CALL_TREE_DEPTH_MAX];
};

static uint64_t count_of(const struct folding *folding, uint64_t weight) {
  uint64_t period = folding->period;
  uint64_t count = weight / period + (weight % period >= period - period / 2);
  return weight ? LARGER(count, 1) : 0;
}

static void print_line(const struct folding *folding, uint32_t id, size_t depth) {
  uint64_t now = count_of(folding, call_tree_own_weight(&folding->tree, id, SIDE_NOW));
  uint64_t before = count_of(folding, call_tree_own_weight(&folding->tree, id, SIDE_BASELINE));
  if (!now && !before)
    return;
  for (size_t level = 0; level < depth; level++) {
    if (level)
      fputc_unlocked(';', folding->out);
    name_print(folding->out, intern_key(&folding->tree.names, folding->path[level], NULL), ';');
  }
  if (folding->compared)
    fprintf(folding->out, " %" PRIu64, before);
  fprintf(folding->out, " %" PRIu64 "\n", now);
}

static void print_children(struct folding *folding, uint32_t parent, size_t depth) {
  const struct call_node *node = call_tree_node(&folding->tree, parent);
  for (uint32_t id = node->first_child; id && !ferror(folding->out); id = node->next_sibling) {
    node = call_tree_node(&folding->tree, id);
    folding->path[depth] = node->name;
    print_line(folding, id, depth + 1);
    print_children(folding, id, depth + 1);
  }
}

/* The two columns of a comparison share one unit. */
static uint64_t shortest_period(const struct report *report) {
  uint64_t period = report->recording->profile.events[report->event].shortest_period;
  int earlier = report_baseline_event(report, (uint32_t)report->event);
  uint64_t other =
      earlier < 0 ? 0 : report->options.baseline->profile.events[earlier].shortest_period;
  if (other && (!period || other < period))
    period = other;
  return LARGER(period, 1);
}

int folded_write(const struct report *report) {
  if (report->event < 0)
    return 0;
  struct folding folding = {.out = report->out,
                            .period = shortest_period(report),
                            .compared = report->options.baseline != NULL};
  int error = call_tree_init(&folding.tree, report, (uint32_t)report->event);
  if (!error)
    print_children(&folding, CALL_TREE_ROOT, 0);
  call_tree_deinit(&folding.tree);
  return error;
}
