/* Linked into a copy of the symbolizer, to stand in for files that get the better of its parsers.
 * A byte of padding in a file's ELF header says what happens to every question about that file. */
#include "base/util.h"
#include "symbolizer/requests.h"

#include <elf.h>
#include <poll.h>
#include <stdatomic.h>

enum { CRASH = 'C', HANG = 'H', BABBLE = 'B' };

static _Atomic uint64_t keys[UINT8_MAX + 1];

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(request_answer) __real_request_answer, __wrap_request_answer;

int __wrap_request_answer(struct file_cache *cache, const struct request *request,
                          const void *bytes, int fd, struct answer *answer) {
  uint8_t mark;
  if (fd >= 0 && pread(fd, &mark, 1, EI_PAD) == 1)
    keys[mark] = request->file;
  bool is_question = request->kind == REQUEST_ROWS || request->kind == REQUEST_NAMES;
  if (is_question && request->file == keys[CRASH])
    abort();
  while (is_question && request->file == keys[HANG])
    poll(NULL, 0, -1);
  int error = __real_request_answer(cache, request, bytes, fd, answer);
  if (is_question && request->file == keys[BABBLE] && answer->size)
    memset(answer->bytes, 0xee, answer->size);
  return error;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
