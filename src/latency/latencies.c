#include "latency/latencies.h"

#include "base/drops.h"

#include <limits.h>
#include <string.h>

/* The name and the cgroup's path follow one another in `text`, each with its NUL. */
struct latency_key {
  int32_t kind, scope_kind, scope_number;
  char text[LATENCY_NAME_MAX + 1 + PATH_MAX];
};

static size_t append_text(char *at, const char *text, size_t max_length) {
  size_t length = strnlen(text, max_length);
  memcpy(at, text, length);
  at[length] = '\0';
  return length + 1;
}

/* Returns how much of the key is in use. */
static size_t make_key(enum latency_kind kind, const char *name, struct scope scope,
                       struct latency_key *ret) {
  ret->kind = kind;
  ret->scope_kind = scope.kind;
  ret->scope_number = scope.kind == SCOPE_SOCKET || scope.kind == SCOPE_CPU ? scope.number : 0;
  size_t size = append_text(ret->text, name, LATENCY_NAME_MAX);
  if (scope.kind == SCOPE_CGROUP)
    size += append_text(ret->text + size, scope.cgroup, PATH_MAX - 1);
  else
    ret->text[size++] = '\0';
  return offsetof(struct latency_key, text) + size;
}

void latencies_init(struct latencies *latencies, size_t max_bytes) {
  intern_init(&latencies->entries, sizeof(struct histogram), max_bytes);
}

void latencies_deinit(struct latencies *latencies) {
  intern_deinit(&latencies->entries);
}

struct histogram *latencies_get(struct latencies *latencies, enum latency_kind kind,
                                const char *name, struct scope scope) {
  struct latency_key key;
  size_t size = make_key(kind, name, scope, &key);
  uint32_t id;
  if (intern_add(&latencies->entries, &key, size, &id) < 0)
    return NULL;
  return intern_value(&latencies->entries, id);
}

const struct histogram *latencies_find(const struct latencies *latencies, enum latency_kind kind,
                                       const char *name, struct scope scope) {
  struct latency_key key;
  size_t size = make_key(kind, name, scope, &key);
  uint32_t id;
  if (!intern_find(&latencies->entries, &key, size, &id))
    return NULL;
  return intern_value(&latencies->entries, id);
}

size_t latencies_count(const struct latencies *latencies) {
  return latencies->entries.count;
}

struct latency latencies_at(const struct latencies *latencies, size_t index) {
  const struct latency_key *key = intern_key(&latencies->entries, (uint32_t)index, NULL);
  const char *cgroup = key->scope_kind == SCOPE_CGROUP ? strchr(key->text, '\0') + 1 : NULL;
  return (struct latency){
      .kind = key->kind,
      .name = key->text,
      .scope = {.kind = key->scope_kind, .number = key->scope_number, .cgroup = cgroup},
      .histogram = intern_value(&latencies->entries, (uint32_t)index),
  };
}

void latencies_merge(struct latencies *into, const struct latencies *from) {
  for (size_t i = 0; i < latencies_count(from); i++) {
    struct latency latency = latencies_at(from, i);
    struct histogram *histogram = latencies_get(into, latency.kind, latency.name, latency.scope);
    if (histogram)
      histogram_merge(histogram, latency.histogram);
    else
      drops_add(DROP_LATENCY_SAMPLES, latency.histogram->samples);
  }
}
