/* Where an address of an ELF file is in its source: inlined calls, files and lines. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/elf_tables.h"

/* As the answer to REQUEST_DESCRIBE_SOURCE. */
void elf_source_describe(struct elf_tables *tables, struct answer *answer);
/* Adds one struct address_name and its frames. */
void elf_source_write(struct elf_tables *tables, uint64_t address, struct answer *answer);
