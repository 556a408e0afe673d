/* Decides which of this machine's perf maps may name the JIT code of a capture. A map is known only
 * by a pid, which means another process on another machine or after another boot. */
#pragma once

#include "base/intern.h"
#include "samples/record.h"

struct perf_maps {
  bool local;           /* the capture is from this machine */
  uint64_t captured_ns; /* a time of the wall clock by which it had been made */
  struct intern by_pid;
};

void perf_maps_init(struct perf_maps *maps, bool local, uint64_t captured_ns);
void perf_maps_deinit(struct perf_maps *maps);

/* A process that maps a jitdump needs no perf map. */
void perf_maps_note_mapping(struct perf_maps *maps, const struct mapping_record *mapping);
/* For a process that ran JIT code; `context` is the struct perf_maps. A map that is missing may
 * still come while a pipe is read. */
bool perf_maps_admit(uint32_t pid, void *context);
void perf_maps_warn_of_omissions(const struct perf_maps *maps);
