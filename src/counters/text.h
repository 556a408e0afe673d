/* Words and numbers as people type them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

const char *text_skip_spaces(const char *text);
/* Whether it is `word`, whatever the letter case and the spaces around it. */
bool text_is(const char *text, const char *word);
/* Returns the start of `text` without the spaces around it. */
const char *text_trim(const char *text, size_t *ret_length);
/* Copies `text` without the spaces around it; false when that does not fit. */
bool text_copy_trimmed(char *ret, size_t size, const char *text);
/* Decimal, or hexadecimal after 0x, with nothing but spaces around it. */
bool text_to_number(const char *text, uint64_t *ret);
