/* Runs the instructions of one FDE (DWARF 5, 6.4.2), and turns each row that they describe into a
 * rule. Rows of plain offsets, which is nearly all, are read off; libunwind works out the rest. */
#pragma once

#include "symbolizer/cfi_table.h"
#include "symbolizer/page.h"

/* After an error, the rest of the function is painted RULE_UNKNOWN. */
int cfi_rows_paint(const struct fde *fde, struct page *page);
