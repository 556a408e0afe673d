/* Compiles the unwind rows of one page of an ELF file's code, from all that the file says. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/elf_tables.h"

int elf_rows_write(struct elf_pair pair, uint64_t page_start, struct answer *answer);
