#include "output/reports/containers.h"

#include "counters/json.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

#define KUBELET_LOGS "/var/log/containers/"
#define DOCKER_CONTAINERS "/var/lib/docker/containers/"
#define PODMAN_CONTAINERS "/var/lib/containers/storage/overlay-containers/containers.json"

/* Each container has a link POD_NAMESPACE_CONTAINER-ID.log, and no name holds an underscore. */
static bool ask_kubelet(const char *id, char *ret, size_t size) {
  char pattern[PATH_MAX], file[NAME_MAX + 1];
  snprintf(pattern, sizeof pattern, KUBELET_LOGS "*_*_*-%.*s.log", CONTAINER_ID_LENGTH, id);
  __attribute__((cleanup(globfree))) glob_t found = {0};
  if (glob(pattern, 0, NULL, &found) != 0)
    return false;
  snprintf(file, sizeof file, "%s", found.gl_pathv[0] + strlen(KUBELET_LOGS));
  *strrchr(file, '-') = '\0';
  char *container = file;
  const char *pod = strsep(&container, "_");
  const char *namespace = strsep(&container, "_");
  return snprintf(ret, size, "%s/%s/%s", namespace, pod, container) > 0;
}

/* NULL when it cannot be read, which is the usual case. */
static yajl_val read_if_present(const char *path) {
  yajl_val root;
  struct problem ignored;
  return json_read(path, &root, &ignored) < 0 ? NULL : root;
}

static bool copy_name(const char *name, char *ret, size_t size) {
  return name && snprintf(ret, size, "%s", name + strspn(name, "/")) > 0;
}

static bool ask_docker(const char *id, char *ret, size_t size) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, DOCKER_CONTAINERS "%.*s/config.v2.json", CONTAINER_ID_LENGTH, id);
  yajl_val config = read_if_present(path);
  bool found = copy_name(json_text(json_member(config, "Name")), ret, size);
  yajl_tree_free(config);
  return found;
}

static bool ask_podman(const char *id, char *ret, size_t size) {
  yajl_val containers = read_if_present(PODMAN_CONTAINERS);
  bool found = false;
  for (size_t i = 0; containers && !found && i < json_list_length(containers); i++) {
    yajl_val container = json_list_item(containers, i);
    const char *listed = json_text(json_member(container, "id"));
    yajl_val names = json_member(container, "names");
    if (listed && strncmp(listed, id, CONTAINER_ID_LENGTH) == 0 && names && json_list_length(names))
      found = copy_name(json_text(json_list_item(names, 0)), ret, size);
  }
  yajl_tree_free(containers);
  return found;
}

bool container_find_name(const char *id, char *ret, size_t size) {
  return ask_kubelet(id, ret, size) || ask_docker(id, ret, size) || ask_podman(id, ret, size);
}
