#include "perfdata/readings.h"

#include "base/util.h"

#define TABLE_MAX_BYTES (64 * MIB)

struct counter {
  uint64_t id;
  uint64_t tid; /* an inherited event (Linux 6.12 and later) has a total for each thread */
};

void readings_init(struct readings *readings) {
  intern_init(&readings->totals, sizeof(uint64_t), TABLE_MAX_BYTES);
}

void readings_deinit(struct readings *readings) {
  intern_deinit(&readings->totals);
}

int readings_take(struct readings *readings, const struct perf_event_attr *attr,
                  const struct sample *sample, size_t index, struct reading *ret) {
  uint64_t format = attr->read_format;
  if (!(format & PERF_FORMAT_ID))
    return -ENOENT;
  /* A group has its times ahead of all the members, and a single event between value and id. */
  size_t times = (size_t)__builtin_popcountll(format & READ_FORMAT_TIMES);
  size_t stride = format & PERF_FORMAT_LOST ? 3 : 2;
  bool group = format & PERF_FORMAT_GROUP;
  const uint64_t *value = group ? sample->values + times + index * stride : sample->values;
  struct counter counter = {.id = value[group ? 1 : 1 + times],
                            .tid = attr->inherit ? sample->tid : 0};
  uint32_t slot;
  int error = intern_add(&readings->totals, &counter, sizeof counter, &slot);
  if (error < 0)
    return error;
  uint64_t *total = intern_value(&readings->totals, slot);
  /* A total that falls belongs to a new thread with an old one's id. */
  *ret = (struct reading){.id = counter.id, .increase = *value < *total ? *value : *value - *total};
  *total = *value;
  return 0;
}
