/* An untrusted ELF file through libelf. It is read, never mapped, since a mapped file that is
 * truncated raises SIGBUS; and no size in it is believed before it is checked against a cap. */
#pragma once

#include "samples/record.h"

#include <gelf.h>

/* All zero is closed. */
struct elf_file {
  Elf *elf;
  int fd;      /* -1 for one in memory */
  void *bytes; /* of one in memory */
  GElf_Ehdr header;
  size_t segment_count;
  const Elf_Data *section_names;
  struct file_identity identity; /* its build-id alone */
};

#define CLEANUP_ELF_FILE __attribute__((cleanup(elf_file_close)))

/* Takes `fd`, even on failure; a negative one is returned as the error. */
int elf_file_open(struct elf_file *file, int fd);
/* Takes `bytes`, from the heap, even on failure. */
int elf_file_open_memory(struct elf_file *file, void *bytes, size_t size);
/* Our own, which every 64-bit process shares. */
int elf_file_open_vdso(struct elf_file *file);
void elf_file_close(struct elf_file *file);

/* Whether this machine's registers are the ones that its unwind tables speak of. */
bool elf_file_is_native(const struct elf_file *file);
/* Empty when it has none. */
const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *section);
/* The first section with contents of that name, or else (with NULL) of that type. */
Elf_Scn *elf_file_find(const struct elf_file *file, const char *name, uint32_t type,
                       GElf_Shdr *ret);
/* Lasts until the file is closed. -EFBIG past `max_bytes`. */
int elf_file_section_data(Elf_Scn *section, size_t max_bytes, Elf_Data **ret);
/* Copies bytes that libelf need not keep. */
int elf_file_read(const struct elf_file *file, uint64_t offset, size_t size, void *ret);
/* Copies what a process would have at `address`, with zeros where the file has nothing. Returns
 * how many bytes came from the file. */
size_t elf_file_read_at(const struct elf_file *file, uint64_t address, size_t size, void *ret);
/* Copies a string of the table `strings`, cut to fit. */
int elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset,
                         size_t size, char *ret);

#define ELF_SYMBOL_BATCH 512

size_t elf_file_symbol_count(const struct elf_file *file, const GElf_Shdr *table);
/* Copies at most ELF_SYMBOL_BATCH entries of a symbol table. */
int elf_file_read_symbols(const struct elf_file *file, const GElf_Shdr *table, size_t first,
                          size_t count, GElf_Sym *ret);
