#include "base/array.h"

#include "base/util.h"

#include <errno.h>
#include <string.h>

int array_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
  if (count <= *capacity)
    return 0;
  size_t wanted = LARGER(count, *capacity + *capacity / 2 + 4);
  void *old;
  memcpy(&old, items, sizeof old);
  void *grown = reallocarray(old, wanted, item_size);
  if (!grown)
    return -ENOMEM;
  memcpy(items, &grown, sizeof grown);
  *capacity = wanted;
  return 0;
}

int string_list_add(struct string_list *list, const char *text) {
  if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items) < 0)
    return -ENOMEM;
  char *copy = strdup(text);
  if (!copy)
    return -ENOMEM;
  list->items[list->count++] = copy;
  return 0;
}

void string_list_deinit(struct string_list *list) {
  for (size_t i = 0; i < list->count; i++)
    free(list->items[i]);
  free(list->items);
  *list = (struct string_list){0};
}
