/* The kernel's symbols, which come as lines of text. */
#pragma once

#include "symbolizer/protocol.h"
#include "symbolizer/symbols.h"

/* Seals `symbols`. -EPERM when the addresses are hidden from us. */
int kernel_symbols_load(int fd, struct symbols *symbols, struct kernel_text *ret);
