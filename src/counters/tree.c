#include "counters/tree.h"

#include "counters/dictionary.h"
#include "counters/json.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

const struct tree_node *tree_find(const struct tree *tree, const char *name) {
  tree_for_each (node, tree)
    if (dictionary_same_name(node->name, name))
      return node;
  return NULL;
}

static const char *text_of(yajl_val object, const char *key) {
  const char *text = json_text(json_member(object, key));
  return text ? text : "";
}

static bool is_set(yajl_val object, const char *key) {
  return YAJL_IS_TRUE(json_member(object, key));
}

static enum counter_family family_of(int level) {
  if (level == 1)
    return COUNTER_TOPDOWN;
  return level == 2 ? COUNTER_TOPDOWN_L2 : COUNTER_TOPDOWN_L3;
}

static void add_node(struct tree *tree, const char *name, yajl_val object) {
  const struct tree_node *parent = tree_find(tree, text_of(object, "parent"));
  yajl_val threshold = json_member(object, "threshold");
  struct tree_node *node = &tree->nodes[tree->count];
  *node = (struct tree_node){
      .index = tree->count,
      .level = parent ? parent->level + 1 : 1,
      .parent = parent,
      .remainder_of = tree_find(tree, text_of(object, "remainder_of")),
      .threshold = YAJL_IS_DOUBLE(threshold) ? YAJL_GET_DOUBLE(threshold) : NAN,
      .flagged_alone = is_set(object, "flagged_alone"),
      .flags_parent = is_set(object, "flags_parent"),
      .optional = is_set(object, "optional"),
      .useful = is_set(object, "useful"),
  };
  node->family = is_set(object, "frontend_cause") ? COUNTER_FRONTEND : family_of(node->level);
  snprintf(node->name, sizeof node->name, "%s", name);
  snprintf(node->slots_name, sizeof node->slots_name, "slots_%s", name);
  snprintf(node->stacks_name, sizeof node->stacks_name, BOTTLENECK_PREFIX "%s", name);
  snprintf(node->title, sizeof node->title, "%s", text_of(object, "title"));
  snprintf(node->meaning, sizeof node->meaning, "%s", text_of(object, "meaning"));
  snprintf(node->advice, sizeof node->advice, "%s", text_of(object, "advice"));
  tree->count++;
}

static void load(struct tree *tree) {
  struct problem problem;
  yajl_val document = NULL;
  if (json_parse(builtin_tree, strlen(builtin_tree), &document, &problem) < 0)
    return;
  for (size_t i = 0; i < SMALLER(document->u.object.len, TREE_NODES_MAX); i++)
    add_node(tree, document->u.object.keys[i], document->u.object.values[i]);
  yajl_tree_free(document);
  tree->frontend_bound = tree_find(tree, "frontend_bound");
  tree->memory_bound = tree_find(tree, "memory_bound");
  tree->retiring = tree_find(tree, "retiring");
}

const struct tree *tree_get(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static struct tree tree;
  pthread_mutex_lock(&lock);
  if (tree.count == 0)
    load(&tree);
  bool loaded = tree.count > 0;
  pthread_mutex_unlock(&lock);
  return loaded ? &tree : NULL;
}

const struct tree_node *tree_node_of_stacks(const char *event) {
  if (!starts_with(event, BOTTLENECK_PREFIX))
    return NULL;
  const struct tree *tree = tree_get();
  return tree ? tree_find(tree, event + strlen(BOTTLENECK_PREFIX)) : NULL;
}

void tree_flag(const struct tree *tree, const double percents[TREE_NODES_MAX],
               bool ret[TREE_NODES_MAX]) {
  tree_for_each (node, tree) {
    bool eligible = !node->parent || node->flagged_alone || ret[node->parent->index];
    ret[node->index] = eligible && percents[node->index] > node->threshold;
    if (ret[node->index] && node->parent && node->flags_parent)
      ret[node->parent->index] = true;
  }
}

/* Of level 1 when `parent` is NULL. */
static const struct tree_node *worst_child(const struct tree *tree, const double *percents,
                                           const bool *flagged, const struct tree_node *parent) {
  const struct tree_node *worst = NULL;
  tree_for_each (node, tree) {
    if (node->parent != parent || !flagged[node->index] || isnan(percents[node->index]))
      continue;
    /* Any flagged stall comes before useful work. */
    if (!worst || (!node->useful && percents[node->index] > percents[worst->index]))
      worst = node;
  }
  return worst;
}

void tree_flagged_path(const struct tree *tree, const double percents[TREE_NODES_MAX],
                       const struct tree_node *ret[TREE_LEVELS]) {
  bool flagged[TREE_NODES_MAX] = {0};
  tree_flag(tree, percents, flagged);
  ret[0] = worst_child(tree, percents, flagged, NULL);
  for (int i = 1; i < TREE_LEVELS; i++)
    ret[i] = ret[i - 1] ? worst_child(tree, percents, flagged, ret[i - 1]) : NULL;
}
