#include "symbolizer/page.h"

#include "base/util.h"

#include <errno.h>

/* Rules are painted and compared so many at a time. */
#define BLOCK_LENGTH 8

/* The first two rules of every page. */
enum { BLANK, OVERFLOW };

int page_create(uint64_t start, struct page **ret) {
  static const struct rule blank = {.kind = RULE_FRAME_POINTER}, overflow = {.kind = RULE_UNKNOWN};
  if (start % ROWS_PAGE_BYTES || start > INT64_MAX)
    return -EINVAL;
  struct page *page = calloc(1, sizeof *page);
  if (!page)
    return -ENOMEM;
  page->start = start;
  page->end = start + ROWS_PAGE_BYTES;
  intern_init(&page->rules, 0, SIZE_MAX);
  uint32_t id;
  if (intern_add(&page->rules, &blank, sizeof blank, &id) < 0 ||
      intern_add(&page->rules, &overflow, sizeof overflow, &id) < 0) {
    page_destroy(page);
    return -ENOMEM;
  }
  *ret = page;
  return 0;
}

void page_destroy(struct page *page) {
  intern_deinit(&page->rules);
  free(page);
}

static uint16_t rule_id(struct page *page, const struct rule *rule) {
  uint32_t id = OVERFLOW;
  if (page->rules.count < ROWS_PAGE_RULES_MAX)
    intern_add(&page->rules, rule, sizeof *rule, &id);
  else
    intern_find(&page->rules, rule, sizeof *rule, &id);
  return (uint16_t)id;
}

void page_paint(struct page *page, uint64_t start, uint64_t end, const struct rule *rule) {
  start = LARGER(start, page->start);
  end = SMALLER(end, page->end);
  if (start >= end)
    return;
  uint16_t id = rule_id(page, rule);
  uint16_t *first = page->rule_of + (start - page->start);
  const uint16_t block[BLOCK_LENGTH] = {id, id, id, id, id, id, id, id};
  size_t i = 0, length = end - start;
  for (; i + BLOCK_LENGTH <= length; i += BLOCK_LENGTH)
    memcpy(first + i, block, sizeof block);
  for (; i < length; i++)
    first[i] = id;
}

bool page_is_blank(const struct page *page, uint64_t address) {
  uint64_t offset = address - page->start;
  return offset < ROWS_PAGE_BYTES && page->rule_of[offset] == BLANK;
}

size_t page_run_end(const struct page *page, size_t offset) {
  const uint16_t *ids = page->rule_of;
  while (offset + BLOCK_LENGTH < ROWS_PAGE_BYTES &&
         !memcmp(ids + offset, ids + offset + 1, BLOCK_LENGTH * sizeof *ids))
    offset += BLOCK_LENGTH;
  while (offset + 1 < ROWS_PAGE_BYTES && ids[offset] == ids[offset + 1])
    offset++;
  return offset + 1;
}

void page_write(const struct page *page, struct answer *answer) {
  struct rows_header header = {.rule_count = (uint32_t)page->rules.count};
  answer_add(answer, &header, sizeof header);
  for (uint32_t id = 0; id < header.rule_count; id++)
    answer_add(answer, intern_key(&page->rules, id, NULL), sizeof(struct rule));
  for (size_t offset = 0; offset < ROWS_PAGE_BYTES; offset = page_run_end(page, offset)) {
    struct row row = {.offset = (uint16_t)offset, .rule = page->rule_of[offset]};
    answer_add(answer, &row, sizeof row);
    header.row_count++;
  }
  answer_replace(answer, 0, &header, sizeof header);
}
