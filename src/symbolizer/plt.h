/* The procedure linkage table: stubs that jump to functions of other files. They have no symbols,
 * and some linkers give them no unwind table. */
#pragma once

#include "symbolizer/elf_symbols.h"
#include "symbolizer/page.h"

/* A stub leaves the stack as its caller did. */
void plt_paint(const struct elf_file *file, struct page *page);
/* Gives the mangled name of the function that the stub at `address` leads to. */
bool plt_find_target(const struct elf_file *file, const struct elf_symbols *symbols,
                     uint64_t address, char ret[SYMBOL_NAME_MAX]);
