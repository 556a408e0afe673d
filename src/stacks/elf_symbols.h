/* An ELF file's function names, from the best source that it has: .symtab, a separate debug file,
 * or .dynsym together with .gnu_debugdata. */
#pragma once

#include "stacks/elf_file.h"
#include "stacks/image.h"

/* Adds to the image's symbols. On an error they hold what a lesser source gave. */
int elf_symbols_load(const struct image_request *request, const struct elf_file *file,
                     struct image *image);
