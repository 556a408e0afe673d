/* What unwind tables leave out: how large a frame is once a frame pointer describes it. A sleeping
 * thread shows only its stack pointer, and this says where to look for its frame pointer. */
#pragma once

#include "symbolizer/page.h"

/* The room that a function makes for its variables, soon after setting its frame pointer at
 * `address`. It ends at `end`. Negative if the room varies, or its code cannot be read here. */
int prologue_local_words(const struct page *page, uint64_t address, uint64_t end);
