#include "stacks/image.h"

#include "base/clock.h"
#include "base/util.h"
#include "stacks/elf_symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

static int update_stamp(struct file_stamp *stamp, const struct stat *status) {
  struct file_stamp now = {
      .inode = status->st_ino,
      .size = (uint64_t)status->st_size,
      .changed_ns = (uint64_t)status->st_ctim.tv_sec * NS_PER_S + (uint64_t)status->st_ctim.tv_nsec,
  };
  if (!memcmp(stamp, &now, sizeof now))
    return -EALREADY;
  *stamp = now;
  return 0;
}

/* Overlays and subvolumes report another device to stat than to perf, so the device counts only
 * when nothing else does: outside the process's own view, and with no generation to go by. */
static bool is_same_inode(const struct file_identity *wanted, int fd, const struct stat *status,
                          bool own_view) {
  if (wanted->inode != status->st_ino)
    return false;
  long generation = 0;
  if (wanted->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0)
    return (uint32_t)generation == (uint32_t)wanted->generation;
  return own_view || makedev(wanted->major, wanted->minor) == status->st_dev;
}

/* Takes `fd`, and leaves `ret` open only if this is the very file that was mapped. */
static int accept_file(const struct image_request *request, int fd, const struct stat *status,
                       bool own_view, struct elf_file *ret) {
  const struct file_identity *wanted = &request->identity;
  if (fd >= 0 && !wanted->build_id_size && !is_same_inode(wanted, fd, status, own_view)) {
    close(fd);
    return -ESTALE;
  }
  int error = elf_file_open(ret, fd);
  if (error < 0 || !wanted->build_id_size || build_ids_agree(wanted, &ret->identity))
    return error;
  elf_file_close(ret);
  return -ESTALE;
}

/* `ret_at_mapping` says that it is what the process has at those addresses right now. */
static int find_file(const struct image_request *request, struct stat *status, struct elf_file *ret,
                     bool *ret_at_mapping) {
  if (request->recorded && !request->identity.build_id_size)
    return -ESTALE;
  /* These reach a file that has been deleted or replaced. The second needs no privilege. */
  char links[2][96];
  snprintf(links[0], sizeof links[0], "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, request->pid,
           request->start, request->end);
  snprintf(links[1], sizeof links[1], "/proc/%u/exe", request->pid);
  for (size_t i = 0; request->pid && i < ARRAY_LENGTH(links); i++) {
    if (accept_file(request, owner_open_link(&request->owner, links[i], status), status, true,
                    ret) == 0) {
      *ret_at_mapping = i == 0;
      return 0;
    }
  }
  for (const uint32_t *root = request->roots;; root++) {
    int error = accept_file(request, owner_open(&request->owner, *root, request->path, status),
                            status, *root != 0, ret);
    if (error == 0 || !*root)
      return error;
  }
}

/* Closes the file. */
static void read_elf(const struct image_request *request, struct elf_file *file,
                     struct image *image) {
  image->identity = file->identity;
  image->entry_point = file->header.e_entry;
  for (size_t i = 0; i < file->segment_count && image->segment_count < IMAGE_SEGMENTS_MAX; i++) {
    GElf_Phdr segment;
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_LOAD &&
        (segment.p_flags & PF_X))
      image->segments[image->segment_count++] =
          (struct segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
  }
  int error = unwind_table_create(file, request->max_bytes / 2, &image->unwind_table);
  image->damaged =
      image->unwind_table ? unwind_table_refused(image->unwind_table) > 0 : error != -ENOENT;
  image->symbols.max_bytes = request->max_bytes - unwind_table_bytes(image->unwind_table);
  image->damaged |= elf_symbols_load(request, file, image) < 0;
  /* Sorting takes a copy, which should not come on top of the file's own tables. */
  elf_file_close(file);
  symbols_seal(&image->symbols, SYMBOLS_KEEP_PLAINEST);
}

/* Whoever mapped this very file could read it, unless it is one that some may only run. */
static bool mapping_shows_right(const struct file_identity *mapped, const struct stat *status,
                                bool at_mapping) {
  mode_t run_only = status->st_mode & (S_IXGRP | S_IXOTH) & ~(status->st_mode >> 2);
  return !run_only && status->st_ino == mapped->inode &&
         (at_mapping || status->st_dev == makedev(mapped->major, mapped->minor));
}

static int load_file(const struct image_request *request, struct file_stamp *stamp,
                     struct image *image) {
  CLEANUP_ELF_FILE struct elf_file file = {0};
  struct stat status;
  /* The usual answer, for one system call. It shows nobody anything that we do not hold. */
  struct file_stamp seen = *stamp;
  if (stamp->inode && stat(request->path, &status) == 0 && update_stamp(&seen, &status) < 0)
    return -EALREADY;
  bool at_mapping = false;
  int error = find_file(request, &status, &file, &at_mapping);
  if (error == 0)
    error = update_stamp(stamp, &status);
  if (error < 0)
    return error;
  image->confidential = !mapping_shows_right(&request->identity, &status, at_mapping) &&
                        !owner_file_is_public(request->roots, request->path, &status);
  read_elf(request, &file, image);
  return 0;
}

static int load_vdso(const struct image_request *request, struct image *image) {
  CLEANUP_ELF_FILE struct elf_file file = {0};
  int error = elf_file_open_vdso(&file);
  if (error < 0)
    return error;
  if (request->recorded && !build_ids_agree(&request->identity, &file.identity))
    return -ESTALE;
  read_elf(request, &file, image);
  return 0;
}

static int load_kernel(const struct image_request *request, struct image *image) {
  kernel_read_build_id(&image->identity);
  if (request->recorded && !build_ids_agree(&request->identity, &image->identity))
    return -ESTALE;
  int error = kernel_symbols_load("/proc/kallsyms", &image->symbols, &image->kernel_text);
  if (error < 0)
    return error;
  /* Each boot puts the kernel somewhere else, and its modules in another order. */
  const struct kernel_text *text = &image->kernel_text;
  uint64_t anchor = request->kernel_anchor.is_stext ? text->code_start : text->start;
  if (!request->recorded)
    image->segments[image->segment_count++] = (struct segment){.size = UINT64_MAX};
  else if (anchor && anchor < text->end)
    image->segments[image->segment_count++] =
        (struct segment){request->kernel_anchor.address, text->end - anchor, anchor};
  return 0;
}

static int load_jit(const struct image_request *request, struct file_stamp *stamp,
                    struct image *image) {
  const struct owner *owner = &request->owner;
  if (!request->pid || !owner->inner_pid)
    return -ENOENT;
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%u.map", owner->inner_pid);
  struct stat status;
  CLEANUP_CLOSE int fd = owner_open(owner, request->pid, path, &status);
  if (fd == -ENOENT && owner->inner_pid == request->pid)
    fd = owner_open(owner, 0, path, &status);
  if (fd < 0)
    return fd;
  /* Anyone can create a file in /tmp. */
  if (status.st_uid != owner->uid && status.st_uid != 0)
    return -EPERM;
  int error = update_stamp(stamp, &status);
  if (error < 0)
    return error;
  image->confidential = !owner_file_is_public(request->roots, path, &status);
  image->segments[image->segment_count++] = (struct segment){.size = UINT64_MAX};
  image->damaged = jit_symbols_load(fd, stamp->size, &image->symbols) < 0;
  return 0;
}

static int load(const struct image_request *request, struct file_stamp *stamp,
                struct image *image) {
  switch (request->kind) {
  case IMAGE_FILE:
    return load_file(request, stamp, image);
  case IMAGE_VDSO:
    return load_vdso(request, image);
  case IMAGE_KERNEL:
    return load_kernel(request, image);
  case IMAGE_JIT:
    return load_jit(request, stamp, image);
  default:
    return -ENOENT;
  }
}

int image_load(const struct image_request *request, struct file_stamp *stamp, struct image **ret) {
  struct image *image = calloc(1, sizeof *image);
  if (!image)
    return -ENOMEM;
  image->symbols.max_bytes = request->max_bytes;
  int error = load(request, stamp, image);
  if (error < 0)
    image_destroy(image);
  else
    *ret = image;
  return error;
}

void image_destroy(struct image *image) {
  if (!image)
    return;
  symbols_deinit(&image->symbols);
  unwind_table_destroy(image->unwind_table);
  free(image);
}

size_t image_bytes(const struct image *image) {
  if (!image)
    return 0;
  return sizeof *image + symbols_bytes(&image->symbols) + unwind_table_bytes(image->unwind_table);
}

bool image_address_of(const struct image *image, uint64_t position, uint64_t *ret) {
  for (size_t i = 0; i < image->segment_count; i++) {
    const struct segment *segment = &image->segments[i];
    if (position - segment->position < segment->size) {
      *ret = position - segment->position + segment->address;
      return true;
    }
  }
  return false;
}
