/* Symbols that come as lines of text: the kernel's, and a JIT's perf-PID.map. */
#pragma once

#include "samples/record.h"
#include "stacks/symbols.h"

/* The addresses of _text, _stext and _etext. */
struct kernel_text {
  uint64_t start, code_start, end;
};

/* Both seal `symbols`. */

/* -EPERM when the addresses are hidden from us. */
int kernel_symbols_load(const char *path, struct symbols *symbols, struct kernel_text *ret);
/* Of a file too long for the cap it takes the end, which is the newest, and returns -EFBIG. */
int jit_symbols_load(int fd, uint64_t size, struct symbols *symbols);

/* Leaves `ret` alone when the running kernel has none. */
void kernel_read_build_id(struct file_identity *ret);
