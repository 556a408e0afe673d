#include "dso/replies.h"

#include <errno.h>

int reply_read_description(const void *bytes, size_t size, struct file_description *ret) {
  if (size != sizeof *ret)
    return -EBADMSG;
  memcpy(ret, bytes, sizeof *ret);
  ret->debug_link[sizeof ret->debug_link - 1] = '\0';
  /* The link is a file's name, and must not lead us to other folders. */
  if (strchr(ret->debug_link, '/'))
    ret->debug_link[0] = '\0';
  return ret->identity.build_id_size <= BUILD_ID_MAX ? 0 : -EBADMSG;
}

int reply_read_source_description(const void *bytes, size_t size, struct source_description *ret) {
  if (size != sizeof *ret)
    return -EBADMSG;
  memcpy(ret, bytes, sizeof *ret);
  ret->supplement_path[sizeof ret->supplement_path - 1] = '\0';
  return ret->supplement.build_id_size <= BUILD_ID_MAX && ret->state <= SOURCE_ZSTD ? 0 : -EBADMSG;
}

int reply_read_bolt_description(const void *bytes, size_t size, struct bolt_description *ret) {
  if (size != sizeof *ret)
    return -EBADMSG;
  memcpy(ret, bytes, sizeof *ret);
  return 0;
}

int reply_read_rows(const void *bytes, size_t size, struct rows *ret) {
  struct cursor cursor = cursor_over(bytes, size);
  struct rows_header header;
  cursor_copy(&cursor, &header, sizeof header);
  const struct rule *rules = cursor_take(&cursor, header.rule_count, sizeof *rules);
  const struct row *rows = cursor_take(&cursor, header.row_count, sizeof *rows);
  if (!rules || !rows || cursor.left || header.rule_count > ROWS_PAGE_RULES_MAX ||
      !header.row_count || rows[0].offset != 0)
    return -EBADMSG;
  for (size_t i = 0; i < header.rule_count; i++)
    if (!rule_is_valid(&rules[i]))
      return -EBADMSG;
  for (size_t i = 0; i < header.row_count; i++)
    if (rows[i].rule >= header.rule_count || (i > 0 && rows[i].offset <= rows[i - 1].offset))
      return -EBADMSG;
  *ret = (struct rows){.rules = rules, .rows = rows, .count = header.row_count};
  return 0;
}

const struct rule *rows_find(const struct rows *rows, uint16_t offset) {
  size_t low = 1, high = rows->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (rows->rows[middle].offset <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return &rows->rules[rows->rows[low - 1].rule];
}

static const char *take_text(struct cursor *reply) {
  size_t left = reply->left;
  const char *text = cursor_string(reply);
  return left - reply->left <= SYMBOL_NAME_MAX ? text : NULL;
}

int reply_read_name(struct cursor *reply, struct named_address *ret) {
  cursor_copy(reply, &ret->header, sizeof ret->header);
  if (reply->overrun || ret->header.frame_count > FRAMES_PER_ADDRESS_MAX)
    return -EBADMSG;
  for (size_t i = 0; i < ret->header.frame_count; i++) {
    struct named_frame *frame = &ret->frames[i];
    frame->line = cursor_u32(reply);
    frame->function = take_text(reply);
    frame->source_file = take_text(reply);
    if (!frame->function || !frame->function[0] || !frame->source_file)
      return -EBADMSG;
  }
  return 0;
}

int reply_read_bolt_name(struct cursor *reply, uint64_t address, struct bolt_name *ret) {
  ret->start = cursor_u64(reply);
  ret->name = cursor_string(reply);
  return ret->name && ret->start <= address ? 0 : -EBADMSG;
}
