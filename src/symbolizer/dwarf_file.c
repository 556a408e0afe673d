#include "symbolizer/dwarf_file.h"

#include "base/util.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdio.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */

/* Why libdw has found nothing. */
static enum source_state explain_failure(int fd) {
  Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
  enum source_state state = SOURCE_NONE;
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    GElf_Chdr compression;
    const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : "";
    if (!name || !starts_with(name, ".debug_") || header.sh_type == SHT_NOBITS)
      continue;
    if (gelf_getchdr(section, &compression) && compression.ch_type == COMPRESSED_WITH_ZSTD &&
        elf_compress(section, 0, 0) < 0) {
      state = SOURCE_ZSTD;
      break;
    }
    if (strcmp(name, ".debug_info") == 0)
      state = SOURCE_DAMAGED;
  }
  elf_end(elf);
  return state;
}

void dwarf_file_open(struct dwarf_file *file, int fd) {
  *file = (struct dwarf_file){.opened = true, .dwarf = dwarf_begin(fd, DWARF_C_READ)};
  if (file->dwarf && dwarf_frames_create(file->dwarf, &file->frames) == 0)
    file->state = SOURCE_PRESENT;
  else
    file->state = explain_failure(fd);
}

void dwarf_file_deinit(struct dwarf_file *file) {
  dwarf_frames_destroy(file->frames);
  dwarf_end(file->dwarf);
  if (file->supplement) {
    dwarf_end(file->supplement);
    close(file->supplement_fd);
  }
}

size_t dwarf_file_bytes(const struct dwarf_file *file) {
  return file->frames ? dwarf_frames_bytes(file->frames) : 0;
}

void dwarf_file_describe(const struct dwarf_file *file, struct source_description *ret) {
  const char *path;
  const void *id;
  ssize_t size = file->frames ? dwelf_dwarf_gnu_debugaltlink(file->dwarf, &path, &id) : 0;
  ret->state = file->state;
  if (size <= 0)
    return;
  snprintf(ret->supplement_path, sizeof ret->supplement_path, "%s", path);
  ret->supplement.build_id_size = (uint8_t)SMALLER(size, BUILD_ID_MAX);
  memcpy(ret->supplement.build_id, id, ret->supplement.build_id_size);
}

int dwarf_file_add_supplement(struct dwarf_file *file, int fd) {
  Dwarf *supplement = file->frames && !file->supplement ? dwarf_begin(fd, DWARF_C_READ) : NULL;
  if (!supplement) {
    close(fd);
    return -EBADMSG;
  }
  file->supplement = supplement;
  file->supplement_fd = fd;
  dwarf_setalt(file->dwarf, supplement);
  return 0;
}
