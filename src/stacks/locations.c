#include "stacks/locations.h"

#include "base/array.h"
#include "base/hash.h"

#define SLOTS_AT_FIRST 1024

void locations_init(struct locations *locations, struct dsos *dsos, size_t max_bytes) {
  *locations = (struct locations){.dsos = dsos, .max_bytes = max_bytes};
  intern_init(&locations->rule_ids, 0, SIZE_MAX);
  intern_init(&locations->functions, sizeof(struct function_text), max_bytes / 2);
}

void locations_deinit(struct locations *locations) {
  for (size_t i = 0; i < locations->held_count; i++) {
    locations->held[i]->has_locations = false;
    locations->held[i]->unnamed_count = 0;
    dso_release(locations->dsos, locations->held[i]);
  }
  free(locations->held);
  free(locations->slots);
  free(locations->items);
  free(locations->rules);
  free(locations->function_ids);
  intern_deinit(&locations->rule_ids);
  intern_deinit(&locations->functions);
  uint64_t generation = locations->generation;
  locations_init(locations, locations->dsos, locations->max_bytes);
  locations->generation = generation + 1;
}

/* Their dsos count too, since nothing else may be keeping those. */
size_t locations_bytes(const struct locations *locations) {
  return locations->slot_count * sizeof *locations->slots +
         locations->count * sizeof *locations->items + 2 * intern_bytes(&locations->rule_ids) +
         intern_bytes(&locations->functions) +
         locations->function_id_count * sizeof *locations->function_ids +
         locations->held_count * sizeof(struct dso);
}

static int grow_slots(struct locations *locations) {
  struct location_slot *old = locations->slots;
  size_t old_count = locations->slot_count;
  size_t count = old_count ? 2 * old_count : SLOTS_AT_FIRST;
  if (locations_bytes(locations) + old_count * sizeof *old > locations->max_bytes)
    return -ENOSPC;
  struct location_slot *slots = calloc(count, sizeof *slots);
  if (!slots)
    return -ENOMEM;
  locations->slots = slots;
  locations->slot_count = count;
  for (size_t i = 0; old && i < old_count; i++)
    if (old[i].key)
      *locations_slot(locations, old[i].key) = old[i];
  free(old);
  return 0;
}

static struct location_slot *add(struct locations *locations, uint64_t key,
                                 struct location location) {
  if (!key || locations_bytes(locations) > locations->max_bytes)
    return NULL;
  if (locations->count >= locations->slot_count / 4 * 3 && grow_slots(locations) < 0)
    return NULL;
  if (array_reserve(&locations->items, &locations->capacity, locations->count + 1,
                    sizeof location) < 0)
    return NULL;
  struct location_slot *slot = locations_slot(locations, key);
  *slot = (struct location_slot){.key = key, .id = (uint32_t)locations->count, .rule = NO_RULE};
  locations->items[locations->count++] = location;
  return slot;
}

static enum frame_kind kind_of(const struct dso *dso) {
  switch (dso->file.kind) {
  case DSO_KERNEL:
  case DSO_MODULE:
    return FRAME_KERNEL;
  case DSO_JIT:
    return FRAME_JIT;
  default:
    return FRAME_USER;
  }
}

struct location_slot *locations_add(struct locations *locations, struct dso *dso,
                                    uint64_t position) {
  if (!dso->has_locations) {
    if (array_reserve(&locations->held, &locations->held_capacity, locations->held_count + 1,
                      sizeof(struct dso *)) < 0)
      return NULL;
    locations->held[locations->held_count++] = dso_hold(dso);
    dso->has_locations = true;
  }
  return add(locations, location_key(dso, position),
             (struct location){.dso = dso, .position = position, .kind = kind_of(dso)});
}

uint32_t locations_add_named(struct locations *locations, const char *name, enum frame_kind kind,
                             uint64_t address, bool has_symbol) {
  uint64_t key = hash_bytes(name, strlen(name)) + (address << 2) + kind;
  struct location_slot *slot = locations->slots ? locations_slot(locations, key) : NULL;
  if (slot && slot->key && locations->items[slot->id].function_count)
    return slot->id;
  if (!slot || !slot->key)
    slot = add(locations, key,
               (struct location){.position = address, .kind = kind, .has_symbol = has_symbol});
  if (!slot)
    return NO_LOCATION;
  locations_set_names(locations, slot->id, &name, 1);
  return slot->id;
}

void locations_set_rule(struct locations *locations, struct location_slot *slot,
                        const struct rule *rule) {
  uint32_t id;
  if (array_reserve(&locations->rules, &locations->rule_capacity, locations->rule_ids.count + 1,
                    sizeof *rule) < 0 ||
      intern_add(&locations->rule_ids, rule, sizeof *rule, &id) < 0)
    return;
  locations->rules[id] = *rule;
  slot->rule = id;
}

static int store_functions(struct locations *locations, struct location *location,
                           const char *const *functions, size_t count) {
  if (count > location->function_count) {
    if (array_reserve(&locations->function_ids, &locations->function_id_capacity,
                      locations->function_id_count + count, sizeof *locations->function_ids) < 0)
      return -ENOMEM;
    location->first_function = (uint32_t)locations->function_id_count;
    locations->function_id_count += count;
  }
  for (size_t i = 0; i < count; i++) {
    int result = intern_add(&locations->functions, functions[i], strlen(functions[i]),
                            &locations->function_ids[location->first_function + i]);
    if (result < 0)
      return result;
  }
  return 0;
}

void locations_set_names(struct locations *locations, uint32_t id, const char *const *functions,
                         size_t count) {
  struct location *location = &locations->items[id];
  bool stored = store_functions(locations, location, functions, count) == 0;
  location->function_count = stored ? (uint8_t)count : 0;
  location->state = NAMED;
  if (!stored && location->dso)
    location->may_change = true;
}
