#include "symbolizer/go_module.h"

#include "base/util.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A whole number of words, and of relocations. */
#define BLOCK_BYTES (24 * KIB)
#define SECTION_MAX_BYTES (512 * MIB)
/* A real file has one header and one pointer to it. This bounds the work on others. */
#define CANDIDATES_MAX 16

struct search {
  const struct elf_file *file;
  uint64_t header_address, module_address;
  size_t candidates;
  struct go_module *module;
};

/* Returns true to end the scan. */
typedef bool item_visitor(struct search *search, const uint64_t *item, uint64_t address);

static bool scan_section(struct search *search, const char *name, size_t item_size,
                         item_visitor *visit) {
  GElf_Shdr section;
  if (!elf_file_find(search->file, name, 0, &section) || section.sh_size > SECTION_MAX_BYTES)
    return false;
  uint64_t block[BLOCK_BYTES / sizeof(uint64_t)];
  for (uint64_t done = 0; done < section.sh_size; done += sizeof block) {
    size_t size = SMALLER(section.sh_size - done, sizeof block);
    if (elf_file_read(search->file, section.sh_offset + done, size, block) < 0)
      return false;
    for (size_t at = 0; at + item_size <= size; at += item_size)
      if (visit(search, block + at / sizeof *block, section.sh_addr + done + at))
        return true;
  }
  return false;
}

/* A position-independent file need not hold its pointers in place: the loader writes them. */
static bool scan_relocations(struct search *search, item_visitor *visit) {
  return scan_section(search, ".rela.dyn", sizeof(Elf64_Rela), visit) ||
         scan_section(search, ".rela", sizeof(Elf64_Rela), visit);
}

static const Elf64_Rela *as_relative(const uint64_t *item) {
  const Elf64_Rela *relocation = (const Elf64_Rela *)item;
  uint64_t type = relocation->r_info;
  return type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE ? relocation : NULL;
}

static bool relocate_module(struct search *search, const uint64_t *item,
                            __attribute__((unused)) uint64_t address) {
  const Elf64_Rela *relocation = as_relative(item);
  if (!relocation)
    return false;
  uint64_t word = (relocation->r_offset - search->module_address) / sizeof(uint64_t);
  if (word < GO_MODULE_WORDS)
    search->module->words[word] = (uint64_t)relocation->r_addend;
  return false;
}

static bool read_module(struct search *search, uint64_t address) {
  search->module_address = address;
  elf_file_read_at(search->file, address, sizeof search->module->words, search->module->words);
  return search->candidates++ < CANDIDATES_MAX;
}

static bool describes_table(const struct search *search) {
  const struct go_module *module = search->module;
  return module->words[GO_MODULE_HEADER] == search->header_address &&
         module->words[GO_MODULE_NAMES] == search->header_address + module->header.names;
}

/* The description begins with a pointer to the header. */
static bool try_pointer(struct search *search, const uint64_t *item, uint64_t address) {
  return *item == search->header_address && read_module(search, address) && describes_table(search);
}

static bool try_relocation(struct search *search, const uint64_t *item,
                           __attribute__((unused)) uint64_t address) {
  const Elf64_Rela *relocation = as_relative(item);
  if (!relocation || (uint64_t)relocation->r_addend != search->header_address ||
      !read_module(search, relocation->r_offset))
    return false;
  scan_relocations(search, relocate_module);
  return describes_table(search);
}

/* It begins with the magic number, two zeros, and the sizes of an instruction and a pointer. */
static bool try_header(struct search *search, const uint64_t *item, uint64_t address) {
  uint32_t magic = (uint32_t)*item, sizes = (uint32_t)(*item >> 32);
  if ((magic != GO_MAGIC_1_18 && magic != GO_MAGIC_1_20) ||
      (sizes != 0x08010000 && sizes != 0x08040000) || search->candidates++ >= CANDIDATES_MAX)
    return false;
  search->header_address = address;
  elf_file_read_at(search->file, address, sizeof search->module->header, &search->module->header);
  return scan_section(search, ".go.module", sizeof *item, try_pointer) ||
         scan_section(search, ".noptrdata", sizeof *item, try_pointer) ||
         scan_relocations(search, try_relocation);
}

int go_module_find(const struct elf_file *file, struct go_module *ret) {
  /* An external linker merges the second of these into the third. */
  static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
  GElf_Shdr section;
  if (!elf_file_find(file, ".go.buildinfo", 0, &section) &&
      !elf_file_find(file, homes[0], 0, &section))
    return -ENOENT;
  struct search search = {.file = file, .module = ret};
  for (size_t i = 0; i < ARRAY_LENGTH(homes); i++)
    if (scan_section(&search, homes[i], sizeof(uint64_t), try_header))
      return 0;
  return -ENOTSUP;
}

void go_module_identify(const struct elf_file *file, struct file_identity *ret) {
  /* The linker's own is 83 characters long, and ends in a hash of the file. Build systems that set
   * it put a fixed word there. */
  static const size_t least_bytes = sizeof(Elf64_Nhdr) + 4 + 83;
  GElf_Shdr header;
  Elf_Data *note;
  if (elf_file_section_data(elf_file_find(file, ".note.go.buildid", 0, &header), KIB, &note) < 0 ||
      note->d_size < least_bytes)
    return;
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, XXH3_128bits(note->d_buf, note->d_size));
  memcpy(ret->build_id, &digest, sizeof digest);
  ret->build_id_size = sizeof digest;
}
