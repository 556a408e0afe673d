/* The input is the body of a receiver's refusal. */
#include "push/answer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  CLEANUP_FREE char *body = calloc(size + 1, 1);
  if (!body)
    return 0;
  memcpy(body, bytes, size);
  struct answer answer;
  answer_read(&answer, 400, "application/json", body, size);
  if (answer.verdict == VERDICT_STORED || strpbrk(answer.reason.text, "\x1b\r\n"))
    abort();
  return 0;
}
