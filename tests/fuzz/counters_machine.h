/* A Sapphire Rapids, described in a folder, on which fuzzed settings are planned. */
#pragma once

#include "counters/values.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Under the working directory, which is the fuzzer's own. */
#define DEVICES "counters-machine"

static inline void write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "w");
  if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
    abort();
}

static inline struct catalog *create_catalog(const struct counter_options *options) {
  static const struct cpu_id cpu = {.signature = "GenuineIntel-6-8F-8", .is_x86 = true};
  struct catalog *catalog;
  if (access(DEVICES "/cpu/type", F_OK) < 0) {
    mkdir(DEVICES, 0700);
    mkdir(DEVICES "/cpu", 0700);
    mkdir(DEVICES "/cpu/format", 0700);
    write_file(DEVICES "/cpu/format/event", "config:0-7,32-35", 16);
    write_file(DEVICES "/cpu/type", "4", 1);
  }
  if (catalog_create_for(options, &cpu, DEVICES, &catalog) < 0)
    abort();
  return catalog;
}

/* Explaining an unknown name searches libpfm4's tables, which takes far longer than all the
 * rest. So it is left to one input in 32. */
static inline bool deserves_explanations(const uint8_t *bytes, size_t size) {
  unsigned sum = 0;
  for (size_t i = 0; i < size; i++)
    sum += bytes[i];
  return sum % 32 == 0;
}

/* Plans the options and works out one interval, whose shares must stay within bounds. */
static inline void count_once(struct catalog *catalog, const struct counter_options *options,
                              bool explain, size_t variant) {
  struct ignored_settings ignored = {0};
  struct plan_request request = {
      .catalog = catalog, .options = options, .ignored = explain ? &ignored : NULL};
  /* The fuzzer's input chooses one. */
  request.fallback = (enum plan_fallback)(variant % (FALLBACK_SPLIT_LEVEL_1 + 1));
  struct plan plan;
  struct scope_counts counts;
  struct value_buffer buffer = {0};
  if (plan_init(&plan, &request) < 0 || scope_counts_init(&counts, &plan) < 0)
    abort();
  CLEANUP_FREE struct site_counts *site =
      calloc(1, sizeof *site + plan.group_count * sizeof *site->groups);
  for (size_t i = 0; i < plan.group_count; i++) {
    site->groups[i] = (struct site_group){
        .state = GROUP_READ,
        .delta = reading_subtract(&(struct reading){1, 1e9, 1e9, {1e9}}, &(struct reading){0})};
    for (size_t j = 1; j < plan.groups[i].count; j++)
      site->groups[i].delta.counts[j] = 1e8;
  }
  scope_counts_begin(&counts, 1e9);
  scope_counts_add(&counts, site);
  scope_counts_finish(&counts, true, 0);
  values_add(&buffer, &(struct scope){0}, &counts,
             sanity_check(&counts, &(struct sanity){0}, (struct sanity){0}), 2e9);
  for (const struct counter_value *at = buffer.values; at && at < buffer.values + buffer.count;
       at++)
    if (at->family <= COUNTER_FRONTEND && !(at->value >= 0 && at->value <= 100.001))
      abort();
  value_buffer_deinit(&buffer);
  scope_counts_deinit(&counts);
  plan_deinit(&plan);
}
