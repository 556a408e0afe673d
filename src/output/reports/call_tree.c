#include "output/reports/call_tree.h"

#include <errno.h>
#include <string.h>

#define NO_NAME UINT32_MAX

struct edge {
  uint32_t parent, name;
};

/* One side on its way into the tree. */
struct tree_input {
  const struct profile *profile;
  int side;
  uint32_t *names; /* by the profile's text; NO_NAME until it is needed */
};

const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t id) {
  return intern_value(&tree->nodes, id);
}

uint64_t call_tree_own_weight(const struct call_tree *tree, uint32_t id, int side) {
  const struct call_node *node = call_tree_node(tree, id);
  uint64_t weight = node->weight[side];
  for (id = node->first_child; id; id = node->next_sibling) {
    node = call_tree_node(tree, id);
    weight -= node->weight[side];
  }
  return weight;
}

static uint32_t name_of(struct call_tree *tree, const char *text) {
  uint32_t id;
  return intern_add(&tree->names, text, strlen(text), &id) < 0 ? NO_NAME : id;
}

static uint32_t function_name(struct call_tree *tree, struct tree_input *input, uint32_t text) {
  if (input->names[text] == NO_NAME)
    input->names[text] = name_of(tree, profile_text(input->profile, text));
  return input->names[text];
}

static void count_at(struct call_tree *tree, uint32_t id, int side, uint64_t weight) {
  struct call_node *node = intern_value(&tree->nodes, id);
  node->weight[side] += weight;
}

/* Moves `*at` to its child of this name and counts there. */
static bool descend(struct call_tree *tree, uint32_t *at, uint32_t name, int side,
                    uint64_t weight) {
  struct edge edge = {*at, name};
  if (name == NO_NAME || intern_add(&tree->nodes, &edge, sizeof edge, at) < 0)
    return false;
  ((struct call_node *)intern_value(&tree->nodes, *at))->name = name;
  count_at(tree, *at, side, weight);
  return true;
}

static bool add_stack(struct call_tree *tree, struct tree_input *input,
                      const struct profile_stack *stack) {
  const struct profile *profile = input->profile;
  uint32_t at = CALL_TREE_ROOT;
  uint32_t process = name_of(tree, process_name(profile, stack->labels.process));
  bool added = descend(tree, &at, process, input->side, stack->weight);
  if (added && stack->labels.cut)
    added = descend(tree, &at, name_of(tree, RANKING_CUT_FRAME), input->side, stack->weight);
  for (size_t level = stack->depth; added && level--;) {
    uint32_t function = profile_frame_at(profile, stack->frames[level]).function;
    added = descend(tree, &at, function_name(tree, input, function), input->side, stack->weight);
  }
  return added;
}

static int add_side(struct call_tree *tree, const struct report *report, enum report_side side,
                    uint32_t event) {
  const struct profile *profile = &report_recording(report, side)->profile;
  struct ranking_filter filter = report_filter(report, side, event);
  CLEANUP_FREE uint32_t *names = malloc(profile->texts.count * sizeof *names);
  if (!names)
    return -ENOMEM;
  memset(names, 0xff, profile->texts.count * sizeof *names);
  struct tree_input input = {profile, side, names};
  struct amount held = {0};
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (!labels_match(profile, &stack.labels, &filter))
      continue;
    if (!add_stack(tree, &input, &stack))
      return -ENOMEM;
    amount_add(&held, (struct amount){stack.samples, stack.weight});
  }
  struct amount whole = ranking_whole(profile, &filter, held);
  uint64_t rest = whole.weight - held.weight;
  count_at(tree, CALL_TREE_ROOT, side, whole.weight);
  uint32_t at = CALL_TREE_ROOT;
  return !rest || descend(tree, &at, name_of(tree, OTHER_FRAME), side, rest) ? 0 : -ENOMEM;
}

static const struct edge *edge_to(const struct call_tree *tree, uint32_t id) {
  return intern_key(&tree->nodes, id, NULL);
}

static int compare_edges(const void *left, const void *right, void *context) {
  const struct call_tree *tree = context;
  const struct edge *a = edge_to(tree, *(const uint32_t *)left);
  const struct edge *b = edge_to(tree, *(const uint32_t *)right);
  if (a->parent != b->parent)
    return a->parent < b->parent ? -1 : 1;
  return strcmp(intern_key(&tree->names, a->name, NULL), intern_key(&tree->names, b->name, NULL));
}

static int link_children(struct call_tree *tree) {
  size_t count = tree->nodes.count - 1;
  CLEANUP_FREE uint32_t *ids = calloc(count + 1, sizeof *ids);
  if (!ids)
    return -ENOMEM;
  for (uint32_t i = 0; i < count; i++)
    ids[i] = i + 1;
  qsort_r(ids, count, sizeof *ids, compare_edges, tree);
  while (count--) {
    struct call_node *child = intern_value(&tree->nodes, ids[count]);
    struct call_node *parent = intern_value(&tree->nodes, edge_to(tree, ids[count])->parent);
    child->next_sibling = parent->first_child;
    parent->first_child = ids[count];
  }
  return 0;
}

int call_tree_init(struct call_tree *tree, const struct report *report, uint32_t event) {
  intern_init(&tree->names, 0, SIZE_MAX);
  /* The profiles' own caps bound it: there is at most a node for each frame of a stack. */
  intern_init(&tree->nodes, sizeof(struct call_node), SIZE_MAX);
  uint32_t root = NO_NAME;
  if (!descend(tree, &root, name_of(tree, "all"), SIDE_NOW, 0))
    return -ENOMEM;
  int error = add_side(tree, report, SIDE_NOW, event);
  int earlier = report_baseline_event(report, event);
  if (!error && earlier >= 0)
    error = add_side(tree, report, SIDE_BASELINE, (uint32_t)earlier);
  return error ? error : link_children(tree);
}

void call_tree_deinit(struct call_tree *tree) {
  intern_deinit(&tree->names);
  intern_deinit(&tree->nodes);
}
