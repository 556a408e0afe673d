#include "output/series/counter_series.h"

#include "output/series/names.h"

#include <string.h>

static const struct {
  const char *plugin, *type;
} families[] = {
    [COUNTER_TOPDOWN] = {"cpustall_topdown", "percent"},
    [COUNTER_TOPDOWN_L2] = {"cpustall_topdown_l2", "percent"},
    [COUNTER_TOPDOWN_L3] = {"cpustall_topdown_l3", "percent"},
    [COUNTER_FRONTEND] = {"cpustall_frontend", "percent"},
    [COUNTER_METRIC] = {"cpustall_metric", "gauge"},
    [COUNTER_EVENT] = {"cpustall_events", "derive"},
};

/* Users' names can reduce to one another or to ours, as "page-faults" does; those that were
 * changed then get a HASH8. False for a plain repeat. */
static bool name_counter(struct counter_results counters, size_t index,
                         char ret[SERIES_NAME_SIZE]) {
  const struct counter_value *value = &counters.values[index];
  name_reduce(value->name, ret, SERIES_NAME_SIZE);
  for (size_t i = 0; i < counters.count; i++) {
    const struct counter_value *other = &counters.values[i];
    if (i == index || other->family != value->family ||
        !names_reduce_alike(other->name, value->name))
      continue;
    if (strcmp(other->name, value->name) != 0)
      name_reduce_uniquely(value->name, ret, SERIES_NAME_SIZE);
    else if (i < index)
      return false;
  }
  return true;
}

void counter_series_send(struct counter_results counters, const char *scope_name,
                         struct sender *sender) {
  for (size_t i = 0; i < counters.count; i++) {
    const struct counter_value *value = &counters.values[i];
    struct family family = {families[value->family].plugin, scope_name,
                            families[value->family].type};
    char name[SERIES_NAME_SIZE];
    if (!name_counter(counters, i, name))
      continue;
    if (value->family == COUNTER_EVENT)
      send_derive(sender, family, name, value->total);
    else
      send_gauge(sender, family, name, value->value);
  }
}
