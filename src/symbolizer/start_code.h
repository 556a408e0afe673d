/* musl has no unwind tables, so nothing says that a program or a thread begins in it. Its code
 * does: it calls main, or the thread's function, through a pointer, and hands the result straight
 * to exit or pthread_exit. */
#pragma once

#include "symbolizer/elf_tables.h"
#include "symbolizer/page.h"

/* Marks such calls as outermost, where no table covers them. */
void start_code_paint(struct elf_pair pair, struct page *page);
