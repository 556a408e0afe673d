#include "runtimes/python/inbox.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"

#include <sys/queue.h>

#define REACH_NS (20 * NS_PER_MS)

struct entry {
  TAILQ_ENTRY(entry) next;
  uint64_t time_ns, generation;
  struct chain *chain;
};

/* Oldest first. */
TAILQ_HEAD(queue, entry);

static uint64_t key_of(const struct sample *sample) {
  size_t count = sample->registers ? (size_t)__builtin_popcountll(sample->registers_mask) : 0;
  uint64_t registers = count ? hash_bytes(sample->registers, count * sizeof(uint64_t)) : 0;
  uint64_t fields[] = {sample->tid, sample->ip, registers};
  return hash_bytes(fields, sizeof fields);
}

static size_t entry_bytes(const struct chain *chain) {
  return sizeof(struct queue) + sizeof(struct entry) + sizeof *chain + chain->size;
}

static struct chain *take_entry(struct inbox *inbox, struct queue *queue, struct entry *entry) {
  struct chain *chain = entry->chain;
  TAILQ_REMOVE(queue, entry, next);
  inbox->bytes -= entry_bytes(chain);
  free(entry);
  return chain;
}

static struct queue *find_or_add_queue(struct inbox *inbox, uint64_t key) {
  struct queue *queue = table_get(&inbox->queues, key);
  if (queue)
    return queue;
  queue = malloc(sizeof *queue);
  if (!queue || table_put(&inbox->queues, key, queue) < 0) {
    free(queue);
    return NULL;
  }
  TAILQ_INIT(queue);
  return queue;
}

int inbox_add(struct inbox *inbox, const struct sample *sample, uint64_t time_ns,
              const struct chain *chain) {
  if (inbox->bytes + entry_bytes(chain) > inbox->max_bytes)
    return -ENOSPC;
  struct entry *entry = malloc(sizeof *entry);
  struct chain *copy = chain_copy(chain);
  struct queue *queue = entry && copy ? find_or_add_queue(inbox, key_of(sample)) : NULL;
  if (!queue) {
    free(entry);
    free(copy);
    return -ENOMEM;
  }
  *entry = (struct entry){.time_ns = time_ns, .generation = inbox->generation, .chain = copy};
  TAILQ_INSERT_TAIL(queue, entry, next);
  inbox->bytes += entry_bytes(chain);
  return 0;
}

static struct entry *find_nearest(const struct queue *queue, uint64_t time_ns) {
  struct entry *nearest = NULL;
  uint64_t nearest_ns = REACH_NS;
  for (struct entry *entry = TAILQ_FIRST(queue); entry; entry = TAILQ_NEXT(entry, next)) {
    uint64_t distance_ns = LARGER(entry->time_ns, time_ns) - SMALLER(entry->time_ns, time_ns);
    if (distance_ns < nearest_ns) {
      nearest = entry;
      nearest_ns = distance_ns;
    }
    if (entry->time_ns > time_ns)
      break;
  }
  return nearest;
}

struct chain *inbox_take(struct inbox *inbox, const struct sample *sample, uint64_t time_ns) {
  uint64_t key = key_of(sample);
  struct queue *queue = table_get(&inbox->queues, key);
  struct entry *entry = queue ? find_nearest(queue, time_ns) : NULL;
  if (!entry)
    return NULL;
  struct chain *chain = take_entry(inbox, queue, entry);
  if (TAILQ_EMPTY(queue))
    free(table_remove(&inbox->queues, key));
  return chain;
}

static bool sweep_queue(void *value, void *context) {
  struct queue *queue = value;
  struct inbox *inbox = context;
  for (struct entry *entry = TAILQ_FIRST(queue), *later; entry; entry = later) {
    if (entry->generation == inbox->generation)
      return false;
    later = TAILQ_NEXT(entry, next);
    free(take_entry(inbox, queue, entry));
  }
  free(queue);
  return true;
}

void inbox_sweep(struct inbox *inbox) {
  table_remove_if(&inbox->queues, sweep_queue, inbox);
  inbox->generation++;
}

void inbox_deinit(struct inbox *inbox) {
  inbox->generation++;
  inbox_sweep(inbox);
  table_deinit(&inbox->queues);
}
