#include "counters/event_list.h"
#include "counters/event_name.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  CLEANUP_FREE char *text = calloc(size + 1, 1);
  yajl_val document = NULL;
  struct dictionary events;
  struct problem problem;
  memcpy(text, bytes, size);
  dictionary_init(&events);
  bool loaded = json_parse(text, size, &document, &problem) == 0 &&
                event_list_load(document, &events, &problem) == 0;
  size_t position = 0;
  /* A list is taken whole or not at all, and each of its events can be used. */
  for (const char *name; (name = dictionary_next(&events, &position));)
    if (!loaded || event_name_check(dictionary_get(&events, name), &problem) < 0)
      abort();
  dictionary_deinit(&events);
  yajl_tree_free(document);
  return 0;
}
