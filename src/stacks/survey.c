#include "stacks/survey.h"

#include "base/array.h"
#include "base/file.h"
#include "base/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define COMM_LENGTH_MAX 15
#define DELETED_SUFFIX " (deleted)"
#define PATHS_MAX_BYTES MIB

size_t survey_path_length(const char *path) {
  size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
  return length > suffix && !strcmp(path + length - suffix, DELETED_SUFFIX) ? length - suffix
                                                                            : length;
}

static void name_after(char name[PROCESS_NAME_SIZE], const char *path) {
  const char *file = basename(path);
  snprintf(name, PROCESS_NAME_SIZE, "%.*s", (int)survey_path_length(file), file);
}

void survey_complete_name(char name[PROCESS_NAME_SIZE], const char *path) {
  if (strlen(name) == COMM_LENGTH_MAX && !strncmp(basename(path), name, COMM_LENGTH_MAX))
    name_after(name, path);
}

/* A program started through a link, or as a script, has that file at the head of its arguments. */
static bool was_started_as(uint32_t pid, const char *name) {
  char path[64], line[PATH_MAX];
  snprintf(path, sizeof path, "/proc/%u/cmdline", pid);
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = fd < 0 ? 0 : read(fd, line, sizeof line - 1);
  line[LARGER(size, 0)] = '\0';
  size_t length = strlen(name);
  const char *word = line;
  for (int i = 0; i < 3 && word < line + size; i++, word += strcspn(word, " ") + 1) {
    const char *end = word + strcspn(word, " :");
    const char *slash = memrchr(word, '/', (size_t)(end - word));
    const char *file = slash ? slash + 1 : word + (*word == '-');
    if (!strncmp(file, name, length) && (file + length == end || length == COMM_LENGTH_MAX))
      return true;
  }
  return false;
}

/* Agrees with the name that an exec record would have given, even if the main thread has since
 * been renamed. */
static void read_name(uint32_t pid, char ret[PROCESS_NAME_SIZE]) {
  char link[64], path[PATH_MAX];
  if (file_read_line(ret, PROCESS_NAME_SIZE, "/proc/%u/comm", pid) < 0)
    return;
  snprintf(link, sizeof link, "/proc/%u/exe", pid);
  ssize_t length = readlink(link, path, sizeof path - 1);
  if (length <= 0)
    return;
  path[length] = '\0';
  if (ret[0] && was_started_as(pid, ret))
    survey_complete_name(ret, path);
  else
    name_after(ret, path);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH", as in proc(5). */
static bool parse_mapping(const char *line, struct mapping_record *ret) {
  const char *permissions = strchr(line, ' ');
  uint64_t end;
  int path_at = 0;
  if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x' ||
      sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n", &ret->start,
             &end, &ret->file_offset, &ret->file.major, &ret->file.minor, &ret->file.inode,
             &path_at) != 6)
    return false;
  ret->length = end - ret->start;
  ret->path = line + path_at;
  ret->executable = true;
  return true;
}

struct listing {
  struct survey *survey;
  uint32_t pid;
  size_t max_mappings, path_bytes;
};

static int add_line(char *line, void *context) {
  struct listing *listing = context;
  struct survey *survey = listing->survey;
  struct mapping_record mapping = {.pid = listing->pid};
  if (!parse_mapping(line, &mapping))
    return 0;
  listing->path_bytes += strlen(mapping.path);
  if (survey->count < listing->max_mappings && listing->path_bytes < PATHS_MAX_BYTES &&
      array_reserve(&survey->mappings, &survey->capacity, survey->count + 1, sizeof mapping) == 0 &&
      (mapping.path = strdup(mapping.path)))
    survey->mappings[survey->count++] = mapping;
  else
    survey->left_out++;
  return 0;
}

static void read_mappings(uint32_t pid, size_t max_mappings, struct survey *survey) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/maps", pid);
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    survey->forbidden = errno == EACCES;
  else
    lines_read(fd, UINT64_MAX, false, add_line,
               &(struct listing){.survey = survey, .pid = pid, .max_mappings = max_mappings});
}

void survey_take(uint32_t pid, uint32_t tid, size_t max_mappings, struct survey *ret) {
  read_mappings(pid, max_mappings, ret);
  if (!ret->count && tid && tid != pid)
    read_mappings(tid, max_mappings, ret);
  read_name(pid, ret->name);
}

void survey_deinit(struct survey *survey) {
  for (size_t i = 0; i < survey->count; i++)
    free((char *)survey->mappings[i].path);
  free(survey->mappings);
  *survey = (struct survey){0};
}
