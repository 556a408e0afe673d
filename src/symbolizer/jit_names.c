#include "symbolizer/jit_names.h"

#include "base/array.h"
#include "base/util.h"
#include "symbolizer/hex.h"

#include <ctype.h>
#include <sys/stat.h>

/* A line or a record is read up to this length. */
#define ENTRY_MAX_BYTES (2 * KIB)
#define CHUNK_BYTES (64 * KIB)
/* Bounds the time of one update. The next one goes on. */
#define UPDATE_MAX_BYTES (256 * MIB)
#define UNSORTED_SEARCH_MAX 4096

#define DUMP_MAGIC 0x4A695444
enum { DUMP_CODE_LOAD, DUMP_CODE_MOVE };

struct jit_range {
  uint64_t start, size;
  uint64_t listed_at; /* offset in the file, so greater is newer */
  uint64_t named_at;  /* the same, unless the code has moved since */
};

struct dump_header {
  uint32_t magic, version, size;
};

struct dump_record {
  uint32_t kind, size;
  uint64_t time;
  uint32_t pid, tid;
  uint64_t virtual_address;
  union {
    struct {
      uint64_t start, size, index; /* the name follows */
    } load;
    struct {
      uint64_t old_start, start, size;
    } move;
  };
};

#define DUMP_PREFIX_BYTES offsetof(struct dump_record, pid)

void jit_names_init(struct jit_names *names, enum jit_format format, size_t max_bytes) {
  /* The array grows by doubling. */
  size_t max_ranges = max_bytes / 2 / sizeof *names->ranges;
  *names = (struct jit_names){.format = format, .max_ranges = LARGER(max_ranges, (size_t)2)};
}

void jit_names_deinit(struct jit_names *names) {
  free(names->ranges);
  *names = (struct jit_names){.format = names->format, .max_ranges = names->max_ranges};
}

size_t jit_names_bytes(const struct jit_names *names) {
  return names->capacity * sizeof *names->ranges;
}

static int compare_numbers(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

static int compare_starts(const void *left, const void *right) {
  const struct jit_range *a = left, *b = right;
  int order = compare_numbers(a->start, b->start);
  return order ? order : compare_numbers(a->listed_at, b->listed_at);
}

static int compare_newest_first(const void *left, const void *right) {
  const struct jit_range *a = left, *b = right;
  return compare_numbers(b->listed_at, a->listed_at);
}

static bool holds(const struct jit_range *range, uint64_t address) {
  return address - range->start < range->size;
}

/* Code that newer code overlaps is gone, all of it. */
static void remove_overwritten(struct jit_names *names) {
  size_t kept = 0;
  for (size_t i = 0; i < names->count; i++) {
    struct jit_range next = names->ranges[i];
    if (!kept || !holds(&names->ranges[kept - 1], next.start))
      names->ranges[kept++] = next;
    else if (next.listed_at > names->ranges[kept - 1].listed_at)
      names->ranges[kept - 1] = next;
  }
  names->count = kept;
  names->sorted = kept;
}

/* Sorts what is new, and merges it in from the back. */
static int sort_in(struct jit_names *names) {
  size_t old = names->sorted, added = names->count - old;
  if (!added)
    return 0;
  CLEANUP_FREE struct jit_range *fresh = malloc(added * sizeof *fresh);
  if (!fresh)
    return -ENOMEM;
  memcpy(fresh, names->ranges + old, added * sizeof *fresh);
  qsort(fresh, added, sizeof *fresh, compare_starts);
  for (size_t to = names->count; added;) {
    if (old && compare_starts(&names->ranges[old - 1], &fresh[added - 1]) > 0)
      names->ranges[--to] = names->ranges[--old];
    else
      names->ranges[--to] = fresh[--added];
  }
  remove_overwritten(names);
  return 0;
}

static int make_room(struct jit_names *names) {
  size_t allowed = names->max_ranges - 1 - names->max_ranges / 4;
  int error = sort_in(names);
  if (error < 0 || names->count <= allowed)
    return error;
  qsort(names->ranges, names->count, sizeof *names->ranges, compare_newest_first);
  qsort(names->ranges, allowed, sizeof *names->ranges, compare_starts);
  names->dropped += names->count - allowed;
  names->count = allowed;
  names->sorted = allowed;
  return 0;
}

static int add_range(struct jit_names *names, struct jit_range range) {
  if (!range.size || range.start + range.size < range.start)
    return 0;
  int error = names->count < names->max_ranges ? 0 : make_room(names);
  if (!error)
    error = array_reserve(&names->ranges, &names->capacity, names->count + 1, sizeof range);
  if (!error)
    names->ranges[names->count++] = range;
  return error;
}

static const struct jit_range *find_range(const struct jit_names *names, uint64_t address) {
  for (size_t i = names->count; i > names->sorted; i--)
    if (holds(&names->ranges[i - 1], address))
      return &names->ranges[i - 1];
  size_t low = 0, high = names->sorted;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (names->ranges[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low && holds(&names->ranges[low - 1], address) ? &names->ranges[low - 1] : NULL;
}

/* "START SIZE NAME", where the name may hold spaces. Returns the name, or NULL. */
static const char *parse_line(const char *line, struct jit_range *ret) {
  bool valid = take_hex(&line, &ret->start) && take_hex(&line, &ret->size);
  return valid && strcspn(line, "\r") ? line : NULL;
}

/* A line that fills a whole chunk is taken for ended there; its rest will not parse. */
static int read_lines(struct jit_names *names, char *chunk, size_t size) {
  char *line = chunk, *end = chunk + size;
  for (char *newline = memchr(line, '\n', size); newline;
       newline = memchr(line, '\n', (size_t)(end - line))) {
    *newline = '\0';
    struct jit_range range = {.listed_at = names->consumed, .named_at = names->consumed};
    int error = parse_line(line, &range) ? add_range(names, range) : 0;
    if (error < 0)
      return error;
    names->consumed += (uint64_t)(newline + 1 - line);
    line = newline + 1;
  }
  if (line == chunk && size == CHUNK_BYTES)
    names->consumed += size;
  return 0;
}

static int add_moved(struct jit_names *names, const struct dump_record *record) {
  int error = names->count - names->sorted > UNSORTED_SEARCH_MAX ? sort_in(names) : 0;
  const struct jit_range *old = error < 0 ? NULL : find_range(names, record->move.old_start);
  if (!old || old->start != record->move.old_start)
    return error;
  return add_range(names, (struct jit_range){record->move.start, record->move.size, names->consumed,
                                             old->named_at});
}

static int add_record(struct jit_names *names, const struct dump_record *record) {
  if (record->size < sizeof *record)
    return 0;
  if (record->kind == DUMP_CODE_LOAD)
    return add_range(names, (struct jit_range){record->load.start, record->load.size,
                                               names->consumed, names->consumed});
  return record->kind == DUMP_CODE_MOVE ? add_moved(names, record) : 0;
}

static int read_dump_header(struct jit_names *names, const char *chunk, size_t size,
                            uint64_t file_size) {
  struct dump_header header;
  if (size < sizeof header)
    return 0;
  memcpy(&header, chunk, sizeof header);
  if (header.magic != DUMP_MAGIC || header.size < sizeof header)
    return -EBADMSG;
  if (header.size <= file_size)
    names->consumed = header.size;
  return 0;
}

/* A record holds its code too, so only its beginning need lie in the chunk. */
static int read_records(struct jit_names *names, const char *chunk, size_t size,
                        uint64_t file_size) {
  if (!names->consumed)
    return read_dump_header(names, chunk, size, file_size);
  for (uint64_t at = 0; at + DUMP_PREFIX_BYTES <= size;) {
    struct dump_record record = {0};
    memcpy(&record, chunk + at, SMALLER(sizeof record, size - at));
    if (record.size < DUMP_PREFIX_BYTES)
      return -EBADMSG;
    if (names->consumed + record.size > file_size ||
        at + SMALLER(sizeof record, record.size) > size)
      return 0;
    int error = add_record(names, &record);
    if (error < 0)
      return error;
    at += record.size;
    names->consumed += record.size;
  }
  return 0;
}

static int read_added(struct jit_names *names, int fd, uint64_t file_size) {
  CLEANUP_FREE char *chunk = malloc(CHUNK_BYTES);
  if (!chunk)
    return -ENOMEM;
  for (size_t read = 0; names->consumed < file_size && read < UPDATE_MAX_BYTES;) {
    uint64_t before = names->consumed;
    ssize_t size = pread(fd, chunk, CHUNK_BYTES, (off_t)before);
    if (size < 0)
      return negative_errno();
    read += (size_t)size;
    int error = names->format == JIT_DUMP ? read_records(names, chunk, (size_t)size, file_size)
                                          : read_lines(names, chunk, (size_t)size);
    if (error < 0 || names->consumed == before)
      return error;
  }
  return 0;
}

static bool read_tail(const struct jit_names *names, int fd, uint8_t ret[sizeof names->tail]) {
  size_t size = SMALLER(names->consumed, sizeof names->tail);
  memset(ret, 0, sizeof names->tail);
  return pread(fd, ret, size, (off_t)(names->consumed - size)) == (ssize_t)size;
}

int jit_names_update(struct jit_names *names, int fd) {
  struct stat status;
  if (fstat(fd, &status) < 0)
    return negative_errno();
  uint8_t tail[sizeof names->tail];
  if (!read_tail(names, fd, tail) || memcmp(tail, names->tail, sizeof tail) != 0)
    jit_names_deinit(names);
  int error = read_added(names, fd, (uint64_t)status.st_size);
  read_tail(names, fd, names->tail);
  int sort_error = sort_in(names);
  return error < 0 ? error : sort_error;
}

/* V8 puts the tier before a function's name ("JS:*run"), which would split it four ways. */
static const char *without_tier(const char *name) {
  static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:"};
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
    size_t length = strlen(kinds[i]);
    if (!strncmp(name, kinds[i], length))
      return name + length + strspn(name + length, "~^+*' ");
  }
  return name;
}

/* These two return NULL if the entry is no longer the one that was indexed. */
static const char *name_in_line(char *entry, const struct jit_range *range) {
  struct jit_range listed;
  entry[strcspn(entry, "\r\n")] = '\0';
  const char *name = parse_line(entry, &listed);
  return name && listed.start == range->start && listed.size == range->size ? name : NULL;
}

static const char *name_in_record(char *entry, size_t size, const struct jit_range *range) {
  struct dump_record record;
  if (size < sizeof record)
    return NULL;
  memcpy(&record, entry, sizeof record);
  bool moved = range->named_at != range->listed_at;
  if (record.kind != DUMP_CODE_LOAD || record.size < sizeof record ||
      (!moved && record.load.start != range->start))
    return NULL;
  entry[SMALLER(size, record.size)] = '\0';
  return entry + sizeof record;
}

bool jit_names_find(const struct jit_names *names, int fd, uint64_t address, char *ret,
                    size_t size) {
  const struct jit_range *range = find_range(names, address);
  char entry[ENTRY_MAX_BYTES + 1];
  ssize_t length = range ? pread(fd, entry, ENTRY_MAX_BYTES, (off_t)range->named_at) : 0;
  if (length <= 0)
    return false;
  entry[length] = '\0';
  const char *name = names->format == JIT_DUMP ? name_in_record(entry, (size_t)length, range)
                                               : name_in_line(entry, range);
  if (!name)
    return false;
  name = without_tier(name);
  size_t kept = strnlen(name, size - 1);
  for (size_t i = 0; i < kept; i++)
    ret[i] = iscntrl((unsigned char)name[i]) ? '?' : name[i];
  ret[kept] = '\0';
  return kept > 0;
}
