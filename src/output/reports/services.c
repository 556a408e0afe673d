#include "output/reports/services.h"

#include "base/util.h"
#include "output/reports/containers.h"

#include <stdio.h>

#define SHORT_ID_LENGTH 12
#define SHORT_POD_ID_LENGTH 8
#define HEX_DIGITS "0123456789abcdef"
#define ESCAPED_DASH "\\x2d"

/* One directory of a path. */
struct component {
  const char *start, *end;
};

static bool ends_with(struct component component, const char *ending) {
  size_t length = strlen(ending);
  return (size_t)(component.end - component.start) > length &&
         memcmp(component.end - length, ending, length) == 0;
}

/* Runtimes name a container's cgroup ID or RUNTIME-ID.scope. NULL for any other. */
static const char *find_container_id(struct component component) {
  if (ends_with(component, ".scope"))
    component.end -= strlen(".scope");
  if (component.end - component.start < CONTAINER_ID_LENGTH)
    return NULL;
  const char *id = component.end - CONTAINER_ID_LENGTH;
  bool begins_word = id == component.start || id[-1] == '-';
  return begins_word && strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH ? id : NULL;
}

static struct component find_service(const char *cgroup) {
  struct component service = {cgroup, cgroup + strlen(cgroup)};
  for (const char *at = cgroup; *at;) {
    struct component component = {at, strchrnul(at, '/')};
    if (find_container_id(component))
      return component;
    if (ends_with(component, ".service") || ends_with(component, ".scope"))
      service = component;
    at = *component.end ? component.end + 1 : component.end;
  }
  return service;
}

size_t service_path_length(const char *cgroup) {
  return (size_t)(find_service(cgroup).end - cgroup);
}

/* The kubelet names a pod's cgroup podUID or kubepods-CLASS-podUID.slice. */
static const char *find_pod_id(const char *cgroup) {
  for (const char *at = strstr(cgroup, "pod"); at; at = strstr(at + 1, "pod"))
    if (strspn(at + strlen("pod"), HEX_DIGITS) >= SHORT_POD_ID_LENGTH)
      return at + strlen("pod");
  return NULL;
}

static void name_container(const char *cgroup, struct component component,
                           char ret[SERVICE_NAME_SIZE]) {
  const char *id = find_container_id(component);
  int prefix_length = (int)(id - component.start);
  /* The process that watches over a container has a cgroup with the same id. */
  bool is_monitor = memmem(component.start, (size_t)prefix_length, "conmon", strlen("conmon"));
  if (!is_monitor && container_find_name(id, ret, SERVICE_NAME_SIZE))
    return;
  const char *pod = find_pod_id(cgroup);
  if (pod && !is_monitor)
    snprintf(ret, SERVICE_NAME_SIZE, "pod-%.*s/%.*s", SHORT_POD_ID_LENGTH, pod, SHORT_ID_LENGTH,
             id);
  else if (prefix_length)
    snprintf(ret, SERVICE_NAME_SIZE, "%.*s", prefix_length + SHORT_ID_LENGTH, component.start);
  else
    snprintf(ret, SERVICE_NAME_SIZE, "container-%.*s", SHORT_ID_LENGTH, id);
}

/* systemd escapes the dashes within a part of a unit's name. */
static void name_unit(struct component unit, char ret[SERVICE_NAME_SIZE]) {
  size_t length = 0;
  for (const char *at = unit.start; at < unit.end && length < SERVICE_NAME_SIZE - 1; length++) {
    if (starts_with(at, ESCAPED_DASH)) {
      ret[length] = '-';
      at += strlen(ESCAPED_DASH);
    } else {
      ret[length] = *at++;
    }
  }
  ret[length] = '\0';
}

void service_name(const char *cgroup, char ret[SERVICE_NAME_SIZE]) {
  struct component service = find_service(cgroup);
  if (find_container_id(service))
    name_container(cgroup, service, ret);
  else
    name_unit(service, ret);
}
