/* The input is a collectd.conf. Every block at its top level is put to the plugin's rules. */
#include "config/parser.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void apply_blocks(const struct setting *root) {
  struct options options;
  if (options_init(&options) < 0)
    return;
  for (size_t i = 0; i < root->child_count; i++) {
    struct config_error error = {0};
    if (config_apply(&root->children[i], &options, &error) < 0 &&
        (!error.line || !error.problem.text[0]))
      abort();
  }
  options_deinit(&options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_FREE char *text = strndup((const char *)data, size);
  struct setting root = {0};
  struct config_error error = {0};
  if (text && config_parse(text, &root, &error) == 0)
    apply_blocks(&root);
  else if (text && (!error.line || !error.problem.text[0]))
    abort();
  setting_deinit(&root);
  return 0;
}
