#include "perfdata/local_ids.h"

#include "base/clock.h"
#include "base/file.h"
#include "perfdata/build_ids.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define TABLE_MAX_BYTES (16 * MIB)
#define NOTES_MAX_SIZE (64 * KIB)

struct local_file {
  struct file_identity identity; /* without a build-id when it cannot be trusted */
  uint32_t generation;           /* 0 when the file system does not tell */
};

void local_ids_init(struct local_ids *ids, uint64_t captured_ns) {
  ids->captured_ns = captured_ns;
  intern_init(&ids->by_path, sizeof(struct local_file), TABLE_MAX_BYTES);
  elf_version(EV_CURRENT);
}

void local_ids_deinit(struct local_ids *ids) {
  intern_deinit(&ids->by_path);
}

static void set_id(struct file_identity *identity, const void *id, ssize_t size) {
  if (size <= 0 || !id)
    return;
  identity->build_id_size = (uint32_t)SMALLER(size, BUILD_ID_MAX);
  memcpy(identity->build_id, id, identity->build_id_size);
}

static void take_id(Elf *elf, struct file_identity *ret) {
  const void *id = NULL;
  ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
  set_id(ret, id, size);
  elf_end(elf);
}

static void identify_file(const char *path, uint64_t captured_ns, struct local_file *ret) {
  struct stat status;
  if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
    return;
  uint64_t changed_ns =
      (uint64_t)status.st_ctim.tv_sec * NS_PER_S + (uint64_t)status.st_ctim.tv_nsec;
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0 || changed_ns > captured_ns)
    return;
  long generation = 0;
  if (ioctl(fd, FS_IOC_GETVERSION, &generation) == 0)
    ret->generation = (uint32_t)generation;
  ret->identity.inode = status.st_ino;
  take_id(elf_begin(fd, ELF_C_READ, NULL), &ret->identity);
}

static void identify_kernel(struct file_identity *ret) {
  CLEANUP_FREE char *text = NULL;
  size_t size;
  if (file_read("/sys/kernel/notes", NOTES_MAX_SIZE, &text, &size) < 0)
    return;
  for (struct cursor notes = cursor_over(text, size); notes.left && !notes.overrun;) {
    Elf64_Nhdr note;
    cursor_copy(&notes, &note, sizeof note);
    const void *name = cursor_take(&notes, (note.n_namesz + UINT64_C(3)) / 4, 4);
    const void *id = cursor_take(&notes, (note.n_descsz + UINT64_C(3)) / 4, 4);
    if (name && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
      set_id(ret, id, note.n_descsz);
  }
}

static void identify_vdso(struct file_identity *ret) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands it over as a number. */
  const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
  if (!image)
    return;
  size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
  CLEANUP_FREE char *copy = malloc(size);
  if (copy)
    take_id(elf_memory(memcpy(copy, image, size), size), ret);
}

static void identify(const struct local_ids *ids, const struct mapping_record *mapping,
                     struct local_file *ret) {
  bool since_boot = ids->captured_ns > clock_wall_ns() - clock_read_ns(CLOCK_BOOTTIME);
  if (mapping->path[0] == '/')
    identify_file(mapping->path, ids->captured_ns, ret);
  else if (since_boot && mapping_is_kernel_image(mapping))
    identify_kernel(&ret->identity);
  else if (since_boot && strcmp(mapping->path, "[vdso]") == 0)
    identify_vdso(&ret->identity);
}

void local_ids_fill(struct local_ids *ids, uint64_t generation, struct mapping_record *mapping) {
  /* A 32-bit process has a vdso of its own. */
  if (mapping->path[0] != '/' && mapping->start <= UINT32_MAX)
    return;
  uint32_t index;
  int added = intern_add(&ids->by_path, mapping->path, strlen(mapping->path), &index);
  if (added < 0)
    return;
  struct local_file *file = intern_value(&ids->by_path, index);
  if (added)
    identify(ids, mapping, file);
  /* Devices are not compared: btrfs and overlayfs give stat and perf different ones. */
  if (file->identity.inode == mapping->file.inode &&
      (!generation || !file->generation || generation == file->generation))
    set_id(&mapping->file, file->identity.build_id, file->identity.build_id_size);
}
