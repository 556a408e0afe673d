/* The input is an event's attribute, then one record, which also goes through the analysis. */
#include "monitor/analysis.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static volatile uint64_t sink;

static void read_all(const void *bytes, size_t size) {
  for (size_t i = 0; bytes && i < size; i++)
    sink += ((const uint8_t *)bytes)[i];
}

static void analyse(const struct record *record) {
  struct stacks *stacks = NULL;
  struct analysis *analysis = NULL;
  if (stacks_create(&(struct stacks_options){.max_bytes = MIB, .recorded = true}, &stacks) == 0 &&
      analysis_create(&(struct analysis_options){.stacks = stacks, .recording_max_bytes = MIB},
                      &analysis) == 0) {
    analysis_add(analysis, &(struct stream){"memloads", PROFILE_CYCLES, 1, true}, record);
    analysis_add(analysis, &(struct stream){"cpu", PROFILE_NANOSECONDS, 1, false}, record);
  }
  analysis_destroy(analysis);
  stacks_destroy(stacks, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct perf_event_attr attr = {0};
  if (size <= PERF_ATTR_SIZE_VER7)
    return 0;
  memcpy(&attr, data, PERF_ATTR_SIZE_VER7);
  size -= PERF_ATTR_SIZE_VER7;
  CLEANUP_FREE void *bytes = malloc(size);
  struct record record;
  if (!bytes ||
      record_decode(&attr, memcpy(bytes, data + PERF_ATTR_SIZE_VER7, size), size, &record) < 0)
    return 0;
  if (record.kind == RECORD_SAMPLE) {
    const struct sample *sample = &record.sample;
    read_all(sample->chain, sample->chain_length * sizeof *sample->chain);
    read_all(sample->registers, __builtin_popcountll(sample->registers_mask) * sizeof(uint64_t));
    read_all(sample->stack, sample->stack_size);
  }
  analyse(&record);
  return 0;
}
