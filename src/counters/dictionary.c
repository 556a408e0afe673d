#include "counters/dictionary.h"

#include "base/util.h"
#include "counters/event_name.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define DICTIONARY_BYTES_MAX (4 * MIB)

struct entry {
  char *name, *text;
};

char dictionary_fold(char character) {
  return (char)(character == '.' || character == ':' ? '_' : tolower((unsigned char)character));
}

bool dictionary_same_name(const char *a, const char *b) {
  for (; *a && dictionary_fold(*a) == dictionary_fold(*b); a++, b++)
    continue;
  return !*a && !*b;
}

/* Returns the key's size, or 0. */
static size_t make_key(const char *name, char ret[EVENT_NAME_MAX]) {
  size_t size = strlen(name);
  if (size > EVENT_NAME_MAX)
    return 0;
  for (size_t i = 0; i < size; i++)
    ret[i] = dictionary_fold(name[i]);
  return size;
}

void dictionary_init(struct dictionary *dictionary) {
  intern_init(&dictionary->entries, sizeof(struct entry), DICTIONARY_BYTES_MAX);
}

static void entry_deinit(struct entry *entry) {
  free(entry->name);
  free(entry->text);
}

void dictionary_deinit(struct dictionary *dictionary) {
  for (uint32_t id = 0; id < dictionary->entries.count; id++)
    entry_deinit(intern_value(&dictionary->entries, id));
  intern_deinit(&dictionary->entries);
}

int dictionary_set(struct dictionary *dictionary, const char *name, const char *text) {
  char key[EVENT_NAME_MAX];
  uint32_t id;
  size_t size = make_key(name, key);
  int error = size ? intern_add(&dictionary->entries, key, size, &id) : -ENOSPC;
  if (error < 0)
    return error;
  struct entry fresh = {0}, *entry = intern_value(&dictionary->entries, id);
  if (text) {
    fresh.name = strdup(name);
    fresh.text = strdup(text);
  }
  if (text && (!fresh.name || !fresh.text)) {
    entry_deinit(&fresh);
    return -ENOMEM;
  }
  entry_deinit(entry);
  *entry = fresh;
  return 0;
}

int dictionary_copy(struct dictionary *ret, const struct dictionary *from) {
  dictionary_init(ret);
  int error = 0;
  size_t position = 0;
  for (const char *name = dictionary_next(from, &position); name && error == 0;
       name = dictionary_next(from, &position))
    error = dictionary_set(ret, name, dictionary_get(from, name));
  return error;
}

const char *dictionary_get(const struct dictionary *dictionary, const char *name) {
  char key[EVENT_NAME_MAX];
  uint32_t id;
  size_t size = make_key(name, key);
  if (!size || !intern_find(&dictionary->entries, key, size, &id))
    return NULL;
  return ((const struct entry *)intern_value(&dictionary->entries, id))->text;
}

const char *dictionary_next(const struct dictionary *dictionary, size_t *position) {
  while (*position < dictionary->entries.count) {
    const struct entry *entry = intern_value(&dictionary->entries, (uint32_t)(*position)++);
    if (entry->name)
      return entry->name;
  }
  return NULL;
}
