#include "symbolizer/cfi_table.h"

#include "base/array.h"
#include "base/util.h"
#include "symbolizer/leb128.h"
#include "unwind/architecture.h"

#include <dwarf.h>
#include <errno.h>

#define WINDOW_BYTES (16 * KIB)
#define CIE_MAX_BYTES 256
#define CACHED_CIES 8

/* The Linux Standard Base, ".eh_frame_hdr section". */
struct search_header {
  uint8_t version, section_encoding, count_encoding, index_encoding;
  int32_t section_offset;
};

struct indexed_function {
  uint32_t start; /* from the table's `code_base` */
  uint32_t size;
  uint32_t entry_offset;
};

struct cached_cie {
  uint64_t offset_plus_one;
  struct cie cie;
};

struct cfi_table {
  const struct elf_file *file;
  enum cfi_section section;
  uint64_t file_offset, address, size;
  const uint8_t *unpacked; /* all of a compressed section */
  uint8_t *window;         /* the part that was last read */
  size_t window_offset, window_size, window_capacity;
  struct cached_cie cies[CACHED_CIES];
  size_t cies_read;
  uint64_t code_base;
  struct indexed_function *functions;
  size_t count, capacity;
  bool damaged;
};

/* Without section headers, the search header says where it starts and the segment bounds it. */
static int locate_by_segments(struct cfi_table *table) {
  const struct elf_file *file = table->file;
  GElf_Phdr segment;
  struct search_header header = {0};
  for (size_t i = 0; i < file->segment_count && !header.version; i++)
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_GNU_EH_FRAME &&
        elf_file_read(file, segment.p_offset, sizeof header, &header) < 0)
      return -EIO;
  if (header.version != 1 || header.section_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
    return -ENOENT;
  table->address = segment.p_vaddr + offsetof(struct search_header, section_offset) +
                   (uint64_t)header.section_offset;
  for (size_t i = 0; i < file->segment_count; i++) {
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_LOAD &&
        table->address - segment.p_vaddr < segment.p_filesz) {
      uint64_t skipped = table->address - segment.p_vaddr;
      table->file_offset = segment.p_offset + skipped;
      table->size = segment.p_filesz - skipped;
      return 0;
    }
  }
  return -EBADMSG;
}

static int unpack(struct cfi_table *table, Elf_Scn *section, size_t max_bytes) {
  GElf_Chdr header;
  if (!gelf_getchdr(section, &header))
    return -EBADMSG;
  if (header.ch_size > max_bytes)
    return -EFBIG;
  Elf_Data *data = elf_compress(section, 0, 0) == 1 ? elf_getdata(section, NULL) : NULL;
  if (!data || !data->d_buf)
    return -EBADMSG;
  table->unpacked = data->d_buf;
  table->size = data->d_size;
  return 0;
}

static int locate(struct cfi_table *table, size_t max_bytes) {
  bool eh_frame = table->section == CFI_EH_FRAME;
  GElf_Shdr header;
  Elf_Scn *section =
      elf_file_find(table->file, eh_frame ? ".eh_frame" : ".debug_frame", 0, &header);
  if (!section)
    return eh_frame && !table->file->section_names ? locate_by_segments(table) : -ENOENT;
  table->file_offset = header.sh_offset;
  table->address = header.sh_addr;
  table->size = header.sh_size;
  return header.sh_flags & SHF_COMPRESSED ? unpack(table, section, max_bytes) : 0;
}

static uint64_t lowest_address(const struct elf_file *file) {
  GElf_Phdr segment;
  for (size_t i = 0; i < file->segment_count; i++)
    if (gelf_getphdr(file->elf, (int)i, &segment) && segment.p_type == PT_LOAD)
      return segment.p_vaddr;
  return 0;
}

/* NULL unless that many bytes lie there. They last until the next call. */
static const uint8_t *read_bytes(struct cfi_table *table, uint64_t offset, size_t size) {
  if (offset > table->size || size > table->size - offset)
    return NULL;
  if (table->unpacked)
    return table->unpacked + offset;
  if (offset >= table->window_offset && offset + size <= table->window_offset + table->window_size)
    return table->window + (offset - table->window_offset);
  size_t wanted = SMALLER(LARGER(size, WINDOW_BYTES), table->size - offset);
  table->window_size = 0;
  if (array_reserve(&table->window, &table->window_capacity, wanted, 1) < 0 ||
      elf_file_read(table->file, table->file_offset + offset, wanted, table->window) < 0)
    return NULL;
  table->window_offset = offset;
  table->window_size = wanted;
  return table->window;
}

/* An entry is a length, then an id that is a CIE's mark or says where an FDE's CIE is. */
struct entry_header {
  uint32_t length, id;
};

static bool read_header(struct cfi_table *table, uint64_t offset, struct entry_header *ret) {
  const uint8_t *bytes = read_bytes(table, offset, sizeof *ret);
  if (!bytes)
    return false;
  memcpy(ret, bytes, sizeof *ret);
  return ret->length >= sizeof ret->id && ret->length <= table->size - offset - sizeof ret->length;
}

static bool is_cie(const struct cfi_table *table, const struct entry_header *header) {
  return header->id == (table->section == CFI_EH_FRAME ? 0 : UINT32_MAX);
}

static uint64_t take_pointer(struct cursor *cursor, uint8_t encoding) {
  switch (encoding & 0x0f) {
  case DW_EH_PE_udata4:
    return cursor_u32(cursor);
  case DW_EH_PE_sdata4:
    return (uint64_t)(int32_t)cursor_u32(cursor);
  case DW_EH_PE_absptr:
  case DW_EH_PE_udata8:
  case DW_EH_PE_sdata8:
    return cursor_u64(cursor);
  default:
    cursor->overrun = true;
    return 0;
  }
}

/* The Linux Standard Base, "Exception Frames", gives the letters. */
static bool parse_augmentation(const char *letters, struct cursor *cursor, struct cie *cie) {
  if (!letters[0])
    return true;
  uint64_t size = cursor_uleb128(cursor);
  struct cursor data = cursor_over(cursor_take(cursor, size, 1), size);
  if (letters[0] != 'z' || cursor->overrun)
    return false;
  cie->has_augmentation_data = true;
  for (const char *letter = letters + 1; *letter; letter++) {
    if (*letter == 'P')
      take_pointer(&data, cursor_u8(&data));
    else if (*letter == 'L')
      cursor_u8(&data);
    else if (*letter == 'R')
      cie->address_encoding = cursor_u8(&data);
    else if (*letter == 'S')
      cie->is_signal_frame = true;
    else if (*letter != 'B' && *letter != 'G')
      return false;
  }
  uint8_t base = cie->address_encoding & 0xf0;
  return !data.overrun && (base == DW_EH_PE_absptr || base == DW_EH_PE_pcrel);
}

static bool parse_cie(struct cursor cursor, struct cie *ret) {
  *ret = (struct cie){0};
  uint8_t version = cursor_u8(&cursor);
  const char *letters = cursor_string(&cursor);
  if (version == 4)
    cursor_take(&cursor, 2, 1); /* the sizes of an address and of a segment selector */
  ret->code_alignment = cursor_uleb128(&cursor);
  ret->data_alignment = cursor_sleb128(&cursor);
  uint64_t return_register = version == 1 ? cursor_u8(&cursor) : cursor_uleb128(&cursor);
  if (cursor.overrun || version > 4 || return_register != REGISTER_RETURN ||
      !parse_augmentation(letters, &cursor, ret) || cursor.left > sizeof ret->instructions)
    return false;
  ret->instructions_size = cursor.left;
  cursor_copy(&cursor, ret->instructions, cursor.left);
  return true;
}

static const struct cie *read_cie(struct cfi_table *table, uint64_t offset) {
  for (size_t i = 0; i < CACHED_CIES; i++)
    if (table->cies[i].offset_plus_one == offset + 1)
      return &table->cies[i].cie;
  struct entry_header header;
  if (!read_header(table, offset, &header) || !is_cie(table, &header) ||
      header.length > CIE_MAX_BYTES)
    return NULL;
  size_t size = header.length - sizeof header.id;
  const uint8_t *body = read_bytes(table, offset + sizeof header, size);
  struct cie cie;
  if (!body || !parse_cie(cursor_over(body, size), &cie))
    return NULL;
  struct cached_cie *cached = &table->cies[table->cies_read++ % CACHED_CIES];
  *cached = (struct cached_cie){offset + 1, cie};
  return &cached->cie;
}

static int read_fde(struct cfi_table *table, uint64_t offset, const struct entry_header *header,
                    struct fde *ret) {
  uint64_t cie_offset = header->id;
  if (table->section == CFI_EH_FRAME)
    cie_offset = offset + offsetof(struct entry_header, id) - header->id;
  ret->cie = cie_offset < table->size ? read_cie(table, cie_offset) : NULL;
  if (!ret->cie || header->length > FDE_MAX_BYTES)
    return -EBADMSG;
  size_t size = header->length - sizeof header->id;
  const uint8_t *body = read_bytes(table, offset + sizeof *header, size);
  if (!body)
    return -EIO;
  struct cursor cursor = cursor_over(body, size);
  ret->start = take_pointer(&cursor, ret->cie->address_encoding);
  if (ret->cie->address_encoding & DW_EH_PE_pcrel)
    ret->start += table->address + offset + sizeof *header;
  ret->size = take_pointer(&cursor, ret->cie->address_encoding);
  if (ret->cie->has_augmentation_data)
    cursor_take(&cursor, cursor_uleb128(&cursor), 1);
  ret->instructions = cursor;
  return cursor.overrun ? -EBADMSG : 0;
}

static int index_function(struct cfi_table *table, const struct fde *fde, uint64_t entry_offset,
                          size_t max_bytes) {
  uint64_t start = fde->start - table->code_base;
  /* A linker leaves empty or far-off entries for the functions that it discards. */
  if (!fde->start || !fde->size || start > UINT32_MAX || fde->size > UINT32_MAX)
    return 0;
  if (table->count >= max_bytes / sizeof *table->functions)
    return -EFBIG;
  if (array_reserve(&table->functions, &table->capacity, table->count + 1,
                    sizeof *table->functions) < 0)
    return -ENOMEM;
  table->functions[table->count++] =
      (struct indexed_function){.start = (uint32_t)start,
                                .size = (uint32_t)fde->size,
                                .entry_offset = (uint32_t)entry_offset};
  return 0;
}

static int compare_starts(const void *left, const void *right) {
  const struct indexed_function *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

/* A length of zero ends .eh_frame. */
static bool is_end(struct cfi_table *table, uint64_t offset) {
  const uint8_t *length = read_bytes(table, offset, sizeof(uint32_t));
  return offset == table->size || (length && !memcmp(length, "\0\0\0", sizeof(uint32_t)));
}

static int build_index(struct cfi_table *table, size_t max_bytes) {
  uint64_t offset = 0;
  struct entry_header header;
  for (; read_header(table, offset, &header); offset += sizeof header.length + header.length) {
    struct fde fde;
    if (is_cie(table, &header))
      continue;
    if (read_fde(table, offset, &header, &fde) < 0) {
      table->damaged = true;
      continue;
    }
    int error = index_function(table, &fde, offset, max_bytes);
    if (error < 0)
      return error;
  }
  if (!is_end(table, offset))
    table->damaged = true;
  if (!table->count)
    return table->damaged ? -EBADMSG : -ENOENT;
  qsort(table->functions, table->count, sizeof *table->functions, compare_starts);
  return 0;
}

int cfi_table_create(const struct elf_file *file, enum cfi_section section, size_t max_bytes,
                     struct cfi_table **ret) {
  if (!elf_file_is_native(file))
    return -ENOENT;
  struct cfi_table *table = malloc(sizeof *table);
  if (!table)
    return -ENOMEM;
  *table = (struct cfi_table){.file = file, .section = section, .code_base = lowest_address(file)};
  int error = locate(table, max_bytes);
  if (error == 0)
    error = table->size > INT32_MAX ? -EFBIG : build_index(table, max_bytes);
  if (error < 0)
    cfi_table_destroy(table);
  else
    *ret = table;
  return error;
}

void cfi_table_destroy(struct cfi_table *table) {
  if (!table)
    return;
  free(table->window);
  free(table->functions);
  free(table);
}

size_t cfi_table_bytes(const struct cfi_table *table) {
  if (!table)
    return 0;
  size_t unpacked_size = table->unpacked ? table->size : 0;
  return sizeof *table + table->window_capacity + unpacked_size +
         table->count * sizeof *table->functions;
}

bool cfi_table_is_damaged(const struct cfi_table *table) {
  return table->damaged;
}

size_t cfi_table_search(const struct cfi_table *table, uint64_t address) {
  size_t low = 0, high = table->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (table->code_base + table->functions[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low ? low - 1 : 0;
}

bool cfi_table_range(const struct cfi_table *table, size_t number, uint64_t *ret_start,
                     uint64_t *ret_end) {
  if (number >= table->count)
    return false;
  *ret_start = table->code_base + table->functions[number].start;
  *ret_end = *ret_start + table->functions[number].size;
  return true;
}

int cfi_table_read(struct cfi_table *table, size_t number, struct fde *ret) {
  uint64_t offset = table->functions[number].entry_offset;
  struct entry_header header;
  if (!read_header(table, offset, &header) || is_cie(table, &header))
    return -EBADMSG;
  return read_fde(table, offset, &header, ret);
}
