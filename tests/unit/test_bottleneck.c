#include "unit.h"

#include "counters/bottleneck.h"

#include <math.h>
#include <string.h>

#define ROUND 5

struct scene {
  struct bottleneck bottleneck;
  double percents[TREE_NODES_MAX];
};

static void set(struct scene *scene, const char *name, double percent) {
  scene->percents[tree_find(tree_get(), name)->index] = percent;
}

/* Returns the node that is flagged afterwards. */
static const char *pass(struct scene *scene, int intervals) {
  size_t spacing[TREE_NODES_MAX] = {0};
  tree_for_each (node, tree_get())
    spacing[node->index] = node->level == 3 ? ROUND : 1;
  for (int i = 0; i < intervals; i++)
    bottleneck_update(&scene->bottleneck, tree_get(), scene->percents, spacing);
  const struct tree_node *node = bottleneck_node(&scene->bottleneck);
  return node ? node->name : "none";
}

static struct scene memory_bound(void) {
  struct scene scene = {0};
  for (size_t i = 0; i < TREE_NODES_MAX; i++)
    scene.percents[i] = NAN;
  set(&scene, "backend_bound", 40);
  set(&scene, "memory_bound", 30);
  assert_string_equal(pass(&scene, 1), "none");
  assert_string_equal(pass(&scene, 1), "memory_bound");
  return scene;
}

UNIT_TEST(one_odd_interval_moves_nothing) {
  struct scene scene = memory_bound();
  for (int i = 0; i < 10; i++) {
    set(&scene, "frontend_bound", i % 2 ? 5 : 55);
    assert_string_equal(pass(&scene, 1), "memory_bound");
  }
  set(&scene, "frontend_bound", 55);
  assert_string_equal(pass(&scene, 2), "frontend_bound");
}

UNIT_TEST(a_rival_must_be_clearly_larger) {
  struct scene scene = memory_bound();
  set(&scene, "frontend_bound", 45);
  assert_string_equal(pass(&scene, 10), "memory_bound");
  set(&scene, "frontend_bound", 47);
  assert_string_equal(pass(&scene, 2), "frontend_bound");
  set(&scene, "frontend_bound", 36);
  assert_string_equal(pass(&scene, 10), "frontend_bound");
}

UNIT_TEST(a_node_leaves_below_the_threshold_at_which_it_joins) {
  struct scene scene = memory_bound();
  set(&scene, "memory_bound", 18);
  assert_string_equal(pass(&scene, 10), "memory_bound");
  set(&scene, "memory_bound", 17);
  assert_string_equal(pass(&scene, 2), "backend_bound");
  set(&scene, "memory_bound", 20);
  assert_string_equal(pass(&scene, 10), "backend_bound");
}

UNIT_TEST(a_node_that_takes_turns_leaves_only_after_two_rounds) {
  struct scene scene = memory_bound();
  set(&scene, "l3_miss_bound", 25);
  assert_string_equal(pass(&scene, 2), "l3_miss_bound");
  set(&scene, "l2_bound", 50);
  assert_string_equal(pass(&scene, ROUND), "l3_miss_bound");
  assert_string_equal(pass(&scene, 1), "l2_bound");
  set(&scene, "frontend_bound", 55);
  assert_string_equal(pass(&scene, 2), "frontend_bound");
}

UNIT_TEST(every_node_has_one_whole_sentence_of_advice) {
  tree_for_each (node, tree_get()) {
    assert_true(strlen(node->advice) > 20);
    assert_string_equal(strchr(node->advice, '.'), ".");
  }
}

UNIT_MAIN(cmocka_unit_test(one_odd_interval_moves_nothing),
          cmocka_unit_test(a_rival_must_be_clearly_larger),
          cmocka_unit_test(a_node_leaves_below_the_threshold_at_which_it_joins),
          cmocka_unit_test(a_node_that_takes_turns_leaves_only_after_two_rounds),
          cmocka_unit_test(every_node_has_one_whole_sentence_of_advice))
