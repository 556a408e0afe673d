#include "output/reports/call_tree.h"

#include <errno.h>
#include <string.h>

#define NO_NAME UINT32_MAX

struct edge {
  uint32_t parent, name;
};

/* One side on its way into the tree. */
struct source {
  const struct profile *profile;
  int side;
  uint32_t *names; /* by the profile's text; NO_NAME until it is needed */
};

void call_tree_names_init(struct intern *names) {
  intern_init(names, sizeof(uint32_t), SIZE_MAX);
}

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
  return intern_add(tree->names, text, strlen(text), &id) < 0 ? NO_NAME : id;
}

static uint32_t function_name(struct call_tree *tree, struct source *source, uint32_t text) {
  if (source->names[text] == NO_NAME)
    source->names[text] = name_of(tree, profile_text(source->profile, text));
  return source->names[text];
}

static void count_at(struct call_tree *tree, uint32_t id, int side, struct amount amount) {
  struct call_node *node = intern_value(&tree->nodes, id);
  node->weight[side] += amount.weight;
  node->samples += side == TREE_NOW ? amount.samples : 0;
}

/* Moves `*at` to its child of this name and counts there. */
static bool descend(struct call_tree *tree, uint32_t *at, uint32_t name, int side,
                    struct amount amount) {
  struct edge edge = {*at, name};
  if (name == NO_NAME || intern_add(&tree->nodes, &edge, sizeof edge, at) < 0)
    return false;
  ((struct call_node *)intern_value(&tree->nodes, *at))->name = name;
  count_at(tree, *at, side, amount);
  return true;
}

static bool add_stack(struct call_tree *tree, struct source *source,
                      const struct profile_stack *stack) {
  const struct profile *profile = source->profile;
  struct amount amount = {stack->samples, stack->weight};
  uint32_t at = CALL_TREE_ROOT;
  uint32_t process = name_of(tree, process_name(profile, stack->labels.process));
  bool added = descend(tree, &at, process, source->side, amount);
  if (added && stack->labels.cut)
    added = descend(tree, &at, name_of(tree, RANKING_CUT_FRAME), source->side, amount);
  for (size_t level = stack->depth; added && level--;) {
    uint32_t function = profile_frame_at(profile, stack->frames[level]).function;
    added = descend(tree, &at, function_name(tree, source, function), source->side, amount);
  }
  return added;
}

static void note_kinds(struct call_tree *tree, const struct source *source) {
  for (uint32_t id = 0; id < source->profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(source->profile, id);
    if (source->names[frame.function] != NO_NAME)
      *(uint32_t *)intern_value(tree->names, source->names[frame.function]) |= 1U << frame.kind;
  }
}

static int add_side(struct call_tree *tree, const struct profile *profile, int side, uint32_t event,
                    const char *task) {
  CLEANUP_FREE uint32_t *names = malloc(profile->texts.count * sizeof *names);
  if (!names)
    return -ENOMEM;
  memset(names, 0xff, profile->texts.count * sizeof *names);
  struct source source = {profile, side, names};
  struct amount held = {0};
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    if (!labels_match(profile, &stack.labels, event, task))
      continue;
    if (!add_stack(tree, &source, &stack))
      return -ENOMEM;
    amount_add(&held, (struct amount){stack.samples, stack.weight});
  }
  note_kinds(tree, &source);
  struct amount whole =
      ranking_whole(profile, &(struct ranking_filter){.event = event, .task = task}, held);
  struct amount rest = amount_less(whole, held);
  count_at(tree, CALL_TREE_ROOT, side, whole);
  uint32_t at = CALL_TREE_ROOT;
  return !rest.weight || descend(tree, &at, name_of(tree, OTHER_FRAME), side, rest) ? 0 : -ENOMEM;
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
  return strcmp(intern_key(tree->names, a->name, NULL), intern_key(tree->names, b->name, NULL));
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

int call_tree_init(struct call_tree *tree, struct intern *names, const struct report *report,
                   uint32_t event, const char *task) {
  tree->names = names;
  /* The profiles' own caps bound it: there is at most a node for each frame of a stack. */
  intern_init(&tree->nodes, sizeof(struct call_node), SIZE_MAX);
  uint32_t root = NO_NAME;
  if (!descend(tree, &root, name_of(tree, "all"), TREE_NOW, (struct amount){0}))
    return -ENOMEM;
  int error = add_side(tree, &report->recording->profile, TREE_NOW, event, task);
  int earlier = report_baseline_event(report, event);
  if (!error && earlier >= 0)
    error =
        add_side(tree, &report->options.baseline->profile, TREE_BASELINE, (uint32_t)earlier, task);
  return error ? error : link_children(tree);
}

void call_tree_deinit(struct call_tree *tree) {
  intern_deinit(&tree->nodes);
}
