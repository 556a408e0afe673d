#include "symbolizer/elf_tables.h"

#include "base/util.h"
#include "symbolizer/go_module.h"

#include <errno.h>
#include <stdio.h>
#include <zlib.h>

#define CHECKSUM_MAX_BYTES (256 * MIB)
/* libelf's own structures, for a file with the usual forty sections. */
#define LIBELF_BYTES (16 * KIB)

void elf_tables_deinit(struct elf_tables *tables) {
  elf_symbols_deinit(&tables->symbols);
  for (size_t i = 0; i < CFI_SECTION_COUNT; i++)
    cfi_table_destroy(tables->cfi[i]);
  dwarf_file_deinit(&tables->dwarf);
  go_table_deinit(&tables->go);
  bolt_functions_deinit(&tables->bolt);
  elf_file_close(&tables->file);
}

size_t elf_tables_bytes(const struct elf_tables *tables) {
  size_t bytes = LIBELF_BYTES + elf_symbols_bytes(&tables->symbols) + go_table_bytes(&tables->go) +
                 dwarf_file_bytes(&tables->dwarf) + tables->bolt.bytes;
  for (size_t i = 0; i < CFI_SECTION_COUNT; i++)
    bytes += cfi_table_bytes(tables->cfi[i]);
  return bytes;
}

static void describe_segments(const struct elf_file *file, struct file_description *ret) {
  size_t count = 0;
  bool first = true;
  for (size_t i = 0; i < file->segment_count && count < CODE_SEGMENTS_MAX; i++) {
    GElf_Phdr segment;
    if (!gelf_getphdr(file->elf, (int)i, &segment) || segment.p_type != PT_LOAD)
      continue;
    if (first)
      ret->base_address = segment.p_vaddr - segment.p_offset;
    first = false;
    if (segment.p_flags & PF_X)
      ret->segments[count++] = (struct code_segment){
          .offset = segment.p_offset, .size = segment.p_filesz, .address = segment.p_vaddr};
  }
}

static void describe_debug_link(const struct elf_file *file, struct file_description *ret) {
  GElf_Shdr header;
  Elf_Data *link;
  if (elf_file_section_data(elf_file_find(file, ".gnu_debuglink", 0, &header), KIB, &link) < 0)
    return;
  struct cursor cursor = cursor_over(link->d_buf, link->d_size);
  const char *name = cursor_string(&cursor);
  cursor_take(&cursor, cursor.left % sizeof(uint32_t), 1);
  ret->debug_link_checksum = cursor_u32(&cursor);
  if (!cursor.overrun)
    snprintf(ret->debug_link, sizeof ret->debug_link, "%s", name);
}

void elf_tables_describe(const struct elf_tables *tables, struct file_description *ret) {
  GElf_Shdr header;
  ret->identity = tables->file.identity;
  if (!ret->identity.build_id_size)
    go_module_identify(&tables->file, &ret->identity);
  ret->has_symbol_table = elf_file_find(&tables->file, NULL, SHT_SYMTAB, &header) != NULL;
  describe_segments(&tables->file, ret);
  describe_debug_link(&tables->file, ret);
}

int elf_tables_checksum(const struct elf_tables *tables, uint32_t *ret) {
  uint8_t block[32 * KIB];
  uLong checksum = 0;
  for (size_t at = 0; at <= CHECKSUM_MAX_BYTES;) {
    ssize_t count = pread(tables->file.fd, block, sizeof block, (off_t)at);
    if (count < 0)
      return negative_errno();
    if (count == 0) {
      *ret = (uint32_t)checksum;
      return 0;
    }
    checksum = crc32(checksum, block, (uInt)count);
    at += (size_t)count;
  }
  return -EFBIG;
}

const struct elf_symbols *elf_tables_symbols(struct elf_tables *tables) {
  if (!tables->has_symbols &&
      elf_symbols_load(&tables->symbols, &tables->file, tables->max_bytes) < 0)
    tables->damaged = true;
  tables->has_symbols = true;
  return &tables->symbols;
}

/* NULL when the file has none. */
static struct cfi_table *elf_tables_cfi(struct elf_tables *tables, enum cfi_section section) {
  for (enum cfi_section each = 0; !tables->has_cfi && each < CFI_SECTION_COUNT; each++) {
    int error = cfi_table_create(&tables->file, each, tables->max_bytes, &tables->cfi[each]);
    if (error == 0 ? cfi_table_is_damaged(tables->cfi[each]) : error != -ENOENT)
      tables->damaged = true;
  }
  tables->has_cfi = true;
  return tables->cfi[section];
}

const struct go_table *elf_tables_go(struct elf_tables *tables) {
  int error = tables->has_go ? 0 : go_table_init(&tables->go, &tables->file, tables->max_bytes);
  if (error < 0 && error != -ENOENT)
    tables->damaged = true;
  tables->has_go = true;
  return &tables->go;
}

struct dwarf_file *elf_tables_dwarf(struct elf_tables *tables) {
  if (!tables->dwarf.opened)
    dwarf_file_open(&tables->dwarf, tables->file.fd);
  return &tables->dwarf;
}

const struct symbol *elf_pair_symbol(struct elf_pair pair, uint64_t address,
                                     char ret_name[SYMBOL_NAME_MAX]) {
  struct elf_tables *tables = pair.code;
  if (pair.debug && elf_tables_symbols(pair.debug)->table.count)
    tables = pair.debug;
  return elf_symbols_find(elf_tables_symbols(tables), &tables->file, address, ret_name);
}

void elf_pair_cfi(struct elf_pair pair, struct cfi_table *ret[ELF_PAIR_CFI_TABLES]) {
  ret[0] = pair.debug ? elf_tables_cfi(pair.debug, CFI_DEBUG_FRAME) : NULL;
  ret[1] = elf_tables_cfi(pair.code, CFI_DEBUG_FRAME);
  ret[2] = elf_tables_cfi(pair.code, CFI_EH_FRAME);
}
