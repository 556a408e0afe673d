#include "stacks/captured.h"

#include <limits.h>

#define LABEL_COUNT 5

struct stack_key {
  uint32_t labels;
  uint16_t cut, leaf_is_older;
  uint32_t locations[PROFILE_DEPTH_MAX];
};

void captured_stacks_init(struct captured_stacks *counts, size_t max_bytes) {
  counts->max_bytes = max_bytes;
  intern_init(&counts->labels, 0, max_bytes / 8);
  intern_init(&counts->stacks, sizeof(struct stack_count), max_bytes / 8 * 7);
}

void captured_stacks_deinit(struct captured_stacks *counts) {
  intern_deinit(&counts->labels);
  intern_deinit(&counts->stacks);
}

void captured_stacks_clear(struct captured_stacks *counts) {
  intern_clear(&counts->labels);
  intern_clear(&counts->stacks);
}

size_t captured_stacks_bytes(const struct captured_stacks *counts) {
  return intern_bytes(&counts->labels) + intern_bytes(&counts->stacks);
}

bool captured_stacks_are_half_full(const struct captured_stacks *counts) {
  return intern_bytes(&counts->labels) > counts->labels.max_bytes / 2 ||
         intern_bytes(&counts->stacks) > counts->stacks.max_bytes / 2;
}

/* The key is the unit, then each text with its NUL. */
int captured_stacks_add_labels(struct captured_stacks *counts, const struct label_texts *labels,
                               uint32_t *ret) {
  const char *texts[LABEL_COUNT] = {labels->event, labels->process, labels->cgroup, labels->task,
                                    labels->thread};
  char key[1 + LABEL_COUNT * PATH_MAX], *end = key;
  *end++ = (char)labels->unit;
  for (size_t i = 0; i < LABEL_COUNT; i++) {
    if (texts[i])
      end = mempcpy(end, texts[i], strnlen(texts[i], PATH_MAX - 1));
    *end++ = '\0';
  }
  int result = intern_add(&counts->labels, key, (size_t)(end - key), ret);
  return SMALLER(result, 0);
}

struct label_texts captured_stacks_labels(const struct captured_stacks *counts, uint32_t id) {
  const char *key = intern_key(&counts->labels, id, NULL);
  struct label_texts labels = {.unit = (enum profile_unit)key[0], .event = key + 1};
  labels.process = strchr(labels.event, '\0') + 1;
  labels.cgroup = strchr(labels.process, '\0') + 1;
  labels.task = strchr(labels.cgroup, '\0') + 1;
  labels.thread = strchr(labels.task, '\0') + 1;
  return labels;
}

int captured_stacks_add(struct captured_stacks *counts, const struct counted_stack *stack) {
  struct stack_key key;
  key.labels = stack->labels;
  key.cut = stack->cut;
  key.leaf_is_older = stack->leaf_is_older;
  size_t size = stack->depth * sizeof *key.locations;
  memcpy(key.locations, stack->locations, size);
  uint32_t id;
  int result = intern_add(&counts->stacks, &key, offsetof(struct stack_key, locations) + size, &id);
  if (result < 0)
    return result;
  struct stack_count *count = intern_value(&counts->stacks, id);
  count->samples += stack->count.samples;
  count->weight += stack->count.weight;
  if (!count->held_since_ns)
    count->held_since_ns = stack->count.held_since_ns;
  return 0;
}

struct counted_stack captured_stacks_at(const struct captured_stacks *counts, uint32_t id) {
  size_t size;
  const struct stack_key *key = intern_key(&counts->stacks, id, &size);
  return (struct counted_stack){
      .labels = key->labels,
      .cut = key->cut,
      .leaf_is_older = key->leaf_is_older,
      .locations = key->locations,
      .depth = (size - offsetof(struct stack_key, locations)) / sizeof *key->locations,
      .count = *(const struct stack_count *)intern_value(&counts->stacks, id),
  };
}
