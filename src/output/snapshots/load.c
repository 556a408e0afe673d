#include "output/snapshots/snapshot.h"

#include "base/array.h"
#include "base/cursor.h"
#include "output/snapshots/decode.h"
#include "output/snapshots/packed.h"

#include <endian.h>
#include <sys/stat.h>
#include <zstd.h>
#include <zstd_errors.h>

/* A skippable frame's magic number and size. */
#define SKIPPABLE_HEADER_SIZE 8

struct contents {
  uint8_t *bytes;
  size_t size, capacity;
};

static bool has_magic(const void *bytes, size_t size, uint32_t magic) {
  struct cursor cursor = cursor_over(bytes, size);
  return le32toh(cursor_u32(&cursor)) == magic;
}

bool snapshot_has_magic(const void *bytes, size_t size) {
  return has_magic(bytes, size, ZSTD_MAGICNUMBER);
}

static int read_contents(int fd, size_t max_bytes, struct contents *file, struct problem *problem) {
  struct stat status;
  size_t expected = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
  if (expected > max_bytes)
    return -EFBIG;
  for (;;) {
    size_t wanted = LARGER(expected, file->size) + 1;
    if (array_reserve(&file->bytes, &file->capacity, wanted, 1) < 0)
      return -ENOMEM;
    ssize_t count =
        TEMP_FAILURE_RETRY(read(fd, file->bytes + file->size, file->capacity - file->size));
    if (count < 0)
      return problem_set(problem, negative_errno(), "%s", strerror(errno));
    if (!count)
      return 0;
    file->size += (size_t)count;
    if (file->size >= SNAPSHOT_MAGIC_SIZE && !snapshot_has_magic(file->bytes, file->size))
      return problem_set(problem, -EBADMSG, "not a snapshot: it is not a zstd file");
    if (file->size > max_bytes)
      return -EFBIG;
  }
}

/* Where the last frame begins if it is that of the stacks, and otherwise the file's size. */
static size_t find_stacks(const struct contents *file) {
  for (size_t at = 0; at < file->size;) {
    size_t size = ZSTD_findFrameCompressedSize(file->bytes + at, file->size - at);
    if (ZSTD_isError(size))
      break;
    if (at + size == file->size && has_magic(file->bytes + at, size, SNAPSHOT_STACKS_MAGIC))
      return at;
    at += size;
  }
  return file->size;
}

static int unpack_stacks(const uint8_t *compressed, size_t size, struct stack_tables *tables) {
  unsigned long long unpacked_size = ZSTD_getFrameContentSize(compressed, size);
  if (unpacked_size == ZSTD_CONTENTSIZE_ERROR || unpacked_size == ZSTD_CONTENTSIZE_UNKNOWN)
    return -EBADMSG;
  if (unpacked_size > tables->bytes_left)
    return -EFBIG;
  CLEANUP_FREE uint8_t *bytes = malloc(unpacked_size + 1);
  if (!bytes)
    return -ENOMEM;
  size_t result = ZSTD_decompress(bytes, unpacked_size, compressed, size);
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
    return -ENOMEM;
  return ZSTD_isError(result) ? -EBADMSG : packed_read(bytes, result, tables);
}

static int decode(struct snapshot *snapshot, const struct contents *file, struct problem *problem) {
  size_t json_size = find_stacks(file);
  int version = decode_json(file->bytes, json_size, snapshot, problem);
  if (version < 0 || version == 1)
    return SMALLER(version, 0);
  if (json_size == file->size)
    return problem_set(
        problem, -EBADMSG,
        "damaged snapshot: its stacks are missing; was it cut short or compressed again?");
  size_t start = json_size + SKIPPABLE_HEADER_SIZE;
  int error = -EBADMSG;
  if (!snapshot->tables.text_count)
    error = unpack_stacks(file->bytes + start, file->size - start, &snapshot->tables);
  if (error == -EBADMSG)
    problem_set(problem, error, "damaged snapshot: its stacks cannot be read");
  return error;
}

int snapshot_load(struct snapshot *snapshot, int fd, size_t max_bytes, struct problem *problem) {
  *snapshot = (struct snapshot){.tables = {.bytes_left = max_bytes}};
  struct contents file = {0};
  int error = recording_create(max_bytes, &snapshot->summary);
  if (!error)
    error = read_contents(fd, max_bytes, &file, problem);
  if (!error)
    error = decode(snapshot, &file, problem);
  free(file.bytes);
  if (error == -EFBIG)
    return problem_set(problem, error, "it needs over %zu MiB of memory", max_bytes / MIB);
  return error == -ENOMEM ? problem_set(problem, error, "%s", strerror(ENOMEM)) : error;
}

void snapshot_deinit(struct snapshot *snapshot) {
  recording_destroy(snapshot->summary);
  snapshot->summary = NULL;
  tables_deinit(&snapshot->tables);
}

bool snapshot_fits(const struct snapshot *snapshot, const struct recording *into) {
  return recording_has_room(into, snapshot->summary) &&
         tables_fit(&snapshot->tables, &into->profile);
}

int snapshot_add_to(const struct snapshot *snapshot, struct recording *into) {
  recording_merge(into, snapshot->summary);
  return tables_add_to(&snapshot->tables, &into->profile);
}
