#include "stacks/elf_symbols.h"

#include "base/cursor.h"
#include "base/util.h"

#include <errno.h>
#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define CHECKSUM_MAX_BYTES (256 * MIB)
/* xz -9 asks for this much address space, but touches no more of it than it writes. */
#define XZ_MEMORY_MAX (80 * MIB)
/* Only a table near the cap must be packed this well, and symbol tables usually do better. */
#define PACKING_RATIO_MIN 4

static bool is_code(const GElf_Sym *symbol, const char *name) {
  int type = GELF_ST_TYPE(symbol->st_info);
  if (!name[0] || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
    return false;
  /* Assembly often leaves out the type; "$x" and its like only mark kinds of content. */
  return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && name[0] != '$');
}

static void add_symbol(const GElf_Sym *symbol, char *name, struct symbols *symbols) {
  if (!is_code(symbol, name))
    return;
  size_t length = strnlen(name, SYMBOL_NAME_MAX);
  const char *version = memchr(name + 1, '@', length - 1);
  symbols_add_in_place(symbols, symbol->st_value, symbol->st_size, name,
                       version ? (size_t)(version - name) : length);
}

/* Makes room for `count` symbols, and puts their string table where the names are kept. */
static int read_strings(const struct elf_file *file, const GElf_Shdr *strings, size_t count,
                        struct symbols *symbols) {
  if (!strings->sh_size || strings->sh_type == SHT_NOBITS || (strings->sh_flags & SHF_COMPRESSED))
    return -EBADMSG;
  int error = symbols_reserve(symbols, count, strings->sh_size);
  if (error < 0)
    return error;
  char *names = symbols->names + symbols->names_size;
  if (elf_file_read(file, strings->sh_offset, strings->sh_size, names) < 0 ||
      names[strings->sh_size - 1])
    return -EBADMSG;
  symbols->names_size += strings->sh_size;
  return 0;
}

/* Not through libelf, whose copies of a large table and its strings would come on top of ours. */
static int add_table(const struct elf_file *file, uint32_t type, struct symbols *symbols) {
  GElf_Shdr header, strings;
  if (!elf_file_find(file, NULL, type, &header))
    return -ENOENT;
  if (header.sh_size > symbols->max_bytes / 2)
    return -EFBIG;
  if (!gelf_getshdr(elf_getscn(file->elf, header.sh_link), &strings))
    return -EBADMSG;
  size_t total = elf_file_symbol_count(file, &header), names_at = symbols->names_size;
  int error = read_strings(file, &strings, total, symbols);
  for (size_t first = 0; error == 0 && first < total; first += ELF_SYMBOL_BATCH) {
    GElf_Sym batch[ELF_SYMBOL_BATCH];
    size_t count = SMALLER(total - first, (size_t)ELF_SYMBOL_BATCH);
    error = elf_file_read_symbols(file, &header, first, count, batch);
    for (size_t i = 0; error == 0 && i < count; i++)
      if (batch[i].st_name < strings.sh_size)
        add_symbol(&batch[i], symbols->names + names_at + batch[i].st_name, symbols);
  }
  return error;
}

static bool has_checksum(int fd, uint64_t size, uint32_t wanted) {
  if (size > CHECKSUM_MAX_BYTES)
    return false;
  uint8_t block[32 * KIB];
  uLong checksum = 0;
  for (uint64_t at = 0; at < size;) {
    ssize_t count = pread(fd, block, sizeof block, (off_t)at);
    if (count <= 0)
      return false;
    checksum = crc32(checksum, block, (uInt)count);
    at += (uint64_t)count;
  }
  return checksum == wanted;
}

/* -ENOENT unless a file at `path` belongs to `file`: by build-id, or without one by `checksum`. */
static int add_debug_file(const struct image_request *request, const struct elf_file *file,
                          const char *path, uint32_t checksum, struct image *image) {
  for (const uint32_t *root = request->roots;; root++) {
    CLEANUP_ELF_FILE struct elf_file debug = {0};
    struct stat status;
    if (elf_file_open(&debug, owner_open(&request->owner, *root, path, &status)) == 0 &&
        (file->identity.build_id_size
             ? build_ids_agree(&file->identity, &debug.identity)
             : has_checksum(debug.fd, (uint64_t)status.st_size, checksum))) {
      image->confidential |= !owner_file_is_public(request->roots, path, &status);
      return add_table(&debug, SHT_SYMTAB, &image->symbols);
    }
    if (!*root)
      return -ENOENT;
  }
}

static int add_by_build_id(const struct image_request *request, const struct elf_file *file,
                           struct image *image) {
  if (!file->identity.build_id_size)
    return -ENOENT;
  char hex[BUILD_ID_TEXT_SIZE], path[PATH_MAX];
  build_id_format(&file->identity, hex);
  snprintf(path, sizeof path, DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2);
  return add_debug_file(request, file, path, 0, image);
}

/* The places are those of the GDB manual, "Debugging Information in Separate Files". */
static int add_by_debug_link(const struct image_request *request, const struct elf_file *file,
                             struct image *image) {
  static const struct {
    const char *before, *after;
  } places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
  GElf_Shdr header;
  Elf_Data *link;
  const char *last_slash = strrchr(request->path, '/');
  if (!last_slash ||
      elf_file_section_data(elf_file_find(file, ".gnu_debuglink", 0, &header), KIB, &link) < 0)
    return -ENOENT;
  struct cursor cursor = cursor_over(link->d_buf, link->d_size);
  const char *name = cursor_string(&cursor);
  cursor_take(&cursor, cursor.left % sizeof(uint32_t), 1);
  uint32_t checksum = cursor_u32(&cursor);
  int error = -ENOENT;
  for (size_t i = 0; !cursor.overrun && error == -ENOENT && i < ARRAY_LENGTH(places); i++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%.*s%s/%s", places[i].before, (int)(last_slash - request->path),
             request->path, places[i].after, name);
    error = add_debug_file(request, file, path, checksum, image);
  }
  return error;
}

/* An xz-compressed ELF file with the symbols that .dynsym lacks. */
static int add_debug_data(const struct elf_file *file, struct symbols *symbols) {
  GElf_Shdr header;
  Elf_Data *packed;
  size_t max_size = (symbols->max_bytes - symbols_bytes(symbols)) / 2, read = 0, size = 0;
  int error = elf_file_section_data(elf_file_find(file, ".gnu_debugdata", 0, &header),
                                    max_size / PACKING_RATIO_MIN, &packed);
  if (error < 0)
    return error;
  CLEANUP_FREE uint8_t *bytes = malloc(max_size);
  if (!bytes)
    return -ENOMEM;
  uint64_t memory_max = XZ_MEMORY_MAX;
  if (lzma_stream_buffer_decode(&memory_max, 0, NULL, packed->d_buf, &read, packed->d_size, bytes,
                                &size, max_size) != LZMA_OK)
    return -EBADMSG;
  CLEANUP_ELF_FILE struct elf_file inner = {0};
  error = elf_file_open_memory(&inner, bytes, size);
  bytes = NULL;
  return error < 0 ? error : add_table(&inner, SHT_SYMTAB, symbols);
}

int elf_symbols_load(const struct image_request *request, const struct elf_file *file,
                     struct image *image) {
  struct symbols *symbols = &image->symbols;
  int error = add_table(file, SHT_SYMTAB, symbols);
  if (error == -ENOENT)
    error = add_by_build_id(request, file, image);
  if (error == -ENOENT)
    error = add_by_debug_link(request, file, image);
  if (error < 0) {
    int exported = add_table(file, SHT_DYNSYM, symbols);
    if (error == -ENOENT)
      error = add_debug_data(file, symbols);
    if (exported < 0 && exported != -ENOENT)
      error = exported;
  }
  return error == -ENOENT ? 0 : error;
}
