#include "output/reports/source_lines.h"

#include "base/util.h"
#include "samples/record.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define BUILD_ID_BYTES_MAX 64

struct query {
  uint64_t address;
  uint32_t build_id, file, frame;
};

/* The queries about one build, by address. */
struct batch {
  struct source_lines *lines;
  const struct query *queries;
  size_t count;
  const char *build_id;
  char debug_link[NAME_MAX + 1];
  bool answered;
  int error;
};

static bool has_build_id(Elf *elf, const char *expected) {
  const void *bytes;
  ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  char hex[2 * BUILD_ID_BYTES_MAX + 1] = "";
  for (ssize_t i = 0; i < SMALLER(size, BUILD_ID_BYTES_MAX); i++)
    sprintf(hex + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
  /* The kernel's records hold only the start of a longer one. */
  return strcmp(hex, expected) == 0 ||
         (strlen(expected) == 2 * BUILD_ID_MAX && strncmp(hex, expected, 2 * BUILD_ID_MAX) == 0);
}

static size_t first_query_from(const struct batch *batch, uint64_t address) {
  size_t low = 0, high = batch->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (batch->queries[middle].address < address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void answer(struct batch *batch, Dwarf_Die *unit, const struct query *query) {
  Dwarf_Line *row = dwarf_getsrc_die(unit, query->address);
  const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
  int number;
  if (!file || dwarf_lineno(row, &number) != 0 || number <= 0)
    return;
  struct source_line *line = &batch->lines->by_frame[query->frame];
  if (intern_add(&batch->lines->files, file, strlen(file), &line->file) < 0)
    batch->error = -ENOMEM;
  else
    line->line = (uint32_t)number;
}

/* Goes by each unit's own ranges, since clang writes no .debug_aranges. */
static void answer_all(struct batch *batch, Dwarf *dwarf) {
  Dwarf_Die unit;
  for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
    batch->answered = true;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;) {
      /* Linkers move the ranges of the code that they discard to 0 or 1. */
      size_t i = start > 1 ? first_query_from(batch, start) : batch->count;
      for (; i < batch->count && batch->queries[i].address < end; i++)
        answer(batch, &unit, &batch->queries[i]);
    }
  }
}

static void try_elf(struct batch *batch, Elf *elf) {
  GElf_Word checksum;
  const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
  if (link && !batch->debug_link[0] && !strchr(link, '/'))
    snprintf(batch->debug_link, sizeof batch->debug_link, "%s", link);
  Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
  if (dwarf)
    answer_all(batch, dwarf);
  dwarf_end(dwarf);
}

/* A recorded path may by now be anything, and merely opening a device or a pipe has effects. */
static int open_regular(const char *path) {
  struct stat status;
  CLEANUP_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
  if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
    return -1;
  char pinned[32];
  snprintf(pinned, sizeof pinned, "/proc/self/fd/%d", handle);
  return open(pinned, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void try_path(struct batch *batch, const char *path) {
  CLEANUP_CLOSE int fd = batch->answered || path[0] != '/' ? -1 : open_regular(path);
  Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
  if (elf && has_build_id(elf, batch->build_id))
    try_elf(batch, elf);
  elf_end(elf);
}

/* The file itself, then the places where gdb looks for its debug file. */
static void search(struct batch *batch, const char *path) {
  static const char *const around_directory[][2] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_ROOT, "/"}};
  const char *id = batch->build_id, *slash = strrchr(path, '/');
  char candidate[PATH_MAX];
  if (strlen(id) < 4 || id[strspn(id, "0123456789abcdef")])
    return;
  try_path(batch, path);
  snprintf(candidate, sizeof candidate, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
  try_path(batch, candidate);
  for (size_t i = 0; slash && batch->debug_link[0] && i < ARRAY_LENGTH(around_directory); i++) {
    snprintf(candidate, sizeof candidate, "%s%.*s%s%s", around_directory[i][0], (int)(slash - path),
             path, around_directory[i][1], batch->debug_link);
    try_path(batch, candidate);
  }
}

static int compare_files(const struct query *a, const struct query *b) {
  if (a->build_id != b->build_id)
    return a->build_id < b->build_id ? -1 : 1;
  return (a->file > b->file) - (a->file < b->file);
}

static int compare_queries(const void *left, const void *right) {
  const struct query *a = left, *b = right;
  int order = compare_files(a, b);
  return order ? order : (a->address > b->address) - (a->address < b->address);
}

int source_lines_init(struct source_lines *lines, const struct profile *profile,
                      const bool *wanted) {
  intern_init(&lines->files, 0, SIZE_MAX);
  lines->by_frame = calloc(profile->frames.count + 1, sizeof *lines->by_frame);
  CLEANUP_FREE struct query *queries = calloc(profile->frames.count + 1, sizeof *queries);
  if (!lines->by_frame || !queries)
    return -ENOMEM;
  size_t count = 0;
  for (uint32_t id = 0; id < profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(profile, id);
    /* A kernel's addresses are not those of its file: it is moved at each boot. */
    if (wanted[id] && frame.kind == FRAME_USER && frame.address &&
        frame.build_id != PROFILE_NO_TEXT)
      queries[count++] = (struct query){frame.address, frame.build_id, frame.file, id};
  }
  qsort(queries, count, sizeof *queries, compare_queries);
  elf_version(EV_CURRENT);
  for (size_t first = 0; first < count;) {
    struct batch batch = {.lines = lines, .queries = queries + first};
    batch.build_id = profile_text(profile, queries[first].build_id);
    while (first + batch.count < count &&
           compare_files(batch.queries, batch.queries + batch.count) == 0)
      batch.count++;
    search(&batch, profile_text(profile, queries[first].file));
    if (batch.error < 0)
      return batch.error;
    first += batch.count;
  }
  return 0;
}

void source_lines_deinit(struct source_lines *lines) {
  free(lines->by_frame);
  lines->by_frame = NULL;
  intern_deinit(&lines->files);
}

const char *source_lines_file(const struct source_lines *lines, struct source_line line) {
  return intern_key(&lines->files, line.file, NULL);
}
