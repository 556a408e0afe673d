/* Every place in code that a stack has passed through: a dso and a position in it. Each has a dense
 * id, which is all that a counted stack holds, and which lasts from one interval to the next.
 *
 * A location remembers the rule that unwinds it, so a frame that has been seen before costs one
 * look into a hash table. It gets its names later, from naming.c. When the table is full it is
 * emptied, and the locations that are still hot come back from their dsos' rows. */
#pragma once

#include "base/intern.h"
#include "dso/dso.h"
#include "profile/profile.h"

#define NO_LOCATION UINT32_MAX
#define NO_RULE UINT32_MAX

#define HOT_SLOT_COUNT 4096
#define KEY_MIXER UINT64_C(0x9e3779b97f4a7c15)

enum naming_state { UNNAMED, NAME_REQUESTED, NAMED };

struct location {
  struct dso *dso; /* NULL for one that was born with its name */
  uint64_t position;
  uint32_t first_function; /* in `function_ids`, innermost first */
  uint8_t function_count;
  uint8_t state;                      /* enum naming_state */
  uint8_t kind;                       /* enum frame_kind */
  bool has_symbol : 1;                /* and not just its file's name */
  bool may_change : 1;                /* so it is named again in each interval */
  bool has_ticket : 1;                /* a profile awaits its name, as in profile/late_names.h */
  uint32_t profile_pass, first_frame; /* for whoever fills a profile */
};

struct location_slot {
  uint64_t key; /* 0 in a free slot */
  uint32_t id;
  uint32_t rule; /* in `rules`, or NO_RULE */
};

/* The value of each function's name, for whoever fills a profile. */
struct function_text {
  uint32_t profile_pass, text;
};

struct locations {
  struct dsos *dsos;
  size_t max_bytes;
  uint64_t generation; /* counts the times that it was emptied */
  struct location_slot *slots;
  size_t slot_count;
  /* Copies of the slots of recent callers. Those lie far apart among the many leaves, where each
   * would take a line of the CPU's cache and an entry of its TLB. */
  struct location_slot hot[HOT_SLOT_COUNT];
  struct location *items;
  size_t count, capacity;
  struct intern rule_ids;
  struct rule *rules;
  size_t rule_capacity;
  struct intern functions;
  uint32_t *function_ids;
  size_t function_id_count, function_id_capacity;
  struct dso **held;
  size_t held_count, held_capacity;
};

void locations_init(struct locations *locations, struct dsos *dsos, size_t max_bytes);
/* Leaves it empty and usable. */
void locations_deinit(struct locations *locations);
size_t locations_bytes(const struct locations *locations);

/* The slot that holds `key`, or the free one where it would go. */
static inline struct location_slot *locations_slot(const struct locations *locations,
                                                   uint64_t key) {
  size_t mask = locations->slot_count - 1;
  size_t at = key * KEY_MIXER >> 32 & mask;
  while (locations->slots[at].key && locations->slots[at].key != key)
    at = (at + 1) & mask;
  return &locations->slots[at];
}

/* A dso's key is a seeded hash, so the sum stands for both. */
static inline uint64_t location_key(const struct dso *dso, uint64_t position) {
  return dso->key + position;
}

/* Where its copy would be. */
static inline struct location_slot *locations_hot(struct locations *locations,
                                                  const struct dso *dso, uint64_t position) {
  return &locations->hot[(location_key(dso, position) * KEY_MIXER >> 32) % HOT_SLOT_COUNT];
}

/* NULL if it is new. A slot lasts until the next location is added. */
static inline struct location_slot *locations_find(const struct locations *locations,
                                                   const struct dso *dso, uint64_t position) {
  if (!locations->slots)
    return NULL;
  struct location_slot *slot = locations_slot(locations, location_key(dso, position));
  return slot->key ? slot : NULL;
}

/* NULL when there is no room. */
struct location_slot *locations_add(struct locations *locations, struct dso *dso,
                                    uint64_t position);
/* One that is nothing but its name, and perhaps an address; NO_LOCATION when there is no room. */
uint32_t locations_add_named(struct locations *locations, const char *name, enum frame_kind kind,
                             uint64_t address, bool has_symbol);

void locations_set_rule(struct locations *locations, struct location_slot *slot,
                        const struct rule *rule);
/* Makes it NAMED. Without room it has no functions, and its stacks are folded. */
void locations_set_names(struct locations *locations, uint32_t id, const char *const *functions,
                         size_t count);
