#include "stacks/proc_maps.h"

#include "base/array.h"
#include "base/file.h"
#include "base/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DELETED_SUFFIX " (deleted)"
#define PATHS_MAX_BYTES MIB
/* Aligning a segment for huge pages leaves less than one of them unmapped before it. */
#define SEGMENT_GAP_MAX_BYTES (2 * MIB)

size_t mapped_path_length(const char *path) {
  size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
  return length > suffix && !strcmp(path + length - suffix, DELETED_SUFFIX) ? length - suffix
                                                                            : length;
}

static void name_after(char name[PROCESS_NAME_SIZE], const char *path) {
  const char *file = basename(path);
  snprintf(name, PROCESS_NAME_SIZE, "%.*s", (int)mapped_path_length(file), file);
}

void process_name_complete(char name[PROCESS_NAME_SIZE], const char *path) {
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
    process_name_complete(ret, path);
  else
    name_after(ret, path);
}

bool mapped_path_is_anonymous(const char *path) {
  return path[0] != '/' || starts_with(path, "//anon") || starts_with(path, "/dev/zero") ||
         starts_with(path, "/anon_hugepage") || starts_with(path, "/SYSV") ||
         starts_with(basename(path), "libhugetlbfs.tmp.");
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH", as in proc(5). */
static bool parse_mapping(char *line, struct mapping_record *ret) {
  char *at = line;
  ret->start = strtoull(at, &at, 16);
  if (*at != '-')
    return false;
  ret->length = strtoull(at + 1, &at, 16) - ret->start;
  if (strnlen(at, 6) < 6)
    return false;
  ret->executable = at[3] == 'x';
  ret->file_offset = strtoull(at + 6, &at, 16);
  ret->file.major = (uint32_t)strtoul(at, &at, 16);
  if (*at != ':')
    return false;
  ret->file.minor = (uint32_t)strtoul(at + 1, &at, 16);
  ret->file.inode = strtoull(at, &at, 10);
  ret->path = at + strspn(at, " ");
  return true;
}

struct listing {
  struct proc_maps *maps;
  uint32_t pid;
  size_t max_mappings, path_bytes;
  /* The file whose first byte was mapped last, and the end of what has followed closely. */
  struct file_identity image;
  uint64_t image_start, image_end;
  size_t first_hole; /* the anonymous mappings from this one on have followed its last part */
};

static bool is_same_file(const struct file_identity *a, const struct file_identity *b) {
  return a->inode == b->inode && a->major == b->major && a->minor == b->minor;
}

/* Anonymous code that fills a hole between two parts of one file is a copy of that file's code, as
 * programs make to have it on huge pages. */
static void fill_holes(struct listing *listing, const struct mapping_record *after) {
  for (size_t i = listing->first_hole; i < listing->maps->count; i++) {
    struct proc_mapping *hole = &listing->maps->mappings[i];
    char *path = strdup(after->path);
    if (!path)
      return;
    free((char *)hole->record.path);
    listing->path_bytes += strlen(path);
    hole->record.path = path;
    hole->record.file = after->file;
    hole->record.file_offset = hole->record.start - listing->image_start;
    hole->is_copy = true;
  }
}

static void follow_image(struct listing *listing, const struct mapping_record *mapping) {
  bool anonymous = mapped_path_is_anonymous(mapping->path);
  bool adjoins = listing->image_end && mapping->start - listing->image_end < SEGMENT_GAP_MAX_BYTES;
  bool continues = adjoins && (anonymous || is_same_file(&listing->image, &mapping->file));
  if (!anonymous && !mapping->file_offset) {
    listing->image = mapping->file;
    listing->image_start = mapping->start;
    continues = true;
  } else if (!anonymous && continues && listing->path_bytes < PATHS_MAX_BYTES) {
    fill_holes(listing, mapping);
  }
  listing->image_end = continues ? mapping->start + mapping->length : 0;
}

static void keep_mapping(struct listing *listing, struct mapping_record mapping) {
  struct proc_maps *maps = listing->maps;
  listing->path_bytes += strlen(mapping.path);
  bool fits =
      maps->count < listing->max_mappings && listing->path_bytes < PATHS_MAX_BYTES &&
      array_reserve(&maps->mappings, &maps->capacity, maps->count + 1, sizeof *maps->mappings) == 0;
  mapping.path = fits ? strdup(mapping.path) : NULL;
  if (mapping.path)
    maps->mappings[maps->count++] = (struct proc_mapping){.record = mapping};
  else
    maps->left_out++;
}

static int add_line(char *line, void *context) {
  struct listing *listing = context;
  struct mapping_record mapping = {.pid = listing->pid};
  if (!parse_mapping(line, &mapping))
    return 0;
  follow_image(listing, &mapping);
  if (mapping.executable)
    keep_mapping(listing, mapping);
  if (!mapped_path_is_anonymous(mapping.path))
    listing->first_hole = listing->maps->count;
  return 0;
}

static void read_mappings(uint32_t pid, size_t max_mappings, struct proc_maps *maps) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/maps", pid);
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    maps->forbidden = errno == EACCES;
  else
    lines_read(fd, UINT64_MAX, false, add_line,
               &(struct listing){.maps = maps, .pid = pid, .max_mappings = max_mappings});
}

void proc_maps_read(uint32_t pid, uint32_t tid, size_t max_mappings, struct proc_maps *ret) {
  read_mappings(pid, max_mappings, ret);
  if (!ret->count && tid && tid != pid)
    read_mappings(tid, max_mappings, ret);
  read_name(pid, ret->name);
}

void proc_maps_deinit(struct proc_maps *maps) {
  for (size_t i = 0; i < maps->count; i++)
    free((char *)maps->mappings[i].record.path);
  free(maps->mappings);
  *maps = (struct proc_maps){0};
}
