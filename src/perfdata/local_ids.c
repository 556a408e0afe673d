#include "perfdata/local_ids.h"

#include "base/clock.h"
#include "base/util.h"
#include "dso/dso_file.h"
#include "perfdata/build_ids.h"
#include "samples/build_id.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define TABLE_MAX_BYTES (16 * MIB)

struct local_file {
  struct file_identity identity; /* without a build-id when it cannot be trusted */
  uint32_t generation;           /* 0 when the file system does not tell */
};

void local_ids_init(struct local_ids *ids, uint64_t captured_ns) {
  ids->captured_ns = captured_ns;
  intern_init(&ids->by_path, sizeof(struct local_file), TABLE_MAX_BYTES);
}

void local_ids_deinit(struct local_ids *ids) {
  intern_deinit(&ids->by_path);
}

static void copy_id(const struct file_identity *from, struct file_identity *to) {
  memcpy(to->build_id, from->build_id, sizeof to->build_id);
  to->build_id_size = from->build_id_size;
}

static void identify_file(struct symbolizer *symbolizer, const char *path, uint64_t captured_ns,
                          struct local_file *ret) {
  struct stat status;
  if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
    return;
  uint64_t changed_ns =
      (uint64_t)status.st_ctim.tv_sec * NS_PER_S + (uint64_t)status.st_ctim.tv_nsec;
  CLEANUP_CLOSE int fd =
      changed_ns <= captured_ns ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  struct file_identity found;
  if (fd < 0 || dso_file_read_build_id(symbolizer, fd, &found) < 0)
    return;
  long generation = 0;
  if (ioctl(fd, FS_IOC_GETVERSION, &generation) == 0)
    ret->generation = (uint32_t)generation;
  ret->identity.inode = status.st_ino;
  copy_id(&found, &ret->identity);
}

static void identify_vdso(struct symbolizer *symbolizer, struct file_identity *ret) {
  struct file_identity found;
  if (dso_file_read_build_id(symbolizer, -1, &found) == 0)
    copy_id(&found, ret);
}

static void identify(const struct local_ids *ids, struct symbolizer *symbolizer,
                     const struct mapping_record *mapping, struct local_file *ret) {
  bool since_boot = ids->captured_ns > clock_wall_ns() - clock_read_ns(CLOCK_BOOTTIME);
  if (mapping->path[0] == '/')
    identify_file(symbolizer, mapping->path, ids->captured_ns, ret);
  else if (since_boot && mapping_is_kernel_image(mapping))
    build_id_of_kernel(&ret->identity);
  else if (since_boot && strcmp(mapping->path, "[vdso]") == 0)
    identify_vdso(symbolizer, &ret->identity);
}

void local_ids_fill(struct local_ids *ids, struct symbolizer *symbolizer, uint64_t generation,
                    struct mapping_record *mapping) {
  /* A 32-bit process has a vdso of its own. */
  if (mapping->path[0] != '/' && mapping->start <= UINT32_MAX)
    return;
  uint32_t index;
  int added = intern_add(&ids->by_path, mapping->path, strlen(mapping->path), &index);
  if (added < 0)
    return;
  struct local_file *file = intern_value(&ids->by_path, index);
  if (added)
    identify(ids, symbolizer, mapping, file);
  /* Devices are not compared: btrfs and overlayfs give stat and perf different ones. */
  if (file->identity.inode == mapping->file.inode &&
      (!generation || !file->generation || generation == file->generation))
    copy_id(&file->identity, &mapping->file);
}
