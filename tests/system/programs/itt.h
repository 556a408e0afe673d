/* The four ITT calls that most test programs need: Intel's where its package could be installed,
 * and otherwise a stand-in that loads the collector as Intel's static part does. */
#pragma once

#include <stdint.h>
#include <time.h>

#ifdef WITH_INTEL_ITT
#include <ittnotify.h>
#else
#include "tasks/collector/abi.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct itt_domain __itt_domain;
typedef struct itt_string __itt_string_handle;
#define __itt_null ((struct itt_id){{0}})

static __itt_domain *(*__itt_domain_create)(const char *);
static __itt_string_handle *(*__itt_string_handle_create)(const char *);
static void (*__itt_task_begin)(const __itt_domain *, struct itt_id, struct itt_id,
                                __itt_string_handle *);
static void (*__itt_task_end)(const __itt_domain *);

#define BINDING(call)                                                                              \
  { .name = #call, .slot = (itt_function **)&(call) }

__attribute__((constructor)) static void load_collector(void) {
  struct itt_binding bindings[] = {BINDING(__itt_domain_create),
                                   BINDING(__itt_string_handle_create),
                                   BINDING(__itt_task_begin),
                                   BINDING(__itt_task_end),
                                   {0}};
  void *library = dlopen(getenv("INTEL_LIBITTNOTIFY64"), RTLD_LAZY);
  void (*init)(struct itt_global *, int) = library ? dlsym(library, "__itt_api_init") : NULL;
  if (!init)
    abort();
  init(&(struct itt_global){.bindings = bindings}, -1);
}
#endif

static inline uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void sleep_ns(uint64_t ns) {
  nanosleep(&(struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)}, NULL);
}

static inline void begin(const __itt_domain *domain, __itt_string_handle *name) {
  __itt_task_begin(domain, __itt_null, __itt_null, name);
}

static inline void end(const __itt_domain *domain) {
  __itt_task_end(domain);
}
