/* An open list of symbols that changes over time: /proc/kallsyms, or a JIT's listing. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/jit_names.h"
#include "symbolizer/symbols.h"

struct symbol_list {
  enum file_format format;
  int fd;
  struct jit_names jit;
  struct symbols symbols; /* these three are the kernel's */
  struct kernel_text kernel_text;
  uint64_t read_ns;
  bool damaged;
};

/* Takes `fd`, even on failure. -EPERM when the kernel hides its addresses. */
int symbol_list_init(struct symbol_list *list, enum file_format format, int fd, size_t max_bytes);
void symbol_list_deinit(struct symbol_list *list);
size_t symbol_list_bytes(const struct symbol_list *list);

/* Reads the list again if that is due, and adds a struct address_name for each address. */
void symbol_list_write_names(struct symbol_list *list, const uint64_t *addresses, size_t count,
                             struct answer *answer);
