/* The part of the target that a value describes. */
#pragma once

enum scope_kind { SCOPE_ALL, SCOPE_SOCKET, SCOPE_CPU, SCOPE_CGROUP };

/* All zero is the whole target. */
struct scope {
  enum scope_kind kind;
  int number;         /* of the socket or CPU */
  const char *cgroup; /* borrowed; the path below the v2 mount */
};
