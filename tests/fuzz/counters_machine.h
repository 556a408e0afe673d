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
                              bool explain) {
  struct troubles troubles = {0};
  struct plan_request request = {
      .catalog = catalog, .options = options, .troubles = explain ? &troubles : NULL};
  struct plan plan;
  struct tally tally;
  struct sheet sheet = {0};
  if (plan_init(&plan, &request) < 0 || tally_init(&tally, &plan) < 0)
    abort();
  CLEANUP_FREE struct site *site =
      calloc(1, sizeof *site + plan.group_count * sizeof *site->groups);
  for (size_t i = 0; i < plan.group_count; i++) {
    site->groups[i] = (struct site_group){.state = SITE_READ, .change = {1e9, 1e9, false, {1e9}}};
    for (size_t j = 1; j < plan.groups[i].count; j++)
      site->groups[i].change.counts[j] = 1e8;
  }
  tally_begin(&tally, 1e9);
  tally_add(&tally, site);
  tally_finish(&tally, true, 0);
  values_add(&sheet, &(struct scope){0}, &tally,
             doubt_judge(&tally, &(struct doubt){0}, (struct doubt){0}), 2e9);
  for (const struct counter_value *at = sheet.values; at && at < sheet.values + sheet.count; at++)
    if (at->family <= COUNTER_FRONTEND && !(at->value >= 0 && at->value <= 100.001))
      abort();
  sheet_deinit(&sheet);
  tally_deinit(&tally);
  plan_deinit(&plan);
}
