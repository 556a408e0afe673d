#include "counters/value_buffer.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/util.h"

#include <math.h>
#include <string.h>

struct total {
  uint64_t count;
  uint64_t interval; /* when it last grew */
  bool expires;
};

void value_buffer_deinit(struct value_buffer *buffer) {
  size_t position = 0;
  for (struct total *total = table_next(&buffer->totals, &position); total;
       total = table_next(&buffer->totals, &position))
    free(total);
  table_deinit(&buffer->totals);
  free(buffer->values);
  *buffer = (struct value_buffer){0};
}

static bool drop_if_stale(void *value, void *context) {
  struct total *total = value;
  bool stale = total->expires && ((struct value_buffer *)context)->interval - total->interval >
                                     TOTAL_TIMEOUT_INTERVALS;
  if (stale)
    free(total);
  return stale;
}

void value_buffer_begin(struct value_buffer *buffer) {
  buffer->count = 0;
  buffer->out_of_memory = false;
  buffer->interval++;
  table_remove_if(&buffer->totals, drop_if_stale, buffer);
}

static uint64_t key_of(const struct scope *scope, const char *name) {
  uint64_t parts[] = {scope->kind, (uint64_t)scope->number, hash_bytes(name, strlen(name)),
                      scope->cgroup ? hash_bytes(scope->cgroup, strlen(scope->cgroup)) : 0};
  return hash_bytes(parts, sizeof parts);
}

static struct total *find_total(struct value_buffer *buffer, const struct scope *scope,
                                const char *name) {
  uint64_t key = key_of(scope, name);
  struct total *total = table_get(&buffer->totals, key);
  if (total)
    return total;
  total = calloc(1, sizeof *total);
  if (!total || table_put(&buffer->totals, key, total) < 0) {
    free(total);
    return NULL;
  }
  total->expires = scope->kind == SCOPE_CGROUP;
  return total;
}

void value_buffer_add(struct value_buffer *buffer, const struct scope *scope,
                      enum counter_family family, const char *name, double value) {
  bool is_count = family == COUNTER_EVENT;
  if (!isfinite(value) || (is_count && (value < 0 || value >= (double)TOTAL_LIMIT)))
    return;
  if (array_reserve(&buffer->values, &buffer->capacity, buffer->count + 1, sizeof *buffer->values) <
          0 ||
      (is_count && !find_total(buffer, scope, name))) {
    buffer->out_of_memory = true;
    return;
  }
  buffer->values[buffer->count++] =
      (struct counter_value){.scope = *scope, .family = family, .name = name, .value = value};
}

int value_buffer_finish(struct value_buffer *buffer) {
  if (buffer->out_of_memory) {
    buffer->count = 0;
    return -ENOMEM;
  }
  for (size_t i = 0; i < buffer->count; i++) {
    struct counter_value *value = &buffer->values[i];
    if (value->family != COUNTER_EVENT)
      continue;
    struct total *total = table_get(&buffer->totals, key_of(&value->scope, value->name));
    uint64_t step = (uint64_t)round(value->value);
    total->count = total->count + step < TOTAL_LIMIT ? total->count + step : step;
    total->interval = buffer->interval;
    value->total = total->count;
  }
  return 0;
}
