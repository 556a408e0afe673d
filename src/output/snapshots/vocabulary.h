/* The words that stand for our enumerations in files. Released snapshots hold them, so a word is
 * never changed or reused. */
#pragma once

#include <stddef.h>

/* A longer name is cut to this many bytes. */
#define SNAPSHOT_TEXT_MAX 16384

struct vocabulary {
  const char *const *words; /* by the value of the enumeration */
  size_t count;
};

extern const struct vocabulary unit_words, frame_kind_words, latency_kind_words, scope_kind_words,
    counter_family_words;

/* "unknown" for a value without a word. */
const char *vocabulary_word(const struct vocabulary *vocabulary, unsigned value);
/* -ENOENT for a word that it lacks. */
int vocabulary_value(const struct vocabulary *vocabulary, const char *word);
