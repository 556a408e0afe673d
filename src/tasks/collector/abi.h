/* The structures of Intel's ITT interface that a collector meets, declared here so that building
 * needs nothing of Intel's. A test compares them with Intel's headers. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define ITT_TIMESTAMP_NONE UINT64_MAX

struct itt_id {
  uint64_t parts[3];
};

struct itt_domain {
  int flags; /* callers skip a domain whose flags are 0 */
  const char *name;
  void *wide_name;
  int spare_int;
  void *spare_pointer, *next;
};

struct itt_string {
  const char *text;
  void *wide_text;
  int spare_int;
  void *spare_pointer, *next;
};

struct itt_clock_info {
  uint64_t frequency, base;
};

typedef void itt_clock_query(struct itt_clock_info *info, void *data);

struct itt_clock {
  struct itt_clock_info info;
  itt_clock_query *query;
  void *query_data;
  int spare_int;
  void *spare_pointer;
  struct itt_clock *next;
};

typedef void itt_function(void);

struct itt_binding {
  const char *name; /* NULL ends the table */
  itt_function **slot;
  itt_function *stub, *fallback;
  int group;
};

/* The start of the descriptor that each instrumented executable or library embeds. */
struct itt_global {
  unsigned char magic[8];
  unsigned long major, minor, build;
  long initialized, mutex_initialized, counter;
  pthread_mutex_t mutex;
  void *library, *error_handler;
  const char **library_path;
  struct itt_binding *bindings;
};

/* The collector's only exported symbol. */
__attribute__((visibility("default"))) void __itt_api_init(struct itt_global *global, int groups);
