/* The rules of one page of code while they are being compiled. Each source of rules paints the
 * addresses that it knows over what was there before, which at first is RULE_FRAME_POINTER. */
#pragma once

#include "base/intern.h"
#include "symbolizer/answer.h"

struct page {
  uint64_t start, end;
  struct intern rules;
  uint16_t rule_of[ROWS_PAGE_BYTES];
  uint8_t code[ROWS_PAGE_BYTES]; /* zero where the file has none */
};

/* `start` is a multiple of ROWS_PAGE_BYTES. The caller fills in the code. */
int page_create(uint64_t start, struct page **ret);
void page_destroy(struct page *page);

/* Whatever lies outside the page is ignored. */
void page_paint(struct page *page, uint64_t start, uint64_t end, const struct rule *rule);
/* False outside the page. */
bool page_is_blank(const struct page *page, uint64_t address);
/* The first offset after this one that has another rule, or ROWS_PAGE_BYTES. */
size_t page_run_end(const struct page *page, size_t offset);

/* As the answer to REQUEST_ROWS. */
void page_write(const struct page *page, struct answer *answer);
