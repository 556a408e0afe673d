#include "counters_machine.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Most inputs are refused, and a catalog would then only load a built-in model once more. */
static bool is_model(const uint8_t *bytes, size_t size) {
  CLEANUP_FREE char *text = calloc(size + 1, 1);
  yajl_val document = NULL;
  struct problem problem;
  memcpy(text, bytes, size);
  bool valid =
      json_parse(text, size, &document, &problem) == 0 && model_check(document, &problem) == 0;
  yajl_tree_free(document);
  return valid;
}

/* A path that holds the bytes until the next call. */
static char *as_file(const uint8_t *bytes, size_t size) {
  static char path[32];
  if (!*path)
    snprintf(path, sizeof path, "/proc/self/fd/%d", memfd_create("model", MFD_CLOEXEC));
  write_file(path, bytes, size);
  return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (!is_model(bytes, size))
    return 0;
  char *path = as_file(bytes, size);
  struct counter_options options = {.level = 3, .models = {&path, 1, 1}};
  struct catalog *catalog = create_catalog(&options);
  struct sampling_event event;
  struct diagnosis why;
  /* What passed the check must load. */
  if (catalog_ignored_files(catalog)->any)
    abort();
  count_once(catalog, &options, deserves_explanations(bytes, size), size);
  catalog_sampling_event(catalog, "memloads", 0, &event, &why);
  catalog_destroy(catalog);
  return 0;
}
