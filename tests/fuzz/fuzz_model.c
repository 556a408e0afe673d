#include "counters_machine.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *path = as_file(bytes, size);
  struct counter_options options = {.frontend_causes = true, .models = {&path, 1, 1}};
  struct catalog *catalog = create_catalog(&options);
  struct sampling_event event;
  struct diagnosis why;
  count_once(catalog, &options);
  catalog_sampling_event(catalog, "memloads", 0, &event, &why);
  catalog_destroy(catalog);
  return 0;
}
