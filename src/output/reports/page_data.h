/* The JSON that the page's scripts read. page/types.d.ts describes it. */
#pragma once

#include "output/reports/page_stacks.h"

/* `ret_frames` is the number of nodes in the call tree that the page will build. */
int page_data_write(FILE *out, const struct report *report, const struct page_stacks *stacks,
                    size_t *ret_frames);
