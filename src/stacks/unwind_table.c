#include "stacks/unwind_table.h"

#include "base/array.h"
#include "base/util.h"
#include "stacks/architecture.h"
#include "stacks/frame_screen.h"

#include <dwarf.h>
#include <errno.h>
#include <string.h>

/* libdw keeps every entry that it has found in a tree, which soon costs more to search than the
 * index does, so it is made to start afresh this often. */
#define SEARCHES_PER_READER 128
#define READER_BYTES (SEARCHES_PER_READER * 128)

/* libdw takes only ELF files, so the copy is one: these headers, .eh_frame, then .eh_frame_hdr. */
struct wrapper {
  Elf64_Ehdr file;
  Elf64_Phdr search_segment;
};

/* The Linux Standard Base, ".eh_frame_hdr section". */
struct search_header {
  uint8_t version, section_encoding, count_encoding, index_encoding;
  int32_t section_offset;
  uint32_t count;
};

struct unwind_table {
  uint8_t *bytes;
  size_t size;
  struct unwind_view view;
  size_t refused;
  Elf *elf;
  Dwarf_CFI *cfi; /* NULL until the first search */
  size_t searches;
};

struct indexing {
  struct index_entry *entries;
  size_t count, capacity, max_count;
  int64_t header_offset;
  bool unsorted;
};

struct extent {
  uint64_t offset, address, size;
};

/* Without section headers, the search header says where it starts and the segment bounds it. */
static int locate_by_segments(const struct elf_file *file, struct extent *ret) {
  GElf_Phdr segment;
  struct search_header header = {0};
  for (size_t i = 0; i < file->segment_count && !header.version; i++)
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_GNU_EH_FRAME &&
        elf_file_read(file, segment.p_offset, sizeof header, &header) < 0)
      return -EIO;
  if (header.version != 1 || header.section_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
    return -ENOENT;
  uint64_t address = segment.p_vaddr + offsetof(struct search_header, section_offset) +
                     (uint64_t)header.section_offset;
  for (size_t i = 0; i < file->segment_count; i++) {
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_LOAD &&
        address - segment.p_vaddr < segment.p_filesz) {
      uint64_t skipped = address - segment.p_vaddr;
      *ret = (struct extent){segment.p_offset + skipped, address, segment.p_filesz - skipped};
      return 0;
    }
  }
  return -EBADMSG;
}

static int locate(const struct elf_file *file, struct extent *ret) {
  GElf_Shdr section;
  if (file->header.e_machine != NATIVE_MACHINE || file->header.e_ident[EI_CLASS] != ELFCLASS64)
    return -ENOENT;
  if (!elf_file_find(file, ".eh_frame", 0, &section))
    return locate_by_segments(file, ret);
  *ret = (struct extent){section.sh_offset, section.sh_addr, section.sh_size};
  return 0;
}

static int index_function(const struct screened_entry *function, void *context) {
  struct indexing *index = context;
  int32_t code;
  /* A linker leaves empty or far-off entries for the functions that it discards. */
  if (!function->code_size ||
      __builtin_sub_overflow(function->code_offset, index->header_offset, &code))
    return 0;
  if (index->count == index->max_count)
    return -EFBIG;
  if (array_reserve(&index->entries, &index->capacity, index->count + 1, sizeof *index->entries) <
      0)
    return -ENOMEM;
  index->unsorted |= index->count && code < index->entries[index->count - 1].code;
  index->entries[index->count++] =
      (struct index_entry){code, (int32_t)(function->entry_offset - index->header_offset)};
  return 0;
}

static int compare_code(const void *left, const void *right) {
  const struct index_entry *a = left, *b = right;
  return (a->code > b->code) - (a->code < b->code);
}

static void write_wrapper(struct unwind_table *table, size_t header_offset) {
  struct wrapper wrapper = {
      .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_DYN,
               .e_machine = NATIVE_MACHINE,
               .e_version = EV_CURRENT,
               .e_phoff = offsetof(struct wrapper, search_segment),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
      .search_segment = {.p_type = PT_GNU_EH_FRAME,
                         .p_offset = sizeof wrapper + header_offset,
                         .p_vaddr = table->view.header_address,
                         .p_filesz = table->view.size - header_offset},
  };
  memcpy(table->bytes, &wrapper, sizeof wrapper);
}

static int append_index(struct unwind_table *table, uint64_t address, struct indexing *index) {
  if (index->unsorted)
    qsort(index->entries, index->count, sizeof *index->entries, compare_code);
  size_t header_offset = (size_t)index->header_offset;
  struct search_header header = {
      .version = 1,
      .section_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
      .count_encoding = DW_EH_PE_udata4,
      .index_encoding = DW_EH_PE_datarel | DW_EH_PE_sdata4,
      .section_offset = -(int32_t)(header_offset + offsetof(struct search_header, section_offset)),
      .count = (uint32_t)index->count,
  };
  size_t index_size = index->count * sizeof *index->entries;
  size_t size = sizeof(struct wrapper) + header_offset + sizeof header + index_size;
  uint8_t *bytes = realloc(table->bytes, size);
  if (!bytes)
    return -ENOMEM;
  table->bytes = bytes;
  table->size = size;
  memcpy(mempcpy(bytes + sizeof(struct wrapper) + header_offset, &header, sizeof header),
         index->entries, index_size);
  table->view = (struct unwind_view){
      .bytes = bytes + sizeof(struct wrapper),
      .address = address,
      .size = size - sizeof(struct wrapper),
      .header_address = address + header_offset,
      .index_address = address + header_offset + sizeof header,
      .index_count = index->count,
  };
  write_wrapper(table, header_offset);
  return 0;
}

static int fill(struct unwind_table *table, const struct elf_file *file,
                const struct extent *extent, size_t max_bytes) {
  size_t padded_size = (extent->size + 7) & ~(size_t)7;
  table->bytes = calloc(sizeof(struct wrapper) + padded_size, 1);
  if (!table->bytes)
    return -ENOMEM;
  uint8_t *section = table->bytes + sizeof(struct wrapper);
  int error = elf_file_read(file, extent->offset, extent->size, section);
  if (error < 0)
    return error;
  struct indexing index = {.header_offset = (int64_t)padded_size,
                           .max_count = (max_bytes - extent->size) / sizeof *index.entries};
  long refused = frame_screen(section, extent->size, extent->address, index_function, &index);
  if (refused < 0)
    error = (int)refused;
  else if (!index.count)
    error = refused ? -EBADMSG : -ENOENT;
  else
    error = append_index(table, extent->address, &index);
  table->refused = (size_t)refused;
  free(index.entries);
  return error;
}

int unwind_table_create(const struct elf_file *file, size_t max_bytes, struct unwind_table **ret) {
  struct extent extent;
  int error = locate(file, &extent);
  if (error < 0)
    return error;
  if (extent.size > SMALLER(max_bytes, (size_t)INT32_MAX / 2))
    return -EFBIG;
  /* Keeps every address of the copy, and of the code that it indexes, from wrapping round. */
  if (extent.address > INT64_MAX)
    return -EBADMSG;
  struct unwind_table *table = calloc(1, sizeof *table);
  error = table ? fill(table, file, &extent, max_bytes) : -ENOMEM;
  if (error < 0)
    unwind_table_destroy(table);
  else
    *ret = table;
  return error;
}

static void close_reader(struct unwind_table *table) {
  if (table->cfi)
    dwarf_cfi_end(table->cfi);
  elf_end(table->elf);
  table->elf = NULL;
  table->cfi = NULL;
  table->searches = 0;
}

void unwind_table_destroy(struct unwind_table *table) {
  if (!table)
    return;
  close_reader(table);
  free(table->bytes);
  free(table);
}

size_t unwind_table_bytes(const struct unwind_table *table) {
  if (!table)
    return 0;
  return sizeof *table + table->size + READER_BYTES;
}

size_t unwind_table_refused(const struct unwind_table *table) {
  return table->refused;
}

const struct unwind_view *unwind_table_view(const struct unwind_table *table) {
  return &table->view;
}

static bool find_function(const struct unwind_view *view, uint64_t address, uint64_t *ret) {
  const struct index_entry *index =
      (const struct index_entry *)(view->bytes + (view->index_address - view->address));
  int64_t wanted = (int64_t)(address - view->header_address);
  size_t low = 0, high = view->index_count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    __builtin_prefetch(&index[(low + middle) / 2]);
    __builtin_prefetch(&index[(middle + high) / 2]);
    if (index[middle].code <= wanted)
      low = middle + 1;
    else
      high = middle;
  }
  if (low)
    *ret = view->header_address + (uint64_t)index[low - 1].code;
  return low;
}

Dwarf_Frame *unwind_table_find(struct unwind_table *table, uint64_t address,
                               uint64_t *ret_function) {
  if (!table->cfi || ++table->searches == SEARCHES_PER_READER) {
    close_reader(table);
    table->elf = elf_memory((char *)table->bytes, table->size);
    table->cfi = table->elf ? dwarf_getcfi_elf(table->elf) : NULL;
  }
  Dwarf_Frame *row;
  if (!find_function(&table->view, address, ret_function) ||
      dwarf_cfi_addrframe(table->cfi, address, &row) != 0)
    return NULL;
  return row;
}
