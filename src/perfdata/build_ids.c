#include "perfdata/build_ids.h"

#include "base/util.h"
#include "perfdata/format.h"

#include <errno.h>

#define TABLE_MAX_BYTES (64 * MIB)
#define ID_FIELD_SIZE 24

struct listed_id {
  uint8_t bytes[BUILD_ID_MAX];
  uint32_t size; /* 0 when different files had this path */
};

void build_ids_init(struct build_ids *ids) {
  intern_init(&ids->by_path, sizeof(struct listed_id), TABLE_MAX_BYTES);
}

void build_ids_deinit(struct build_ids *ids) {
  intern_deinit(&ids->by_path);
}

static struct listed_id decode_id(uint16_t misc, const uint8_t *field) {
  static const uint8_t padding[4];
  struct listed_id id = {.size = BUILD_ID_MAX};
  if (misc & MISC_BUILD_ID_SIZE)
    id.size = SMALLER(field[BUILD_ID_MAX], BUILD_ID_MAX);
  else /* Before Linux 5.11, perf padded a short id with zeros and kept no size. */
    while (id.size && memcmp(field + id.size - sizeof padding, padding, sizeof padding) == 0)
      id.size -= sizeof padding;
  memcpy(id.bytes, field, id.size);
  return id;
}

/* Where perf found a vmlinux, it lists the kernel under that file's path. */
static bool names_kernel_image(const char *path) {
  return path[0] == '/' && !strstr(path, ".ko");
}

static int add_id(struct build_ids *ids, uint16_t misc, const uint8_t *field, const char *path) {
  unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
  if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
    return 0;
  if (mode == PERF_RECORD_MISC_KERNEL && names_kernel_image(path))
    path = KERNEL_PATH;
  uint32_t index;
  int added = intern_add(&ids->by_path, path, strlen(path), &index);
  if (added < 0)
    return added == -ENOSPC ? -EBADMSG : added;
  struct listed_id id = decode_id(misc, field), *listed = intern_value(&ids->by_path, index);
  if (added)
    *listed = id;
  else if (memcmp(listed, &id, sizeof id) != 0)
    listed->size = 0;
  return 0;
}

int build_ids_read(struct build_ids *ids, struct cursor records) {
  while (records.left) {
    struct perf_event_header header;
    cursor_copy(&records, &header, sizeof header);
    size_t size = header.size - sizeof header;
    const void *bytes = cursor_take(&records, size, 1);
    if (!bytes)
      return -EBADMSG;
    struct cursor body = cursor_over(bytes, size);
    cursor_u32(&body); /* the machine's pid */
    const uint8_t *field = cursor_take(&body, ID_FIELD_SIZE, 1);
    const char *path = cursor_string(&body);
    int error = path ? add_id(ids, header.misc, field, path) : -EBADMSG;
    if (error < 0)
      return error;
  }
  return 0;
}

bool mapping_is_kernel_image(const struct mapping_record *mapping) {
  return mapping->kernel && starts_with(mapping->path, KERNEL_PATH);
}

void build_ids_fill(const struct build_ids *ids, struct mapping_record *mapping) {
  const char *path = mapping_is_kernel_image(mapping) ? KERNEL_PATH : mapping->path;
  uint32_t index;
  if (mapping->file.build_id_size || !intern_find(&ids->by_path, path, strlen(path), &index))
    return;
  const struct listed_id *listed = intern_value(&ids->by_path, index);
  memcpy(mapping->file.build_id, listed->bytes, listed->size);
  mapping->file.build_id_size = listed->size;
}
