/* Names addresses of an ELF file. A neighbour's name is never borrowed. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/elf_tables.h"

/* Adds a struct address_name and its frames for each. It is quickest if they are in order. */
void elf_names_write(struct elf_pair pair, const uint64_t *addresses, size_t count,
                     struct answer *answer);
