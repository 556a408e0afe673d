/* Unwind rules for Go's code, from the frame sizes in its function table. The functions that switch
 * stacks have no fixed frame size, and are told apart by their flags and names. */
#pragma once

#include "symbolizer/go_table.h"
#include "symbolizer/page.h"

/* For a file of this machine's architecture. */
void go_rows_paint(const struct go_table *table, struct page *page);
