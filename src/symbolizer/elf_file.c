#include "symbolizer/elf_file.h"

#include "base/util.h"
#include "samples/build_id.h"
#include "unwind/architecture.h"

#include <errno.h>
#include <sys/auxv.h>

#define SEGMENTS_MAX 256
#define SECTION_NAMES_MAX_BYTES MIB
#define NOTES_MAX_BYTES (4 * KIB)

static __attribute__((constructor)) void start_libelf(void) {
  elf_version(EV_CURRENT);
}

static int read_headers(struct elf_file *file) {
  if (!gelf_getehdr(file->elf, &file->header) || file->header.e_phnum > SEGMENTS_MAX ||
      file->header.e_ident[EI_DATA] != ELFDATA2LSB)
    return -ENOEXEC;
  file->segment_count = file->header.e_phnum;
  Elf_Data *names;
  if (elf_file_section_data(elf_getscn(file->elf, file->header.e_shstrndx), SECTION_NAMES_MAX_BYTES,
                            &names) == 0)
    file->section_names = names;
  for (size_t i = 0; i < file->segment_count; i++) {
    GElf_Phdr segment;
    uint8_t notes[NOTES_MAX_BYTES];
    if (!gelf_getphdr(file->elf, (int)i, &segment))
      return -ENOEXEC;
    size_t size = SMALLER(segment.p_filesz, sizeof notes);
    if (segment.p_type == PT_NOTE && elf_file_read(file, segment.p_offset, size, notes) == 0)
      build_id_from_notes(notes, size, &file->identity);
  }
  /* A debug file's segments may no longer say where its notes are. */
  GElf_Shdr header;
  Elf_Data *note;
  if (!file->identity.build_id_size &&
      elf_file_section_data(elf_file_find(file, ".note.gnu.build-id", 0, &header), NOTES_MAX_BYTES,
                            &note) == 0)
    build_id_from_notes(note->d_buf, note->d_size, &file->identity);
  return 0;
}

static int adopt(struct elf_file *file, Elf *elf, int fd, void *bytes) {
  *file = (struct elf_file){.elf = elf, .fd = fd, .bytes = bytes};
  int error = elf ? read_headers(file) : -ENOEXEC;
  if (error < 0) {
    elf_end(elf);
    cleanup_close(&fd);
    free(bytes);
    *file = (struct elf_file){0};
  }
  return error;
}

int elf_file_open(struct elf_file *file, int fd) {
  if (fd < 0)
    return fd;
  return adopt(file, elf_begin(fd, ELF_C_READ, NULL), fd, NULL);
}

int elf_file_open_memory(struct elf_file *file, void *bytes, size_t size) {
  return adopt(file, elf_memory(bytes, size), -1, bytes);
}

int elf_file_open_vdso(struct elf_file *file) {
  const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
  if (!vdso)
    return -ENOENT;
  /* Its section headers come last. */
  size_t size = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;
  void *copy = malloc(size);
  return copy ? elf_file_open_memory(file, memcpy(copy, vdso, size), size) : -ENOMEM;
}

void elf_file_close(struct elf_file *file) {
  if (file->elf) {
    elf_end(file->elf);
    cleanup_close(&file->fd);
    free(file->bytes);
  }
  *file = (struct elf_file){0};
}

/* NULL unless a whole string lies at `offset`. */
static const char *string_at(const Elf_Data *strings, size_t offset) {
  if (!strings || offset >= strings->d_size)
    return NULL;
  const char *text = strings->d_buf;
  return text[strings->d_size - 1] ? NULL : text + offset;
}

bool elf_file_is_native(const struct elf_file *file) {
  return file->header.e_machine == NATIVE_MACHINE && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *section) {
  const char *name = string_at(file->section_names, section->sh_name);
  return name ? name : "";
}

Elf_Scn *elf_file_find(const struct elf_file *file, const char *name, uint32_t type,
                       GElf_Shdr *ret) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, ret))
      return NULL;
    const char *its_name = string_at(file->section_names, ret->sh_name);
    if (ret->sh_type != SHT_NOBITS &&
        (name ? its_name && !strcmp(its_name, name) : ret->sh_type == type))
      return section;
  }
  return NULL;
}

int elf_file_section_data(Elf_Scn *section, size_t max_bytes, Elf_Data **ret) {
  GElf_Shdr header;
  if (!section)
    return -ENOENT;
  if (!gelf_getshdr(section, &header) || (header.sh_flags & SHF_COMPRESSED))
    return -EBADMSG;
  if (header.sh_size > max_bytes)
    return -EFBIG;
  *ret = elf_getdata(section, NULL);
  return *ret && (*ret)->d_buf ? 0 : -EBADMSG;
}

int elf_file_read(const struct elf_file *file, uint64_t offset, size_t size, void *ret) {
  if (file->fd >= 0)
    return TEMP_FAILURE_RETRY(pread(file->fd, ret, size, (off_t)offset)) == (ssize_t)size ? 0
                                                                                          : -EIO;
  size_t file_size = 0;
  const char *bytes = elf_rawfile(file->elf, &file_size);
  if (!bytes || offset > file_size || size > file_size - offset)
    return -EIO;
  memcpy(ret, bytes + offset, size);
  return 0;
}

size_t elf_file_read_at(const struct elf_file *file, uint64_t address, size_t size, void *ret) {
  size_t copied = 0;
  memset(ret, 0, size);
  for (size_t i = 0; i < file->segment_count; i++) {
    GElf_Phdr segment;
    if (!gelf_getphdr(file->elf, (int)i, &segment) || segment.p_type != PT_LOAD)
      continue;
    uint64_t start = LARGER(address, segment.p_vaddr);
    uint64_t end = SMALLER(address + size, segment.p_vaddr + segment.p_filesz);
    if (start < end && elf_file_read(file, segment.p_offset + start - segment.p_vaddr, end - start,
                                     (uint8_t *)ret + (start - address)) == 0)
      copied += end - start;
  }
  return copied;
}

int elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset,
                         size_t size, char *ret) {
  if (offset >= strings->sh_size)
    return -EBADMSG;
  size_t length = SMALLER(strings->sh_size - offset, size - 1);
  ret[length] = '\0';
  return elf_file_read(file, strings->sh_offset + offset, length, ret);
}

static size_t symbol_size(const struct elf_file *file) {
  return gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT);
}

size_t elf_file_symbol_count(const struct elf_file *file, const GElf_Shdr *table) {
  return table->sh_size / symbol_size(file);
}

int elf_file_read_symbols(const struct elf_file *file, const GElf_Shdr *table, size_t first,
                          size_t count, GElf_Sym *ret) {
  Elf32_Sym narrow[ELF_SYMBOL_BATCH];
  bool is_narrow = gelf_getclass(file->elf) == ELFCLASS32;
  Elf_Data data = {.d_buf = is_narrow ? (void *)narrow : ret,
                   .d_type = ELF_T_SYM,
                   .d_size = count * symbol_size(file),
                   .d_version = EV_CURRENT};
  uint64_t offset = table->sh_offset + first * symbol_size(file);
  if ((table->sh_flags & SHF_COMPRESSED) ||
      elf_file_read(file, offset, data.d_size, data.d_buf) < 0 ||
      !gelf_xlatetom(file->elf, &data, &data, file->header.e_ident[EI_DATA]))
    return -EBADMSG;
  for (size_t i = 0; is_narrow && i < count; i++)
    ret[i] = (GElf_Sym){.st_name = narrow[i].st_name,
                        .st_info = narrow[i].st_info,
                        .st_shndx = narrow[i].st_shndx,
                        .st_value = narrow[i].st_value,
                        .st_size = narrow[i].st_size};
  return 0;
}
