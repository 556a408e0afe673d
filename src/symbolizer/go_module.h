/* Finds Go's function table in a file that may have no symbols, and the runtime's description of
 * the module (runtime.firstmoduledata), which says where the code and the functions' data are. */
#pragma once

#include "symbolizer/elf_file.h"

#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

/* runtime.pcHeader. The last five are offsets from it. */
struct go_header {
  uint32_t magic;
  uint8_t padding[2], pc_quantum, pointer_size;
  uint64_t function_count, file_count, unused;
  uint64_t names, units, files, values, functions;
};

/* Words of the description. These have been in place since Go 1.16. */
enum {
  GO_MODULE_HEADER,
  GO_MODULE_NAMES,
  GO_MODULE_MIN_PC = 20,
  GO_MODULE_MAX_PC,
  GO_MODULE_TEXT,
  GO_MODULE_WORDS = 48,
};

struct go_module {
  struct go_header header;
  uint64_t words[GO_MODULE_WORDS];
};

/* -ENOENT for a file that is not Go's, -ENOTSUP when it is and either part is missing. */
int go_module_find(const struct elf_file *file, struct go_module *ret);
/* Go's linker wrote no GNU build-id before 1.24. This makes one from Go's own, if there is that. */
void go_module_identify(const struct elf_file *file, struct file_identity *ret);
