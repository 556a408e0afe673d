#include "symbolizer/answer.h"

#include "base/array.h"
#include "base/util.h"

#include <errno.h>

void answer_deinit(struct answer *answer) {
  free(answer->bytes);
  *answer = (struct answer){0};
}

void answer_add(struct answer *answer, const void *bytes, size_t size) {
  if (answer->error < 0 || !size)
    return;
  if (size > REPLY_MAX_BYTES - answer->size)
    answer->error = -EMSGSIZE;
  else if (answer->size + size > answer->capacity)
    answer->error = array_reserve(&answer->bytes, &answer->capacity, answer->size + size, 1);
  if (answer->error < 0)
    return;
  memcpy(answer->bytes + answer->size, bytes, size);
  answer->size += size;
}

void answer_replace(struct answer *answer, size_t offset, const void *bytes, size_t size) {
  if (answer->error == 0)
    memcpy(answer->bytes + offset, bytes, size);
}

static void add_text(struct answer *answer, const char *text) {
  answer_add(answer, text, strnlen(text, SYMBOL_NAME_MAX - 1));
  answer_add(answer, "", 1);
}

void answer_add_frame(struct answer *answer, const char *function, const char *source_file,
                      uint32_t line) {
  answer_add(answer, &line, sizeof line);
  add_text(answer, function);
  add_text(answer, source_file);
}
