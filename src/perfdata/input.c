#include "perfdata/input.h"

#include "base/clock.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define USE_BEFORE_LETTING_GO (8 * MIB)
/* The most that the kernel maps around a fault. */
#define FAULT_SPAN (2 * MIB)

static int map(struct capture_input *input, int fd, uint64_t size) {
  uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (bytes == MAP_FAILED)
    return -errno;
  free(input->bytes);
  input->bytes = bytes;
  input->mapped = true;
  input->start = 0;
  input->end = input->size = size;
  return 0;
}

int input_init(struct capture_input *input, int fd) {
  *input = (struct capture_input){.fd = fd, .modified_ns = clock_wall_ns()};
  struct stat status;
  if (fstat(fd, &status) < 0)
    return -errno;
  if (S_ISREG(status.st_mode) && status.st_size) {
    input->modified_ns =
        (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec;
    return map(input, fd, (uint64_t)status.st_size);
  }
  input->bytes = malloc(INPUT_PEEK_MAX);
  return input->bytes ? 0 : -ENOMEM;
}

void input_deinit(struct capture_input *input) {
  if (input->mapped)
    munmap(input->bytes, input->size);
  else
    free(input->bytes);
}

static int read_more(struct capture_input *input) {
  if (input->mapped)
    return -ENODATA;
  size_t held = input->end - input->start;
  memmove(input->bytes, input->bytes + input->start, held);
  input->start = 0;
  input->end = held;
  ssize_t count = TEMP_FAILURE_RETRY(read(input->fd, input->bytes + held, INPUT_PEEK_MAX - held));
  if (count <= 0)
    return count < 0 ? -errno : -ENODATA;
  input->end += (size_t)count;
  return 0;
}

void input_use(struct capture_input *input, const uint8_t *bytes, size_t size) {
  if (input->used_size >= USE_BEFORE_LETTING_GO) {
    size_t low = input->used_low / FAULT_SPAN * FAULT_SPAN;
    low -= SMALLER(low, FAULT_SPAN);
    size_t high = SMALLER(input->used_high + FAULT_SPAN, input->size);
    madvise(input->bytes + low, high - low, MADV_DONTNEED);
    input->used_size = 0;
  }
  size_t offset = (size_t)(bytes - input->bytes);
  input->used_low = input->used_size ? SMALLER(input->used_low, offset) : offset;
  input->used_high = input->used_size ? LARGER(input->used_high, offset + size) : offset + size;
  input->used_size += size;
}

int input_peek(struct capture_input *input, size_t size, const uint8_t **ret) {
  while (input->end - input->start < size) {
    int error = read_more(input);
    if (error < 0)
      return error;
  }
  *ret = input->bytes + input->start;
  if (input->mapped)
    input_use(input, *ret, size);
  return 0;
}

int input_skip(struct capture_input *input, uint64_t size) {
  for (;;) {
    size_t step = SMALLER(size, input->end - input->start);
    input->start += step;
    input->position += step;
    size -= step;
    int error = size ? read_more(input) : 0;
    if (!size || error < 0)
      return error;
  }
}

bool input_has_leftover(const struct capture_input *input) {
  return input->end > input->start;
}

int input_map_copy(struct capture_input *input, const char *directory) {
  CLEANUP_CLOSE int copy = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (copy < 0)
    return -errno;
  for (uint64_t size = 0;;) {
    int error = input_has_leftover(input) ? 0 : read_more(input);
    if (error < 0)
      return error == -ENODATA ? map(input, copy, size) : error;
    ssize_t count =
        TEMP_FAILURE_RETRY(write(copy, input->bytes + input->start, input->end - input->start));
    if (count < 0)
      return -errno;
    input->start += (size_t)count;
    size += (uint64_t)count;
  }
}
