#include "counters/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *text_skip_spaces(const char *text) {
  while (isspace((unsigned char)*text))
    text++;
  return text;
}

bool text_is(const char *text, const char *word) {
  text = text_skip_spaces(text);
  return strncasecmp(text, word, strlen(word)) == 0 && !*text_skip_spaces(text + strlen(word));
}

const char *text_trim(const char *text, size_t *ret_length) {
  text = text_skip_spaces(text);
  size_t length = strlen(text);
  while (length > 0 && isspace((unsigned char)text[length - 1]))
    length--;
  *ret_length = length;
  return text;
}

bool text_copy_trimmed(char *ret, size_t size, const char *text) {
  size_t length;
  text = text_trim(text, &length);
  if (length >= size)
    return false;
  memcpy(ret, text, length);
  ret[length] = '\0';
  return true;
}

bool text_to_number(const char *text, uint64_t *ret) {
  char digits[32], *end;
  if (!text_copy_trimmed(digits, sizeof digits, text) || !isdigit((unsigned char)digits[0]))
    return false;
  errno = 0;
  uint64_t number = strtoull(digits, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
  if (*end || errno)
    return false;
  *ret = number;
  return true;
}
