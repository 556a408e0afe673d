/* /proc/PID/cgroup gives paths from the root of the reader's cgroup namespace. A container has a
 * namespace of its own, where another pod is "../../pod", though the host's hierarchy is mounted.
 */
#pragma once

/* Turns such a path, less its first slash, into one from the mount. -ESTALE for a cgroup that lies
 * outside of the mount. The caller frees `*ret`. */
int cgroup_path_from_namespace(const char *seen, char **ret);
