#include "perfdata/input.h"

#include "base/clock.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define BUFFER_SIZE (256 * KIB)
/* After a jump only a record's first fields are likely to be wanted. */
#define READ_AHEAD_MIN ((size_t)256)

int input_init(struct input *input, int fd) {
  *input = (struct input){.fd = fd, .read_ahead = BUFFER_SIZE, .modified_ns = clock_wall_ns()};
  struct stat status;
  if (fstat(fd, &status) < 0)
    return -errno;
  if (S_ISREG(status.st_mode)) {
    input->seekable = true;
    input->size = (uint64_t)status.st_size;
    input->modified_ns =
        (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec;
  }
  input->buffer = malloc(BUFFER_SIZE);
  return input->buffer ? 0 : -ENOMEM;
}

void input_deinit(struct input *input) {
  if (input->owns_fd)
    close(input->fd);
  free(input->buffer);
}

static int read_more(struct input *input, size_t needed) {
  size_t held = input->end - input->start;
  memmove(input->buffer, input->buffer + input->start, held);
  input->start = 0;
  input->end = held;
  size_t wanted = SMALLER(LARGER(needed, input->read_ahead), BUFFER_SIZE - held);
  input->read_ahead = SMALLER(2 * input->read_ahead, BUFFER_SIZE);
  uint8_t *into = input->buffer + held;
  ssize_t count = TEMP_FAILURE_RETRY(
      input->seekable ? pread(input->fd, into, wanted, (off_t)(input->position + held))
                      : read(input->fd, into, wanted));
  if (count <= 0)
    return count < 0 ? -errno : -ENODATA;
  input->end += (size_t)count;
  return 0;
}

int input_peek(struct input *input, size_t size, const uint8_t **ret) {
  while (input->end - input->start < size) {
    int error = read_more(input, size - (input->end - input->start));
    if (error < 0)
      return error;
  }
  *ret = input->buffer + input->start;
  return 0;
}

static int jump(struct input *input, uint64_t size) {
  if (input->position > input->size || size > input->size - input->position)
    return -ENODATA;
  input->position += size;
  input->start = input->end = 0;
  input->read_ahead = READ_AHEAD_MIN;
  return 0;
}

int input_skip(struct input *input, uint64_t size) {
  while (size > input->end - input->start) {
    if (input->seekable)
      return jump(input, size);
    size -= input->end - input->start;
    input->position += input->end - input->start;
    input->start = input->end;
    int error = read_more(input, 1);
    if (error < 0)
      return error;
  }
  input->start += size;
  input->position += size;
  return 0;
}

bool input_has_leftover(const struct input *input) {
  return input->end > input->start;
}

static int copy_rest(struct input *input, int to, uint64_t *ret_size) {
  int error = 0;
  while (error == 0) {
    if (!input_has_leftover(input)) {
      error = read_more(input, 1);
      continue;
    }
    ssize_t count =
        TEMP_FAILURE_RETRY(write(to, input->buffer + input->start, input->end - input->start));
    if (count < 0)
      return -errno;
    input->start += (size_t)count;
    *ret_size += (uint64_t)count;
  }
  return error == -ENODATA ? 0 : error;
}

int input_make_seekable(struct input *input, const char *directory) {
  CLEANUP_CLOSE int copy = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (copy < 0)
    return -errno;
  int error = copy_rest(input, copy, &input->size);
  if (error < 0)
    return error;
  input->fd = copy;
  input->seekable = input->owns_fd = true;
  copy = -1;
  return 0;
}

int input_read_at(const struct input *input, uint64_t offset, void *ret, size_t size) {
  if (offset > input->size || size > input->size - offset)
    return -ENODATA;
  for (size_t done = 0; done < size;) {
    ssize_t count = TEMP_FAILURE_RETRY(
        pread(input->fd, (uint8_t *)ret + done, size - done, (off_t)(offset + done)));
    if (count <= 0)
      return count < 0 ? -errno : -ENODATA;
    done += (size_t)count;
  }
  return 0;
}
