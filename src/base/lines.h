/* Lines of a file that may be long, hostile or stuck. Not stdio: a read that hangs would keep the
 * stream's lock, and fflush(NULL) anywhere in the daemon would wait for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `line` has lost its newline. A negative result ends the reading, and is returned. */
typedef int line_handler(char *line, void *context);

/* Shows each whole line of the next `size` bytes, less any of 32 KiB or more. */
int lines_read(int fd, uint64_t size, bool skip_first, line_handler *handle, void *context);
