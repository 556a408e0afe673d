#include "push/position.h"

#include "base/array.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define HEADING "cpustall-push-state 1\n"
#define FILE_MAX_BYTES (64 * MIB)

static int cannot_write(const struct positions *positions, int error, struct problem *problem) {
  return problem_set(problem, error, "cannot write the state file %s: %s", positions->path,
                     strerror(-error));
}

static int open_beside(const struct positions *positions, const char *ending, int flags,
                       char ret_path[PATH_MAX]) {
  if (snprintf(ret_path, PATH_MAX, "%s%s", positions->path, ending) >= PATH_MAX)
    return -ENAMETOOLONG;
  int fd = open(ret_path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
  return fd < 0 ? negative_errno() : fd;
}

static int write_at(int fd, const char *text, off_t *offset) {
  for (size_t left = strlen(text); left;) {
    ssize_t count = pwrite(fd, text, left, *offset);
    if (count <= 0)
      return negative_errno();
    text += count;
    left -= (size_t)count;
    *offset += count;
  }
  return 0;
}

static int write_position(int fd, struct position *position, off_t *offset) {
  const struct snapshot_file *file = &position->file;
  char numbers[SNAPSHOT_NAME_SIZE];
  snprintf(numbers, sizeof numbers,
           "%08" PRIx32 " %" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64 " :", file->host,
           file->first, file->last, file->start_s, file->end_s);
  int error = write_at(fd, numbers, offset);
  position->marks_offset = *offset;
  if (!error)
    error = write_at(fd, position->marks, offset);
  return error ?: write_at(fd, "\n", offset);
}

static int save(struct positions *positions, struct problem *problem) {
  char partial[PATH_MAX];
  CLEANUP_CLOSE int fd = open_beside(positions, ".partial", O_TRUNC, partial);
  off_t offset = 0;
  int error = fd < 0 ? fd : write_at(fd, HEADING, &offset);
  for (size_t i = 0; i < positions->count && !error; i++)
    error = write_position(fd, &positions->items[i], &offset);
  if (!error && (fsync(fd) < 0 || rename(partial, positions->path) < 0))
    error = negative_errno();
  if (error < 0)
    return cannot_write(positions, error, problem);
  cleanup_close(&positions->fd);
  positions->fd = take_fd(&fd);
  return 0;
}

/* Takes `marks`, which is NULL for want of memory. */
static int set_position(struct positions *positions, const struct snapshot_file *file,
                        char *marks) {
  if (!marks || array_reserve(&positions->items, &positions->capacity, positions->count + 1,
                              sizeof *positions->items) < 0) {
    free(marks);
    return -ENOMEM;
  }
  struct position *position = positions_find(positions, file->host);
  if (position)
    free(position->marks);
  else
    position = &positions->items[positions->count++];
  *position = (struct position){.file = *file, .marks = marks};
  return 0;
}

/* Leaves `*at` NULL unless a number and a space are there. */
static int64_t take_number(const char **at, int base) {
  char *end = NULL;
  int64_t number = *at ? strtoll(*at, &end, base) : 0;
  *at = end && end != *at && *end == ' ' && number >= 0 ? end + 1 : NULL;
  return number;
}

static int parse(struct positions *positions, const char *at) {
  if (!starts_with(at, HEADING))
    return -EBADMSG;
  for (at += strlen(HEADING); *at; at++) {
    struct snapshot_file file = {0};
    file.host = (uint32_t)take_number(&at, 16);
    file.first = (uint64_t)take_number(&at, 10);
    file.last = (uint64_t)take_number(&at, 10);
    file.start_s = take_number(&at, 10);
    file.end_s = take_number(&at, 10);
    if (!at || *at++ != ':')
      return -EBADMSG;
    size_t count = strspn(at, (const char[]){MARK_PENDING, MARK_SETTLED, '\0'});
    int error = at[count] == '\n' ? set_position(positions, &file, strndup(at, count)) : -EBADMSG;
    if (error < 0)
      return error;
    at += count;
  }
  return 0;
}

int positions_open(struct positions *positions, const char *path, struct problem *problem) {
  *positions = (struct positions){.path = path, .fd = -1};
  char lock_path[PATH_MAX];
  file_make_parents(path, 0700);
  positions->lock = open_beside(positions, ".lock", 0, lock_path);
  if (positions->lock < 0)
    return cannot_write(positions, positions->lock, problem);
  if (flock(positions->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
    return problem_set(problem, -EBUSY, "another cpustall push is using the state file %s", path);
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return problem_set(problem, -EINVAL, "the state file %s is not a regular file", path);
  CLEANUP_FREE char *text = NULL;
  size_t size;
  int error = file_read(path, FILE_MAX_BYTES, &text, &size);
  if (!error && size)
    error = strlen(text) == size ? parse(positions, text) : -EBADMSG;
  if (error == -EBADMSG)
    return problem_set(problem, error,
                       "%s is not a state file of cpustall push; without it, what has been sent "
                       "may be sent again",
                       path);
  if (error < 0 && error != -ENOENT)
    return problem_set(problem, error, "cannot read the state file %s: %s", path, strerror(-error));
  return save(positions, problem);
}

void positions_deinit(struct positions *positions) {
  for (size_t i = 0; i < positions->count; i++)
    free(positions->items[i].marks);
  free(positions->items);
  cleanup_close(&positions->fd);
  cleanup_close(&positions->lock);
}

struct position *positions_find(const struct positions *positions, uint32_t host) {
  for (size_t i = 0; i < positions->count; i++)
    if (positions->items[i].file.host == host)
      return &positions->items[i];
  return NULL;
}

int positions_move(struct positions *positions, const struct snapshot_file *file,
                   size_t profile_count, struct problem *problem) {
  char *marks = calloc(profile_count + 1, 1);
  if (marks)
    memset(marks, MARK_PENDING, profile_count);
  int error = set_position(positions, file, marks);
  return error < 0 ? cannot_write(positions, error, problem) : save(positions, problem);
}

int positions_save_marks(const struct positions *positions, const struct position *position,
                         struct problem *problem) {
  off_t offset = position->marks_offset;
  int error = write_at(positions->fd, position->marks, &offset);
  if (!error && !position_is_pending(position) && fdatasync(positions->fd) < 0)
    error = negative_errno();
  return error < 0 ? cannot_write(positions, error, problem) : 0;
}

bool position_is_pending(const struct position *position) {
  return strchr(position->marks, MARK_PENDING);
}
