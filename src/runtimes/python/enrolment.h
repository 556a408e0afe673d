/* What the BPF program is told about one Python process. */
#pragma once

#include "runtimes/python/layout.h"

#define PYTHON_PROCESSES_MAX 4096

/* As bpf_get_ns_current_pid_tgid takes it. */
struct pid_namespace {
  uint64_t device, inode;
};

struct enrolment {
  struct python_layout layout;
  struct pid_namespace pids; /* the process's own, in which it knows its threads' ids */
};
