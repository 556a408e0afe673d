/* Growable arrays, kept by the caller as a pointer, a count and a capacity. */
#pragma once

#include <stddef.h>

/* Makes room for `count` items; `items` is the address of the array's pointer. New room is not
 * cleared. On -ENOMEM the array is as it was. */
int array_reserve(void *items, size_t *capacity, size_t count, size_t item_size);

/* Owned copies of strings. All zero is an empty list. */
struct string_list {
  char **items;
  size_t count, capacity;
};

int string_list_add(struct string_list *list, const char *text);
void string_list_deinit(struct string_list *list);
