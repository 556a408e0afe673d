/* Whole small files that we trust not to block: /proc, /sys and the operator's own. */
#pragma once

#include "base/util.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The caller frees `*ret`, which ends in a NUL that `*ret_size` (optional) does not count.
 * A file longer than `max_size` is -EFBIG. */
int file_read(const char *path, size_t max_size, char **ret, size_t *ret_size);
/* The first line, without its newline; -EOVERFLOW when it does not fit. */
int file_read_line(char *ret, size_t size, const char *path_format, ...) PRINTF_LIKE(3, 4);
int file_read_integer(int64_t *ret, const char *path_format, ...) PRINTF_LIKE(2, 3);
/* Makes the directories above `path`. A failure shows when the caller goes on to use it. */
void file_make_parents(const char *path, mode_t mode);
