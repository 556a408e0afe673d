/* Texts by name, where letter case does not matter and . : _ are the same character. */
#pragma once

#include "base/intern.h"

struct dictionary {
  struct intern entries;
};

void dictionary_init(struct dictionary *dictionary);
/* Initialises `ret`, even on failure. */
int dictionary_copy(struct dictionary *ret, const struct dictionary *from);
void dictionary_deinit(struct dictionary *dictionary);
/* Adds or replaces; a NULL `text` removes. -ENOSPC when it is full or the name is too long. */
int dictionary_set(struct dictionary *dictionary, const char *name, const char *text);
const char *dictionary_get(const struct dictionary *dictionary, const char *name);
/* The next name, as it was written, or NULL at the end. Start `*position` at 0. */
const char *dictionary_next(const struct dictionary *dictionary, size_t *position);

char dictionary_fold(char character);
bool dictionary_same_name(const char *a, const char *b);
