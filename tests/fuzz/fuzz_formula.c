/* The input is both a Metric's formula and an Event's name. */
#include "counters_machine.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static struct catalog *catalog;
  CLEANUP_FREE char *text = strndup((const char *)bytes, size);
  char name[] = "metric";
  struct problem problem;
  struct counter_options options = {.groups = &(struct string_list){&text, 1, 1},
                                    .group_count = event_name_check(text, &problem) == 0,
                                    .metrics = &(struct user_metric){name, text},
                                    .metric_count = formula_check(text, &problem) == 0};
  if (!catalog)
    catalog = create_catalog(&options);
  if (options.group_count || options.metric_count)
    count_once(catalog, &options, deserves_explanations(bytes, size), size);
  return 0;
}
