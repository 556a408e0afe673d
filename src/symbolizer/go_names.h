/* Names an address of Go code, with a frame for each inlined call. */
#pragma once

#include "symbolizer/answer.h"
#include "symbolizer/go_table.h"

/* Adds one struct address_name and its frames, unless the table does not know the address. */
bool go_names_write(const struct go_table *table, uint64_t address, bool with_lines,
                    struct answer *answer);
