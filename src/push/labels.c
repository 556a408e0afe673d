#include "push/labels.h"

#include "output/reports/names.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

/* Pyroscope takes 30 labels, and adds some of its own. */
#define OWN_LABELS_MAX 16
#define LABEL_NAME_MAX 128
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define UNKNOWN_SERVICE "unknown"

static bool has_name(const char *pair, const char *name, size_t length) {
  return strcspn(name, "=") == length && strncmp(pair, name, length) == 0;
}

static bool is_taken(const struct string_list *own, const char *pair, size_t length) {
  static const char *const ours[] = {"service_name", "host",   "graphite_host",
                                     "event",        "cgroup", "scopes"};
  bool taken = starts_with(pair, "__");
  for (size_t i = 0; i < ARRAY_LENGTH(ours); i++)
    taken |= has_name(pair, ours[i], length);
  for (size_t i = 0; i < own->count; i++)
    taken |= has_name(pair, own->items[i], length);
  return taken;
}

int labels_add_own(struct string_list *own, const char *pair, struct problem *problem) {
  size_t length = strspn(pair, NAME_CHARACTERS);
  if (!length || length > LABEL_NAME_MAX || isdigit((unsigned char)pair[0]) || pair[length] != '=')
    return problem_set(problem, -EINVAL,
                       "--label takes NAME=VALUE with a name such as region or rack_2, not '%s'",
                       pair);
  const char *value = pair + length + 1;
  char shown[LABEL_VALUE_MAX + 1];
  name_escape(value, shown, sizeof shown);
  if (!value[0] || strcmp(value, shown) != 0)
    return problem_set(problem, -EINVAL, "the label %.*s needs 1 to %d bytes of printable UTF-8",
                       (int)length, pair, LABEL_VALUE_MAX);
  if (is_taken(own, pair, length))
    return problem_set(problem, -EINVAL, "the label %.*s is taken", (int)length, pair);
  if (own->count == OWN_LABELS_MAX)
    return problem_set(problem, -EINVAL, "--label can be given %d times", OWN_LABELS_MAX);
  return string_list_add(own, pair) < 0 ? problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM)) : 0;
}

/* Two events must not share a profile type, or Pyroscope would take one for a repeat. */
static void name_event(const struct profile *profile, uint32_t event, char ret[SUBJECT_NAME_SIZE]) {
  const char *name = profile->events[event].name;
  name_reduce(name, ret, SUBJECT_NAME_SIZE);
  for (uint32_t other = 0; other < profile->event_count; other++)
    if (other != event && names_reduce_alike(name, profile->events[other].name))
      name_reduce_uniquely(name, ret, SUBJECT_NAME_SIZE);
}

/* A snapshot does not say which cgroups were scopes, so all that could be are listed. */
static void list_scopes(const char *cgroup, char ret[LABEL_VALUE_MAX + 1]) {
  char *at = stpcpy(ret, ",all,");
  char path[PATH_MAX], name[SCOPE_NAME_SIZE];
  for (const char *end = cgroup + strspn(cgroup, "/"); *end; end += *end == '/') {
    end = strchrnul(end, '/');
    snprintf(path, sizeof path, "%.*s", (int)(end - cgroup), cgroup);
    name_scope((struct scope){.kind = SCOPE_CGROUP, .cgroup = path}, name);
    if ((size_t)(at - ret) + strlen(name) >= LABEL_VALUE_MAX)
      return;
    at = stpcpy(stpcpy(at, name), ",");
  }
}

void labels_init(struct profile_labels *labels, const struct profile *profile, uint32_t event,
                 const char *cgroup, const char *host) {
  labels->host = host;
  labels->cgroup = cgroup;
  labels->unit = profile->events[event].unit == PROFILE_NANOSECONDS ? "nanoseconds" : "count";
  name_event(profile, event, labels->event);
  service_name(cgroup[0] ? cgroup : UNKNOWN_SERVICE, labels->service);
  list_scopes(cgroup, labels->scopes);
}

void labels_visit(const struct profile_labels *labels, const struct string_list *own,
                  label_visitor *visit, void *context) {
  char graphite_host[LABEL_VALUE_MAX + 1];
  snprintf(graphite_host, sizeof graphite_host, "%s", labels->host);
  for (char *dot = graphite_host; (dot = strchr(dot, '.'));)
    *dot = '_';
  const char *const pairs[][2] = {
      {"__name__", strcmp(labels->event, "cpu") == 0 ? "process_cpu" : labels->event},
      {"service_name", labels->service},
      {"host", labels->host},
      {"graphite_host", graphite_host},
      {"event", labels->event},
      {"cgroup", labels->cgroup},
      {"scopes", labels->scopes},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
    char value[LABEL_VALUE_MAX + 1];
    name_escape(pairs[i][1], value, sizeof value);
    if (value[0])
      visit(pairs[i][0], value, context);
  }
  for (size_t i = 0; i < own->count; i++) {
    char name[LABEL_NAME_MAX + 1];
    const char *equals = strchrnul(own->items[i], '=');
    snprintf(name, sizeof name, "%.*s", (int)(equals - own->items[i]), own->items[i]);
    visit(name, equals + 1, context);
  }
}
