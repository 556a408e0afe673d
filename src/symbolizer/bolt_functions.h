/* A file's functions as llvm-bolt divides and names them, since it finds a profile's functions by
 * name alone. The rules are those of RewriteInstance::discoverFileObjects in LLVM's
 * bolt/lib/Rewrite/RewriteInstance.cpp. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/elf_file.h"

/* All zero is empty. */
struct bolt_functions {
  bool loaded;
  struct bolt_function *items; /* by address */
  size_t count;
  char *names;
  size_t bytes;
};

void bolt_functions_deinit(struct bolt_functions *functions);
/* Does nothing once it has succeeded. -ENOENT for a file with no .symtab. */
int bolt_functions_load(struct bolt_functions *functions, const struct elf_file *file,
                        size_t max_bytes);

/* As the answer to REQUEST_DESCRIBE_FOR_BOLT. */
void bolt_functions_describe(const struct elf_file *file, struct answer *answer);
/* As the answer to REQUEST_BOLT_NAMES. */
void bolt_functions_write(const struct bolt_functions *functions, const uint64_t *addresses,
                          size_t count, struct answer *answer);
