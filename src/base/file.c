#include "base/file.h"

#include "base/array.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

int file_read(const char *path, size_t max_size, char **ret, size_t *ret_size) {
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  CLEANUP_FREE char *text = NULL;
  size_t size = 0, capacity = 0;
  for (;;) {
    if (array_reserve(&text, &capacity, size + 4 * KIB + 1, 1) < 0)
      return -ENOMEM;
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, text + size, capacity - size - 1));
    if (count < 0)
      return -errno;
    if (count == 0)
      break;
    size += (size_t)count;
    if (size > max_size)
      return -EFBIG;
  }
  text[size] = '\0';
  *ret = text;
  text = NULL;
  if (ret_size)
    *ret_size = size;
  return 0;
}

static PRINTF_LIKE(3, 0) int read_line(char *ret, size_t size, const char *path_format,
                                       va_list arguments) {
  char path[PATH_MAX];
  if (vsnprintf(path, sizeof path, path_format, arguments) >= (int)sizeof path)
    return -ENAMETOOLONG;
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -errno;
  ssize_t count = TEMP_FAILURE_RETRY(read(fd, ret, size));
  if (count < 0)
    return -errno;
  const char *newline = memchr(ret, '\n', (size_t)count);
  size_t length = newline ? (size_t)(newline - ret) : (size_t)count;
  if (length == size) {
    ret[0] = '\0';
    return -EOVERFLOW;
  }
  ret[length] = '\0';
  return 0;
}

int file_read_line(char *ret, size_t size, const char *path_format, ...) {
  va_list arguments;
  va_start(arguments, path_format);
  int error = read_line(ret, size, path_format, arguments);
  va_end(arguments);
  return error;
}

int file_read_integer(int64_t *ret, const char *path_format, ...) {
  char line[32] = "", *end;
  va_list arguments;
  va_start(arguments, path_format);
  int error = read_line(line, sizeof line, path_format, arguments);
  va_end(arguments);
  if (error < 0)
    return error;
  int64_t value = strtoll(line, &end, 10);
  if (end == line || *end)
    return -EINVAL;
  *ret = value;
  return 0;
}

void file_make_parents(const char *path, mode_t mode) {
  char parent[PATH_MAX];
  for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    mkdir(parent, mode);
  }
}
