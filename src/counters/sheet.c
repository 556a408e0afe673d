#include "counters/sheet.h"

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

void sheet_deinit(struct sheet *sheet) {
  size_t position = 0;
  for (struct total *total; (total = table_next(&sheet->totals, &position));)
    free(total);
  table_deinit(&sheet->totals);
  free(sheet->values);
  *sheet = (struct sheet){0};
}

static bool drop_if_stale(void *value, void *context) {
  struct total *total = value;
  bool stale =
      total->expires && ((struct sheet *)context)->interval - total->interval > TOTAL_PATIENCE;
  if (stale)
    free(total);
  return stale;
}

void sheet_begin(struct sheet *sheet) {
  sheet->count = 0;
  sheet->out_of_memory = false;
  sheet->interval++;
  table_remove_if(&sheet->totals, drop_if_stale, sheet);
}

static struct total *find_total(struct sheet *sheet, const struct scope *scope, const char *name) {
  uint64_t parts[] = {scope->kind, (uint64_t)scope->number, hash_bytes(name, strlen(name)),
                      scope->cgroup ? hash_bytes(scope->cgroup, strlen(scope->cgroup)) : 0};
  uint64_t key = hash_bytes(parts, sizeof parts);
  struct total *total = table_get(&sheet->totals, key);
  if (total)
    return total;
  total = calloc(1, sizeof *total);
  if (!total || table_put(&sheet->totals, key, total) < 0) {
    free(total);
    return NULL;
  }
  total->expires = scope->kind == SCOPE_CGROUP;
  return total;
}

static bool add_to_total(struct sheet *sheet, struct counter_value *value) {
  struct total *total = find_total(sheet, &value->scope, value->name);
  if (!total)
    return false;
  uint64_t step = (uint64_t)round(value->value);
  total->count = total->count + step < TOTAL_LIMIT ? total->count + step : step;
  total->interval = sheet->interval;
  value->total = total->count;
  return true;
}

void sheet_add(struct sheet *sheet, const struct scope *scope, enum counter_family family,
               const char *name, double value) {
  struct counter_value entry = {*scope, family, name, value, 0};
  bool is_count = family == COUNTER_EVENT;
  if (!isfinite(value) || (is_count && (value < 0 || value >= (double)TOTAL_LIMIT)))
    return;
  if ((is_count && !add_to_total(sheet, &entry)) ||
      array_reserve(&sheet->values, &sheet->capacity, sheet->count + 1, sizeof entry) < 0)
    sheet->out_of_memory = true;
  else
    sheet->values[sheet->count++] = entry;
}
