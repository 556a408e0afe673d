#include "base/lines.h"

#include "base/util.h"

int lines_read(int fd, uint64_t size, bool skip_first, line_handler *handle, void *context) {
  char buffer[32 * KIB];
  size_t held = 0;
  for (bool skipping = skip_first; size;) {
    ssize_t count =
        TEMP_FAILURE_RETRY(read(fd, buffer + held, SMALLER(size, sizeof buffer - held)));
    if (count <= 0)
      return count < 0 ? -errno : 0;
    size -= (uint64_t)count;
    char *line = buffer, *end = buffer + held + count;
    for (;;) {
      char *newline = memchr(line, '\n', (size_t)(end - line));
      if (!newline)
        break;
      *newline = '\0';
      int error = skipping ? 0 : handle(line, context);
      if (error < 0)
        return error;
      skipping = false;
      line = newline + 1;
    }
    held = (size_t)(end - line);
    if (held == sizeof buffer) {
      held = 0;
      skipping = true;
    }
    memmove(buffer, line, held);
  }
  return 0;
}
