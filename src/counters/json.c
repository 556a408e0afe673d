#include "counters/json.h"

#include "base/file.h"
#include "counters/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <yajl/yajl_parse.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int descend(void *depth) {
  return ++*(int *)depth <= JSON_DEPTH_MAX;
}

static int ascend(void *depth) {
  --*(int *)depth;
  return 1;
}

static size_t line_at(const char *text, size_t offset) {
  size_t line = 1;
  for (size_t i = 0; i < offset; i++)
    if (text[i] == '\n')
      line++;
  return line;
}

static int explain_syntax(yajl_handle parser, size_t line, struct problem *problem) {
  unsigned char *message = yajl_get_error(parser, 0, NULL, 0);
  const char *text = message ? (const char *)message : "not JSON";
  problem_set(problem, -EINVAL, "line %zu: %.*s", line, (int)strcspn(text, "\n"), text);
  yajl_free_error(parser, message);
  return -EINVAL;
}

/* yajl's tree builder gives no line for an error, and frees its trees by unbounded recursion. */
static int check_syntax(const char *text, size_t size, struct problem *problem) {
  static const yajl_callbacks callbacks = {.yajl_start_map = descend,
                                           .yajl_end_map = ascend,
                                           .yajl_start_array = descend,
                                           .yajl_end_array = ascend};
  int depth = 0, error = 0;
  yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
  if (!parser)
    return problem_set(problem, -ENOMEM, "out of memory");
  yajl_config(parser, yajl_allow_comments, 1);
  yajl_status status = yajl_parse(parser, (const unsigned char *)text, size);
  size_t line = line_at(text, SMALLER(yajl_get_bytes_consumed(parser), size));
  if (status == yajl_status_ok)
    status = yajl_complete_parse(parser);
  if (status == yajl_status_client_canceled)
    error = problem_set(problem, -EINVAL, "line %zu: nested over %d deep", line, JSON_DEPTH_MAX);
  else if (status != yajl_status_ok)
    error = explain_syntax(parser, line, problem);
  yajl_free(parser);
  return error;
}

int json_parse(const char *text, size_t size, yajl_val *ret, struct problem *problem) {
  if (strlen(text) != size)
    return problem_set(problem, -EINVAL, "it holds NUL bytes; if it is UTF-16, save it as UTF-8");
  if (starts_with(text, BYTE_ORDER_MARK))
    text += strlen(BYTE_ORDER_MARK);
  int error = check_syntax(text, strlen(text), problem);
  if (error < 0)
    return error;
  *ret = yajl_tree_parse(text, NULL, 0);
  return *ret ? 0 : problem_set(problem, -ENOMEM, "out of memory");
}

int json_read(const char *path, yajl_val *ret, struct problem *problem) {
  CLEANUP_FREE char *text = NULL;
  size_t size;
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return problem_set(problem, -EINVAL, "it is not a regular file");
  int error = file_read(path, JSON_BYTES_MAX, &text, &size);
  if (error == -EFBIG)
    return problem_set(problem, error, "it is larger than %zu MiB", JSON_BYTES_MAX / MIB);
  if (error < 0)
    return problem_set(problem, error, "%s", strerror(-error));
  return json_parse(text, size, ret, problem);
}

yajl_val json_member(yajl_val object, const char *key) {
  for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++)
    if (text_is(object->u.object.keys[i], key))
      return object->u.object.values[i];
  return NULL;
}

const char *json_text(yajl_val value) {
  return YAJL_IS_NUMBER(value) ? value->u.number.r : YAJL_GET_STRING(value);
}

size_t json_list_length(yajl_val list) {
  return YAJL_IS_ARRAY(list) ? list->u.array.len : list != NULL;
}

yajl_val json_list_item(yajl_val list, size_t index) {
  return YAJL_IS_ARRAY(list) ? list->u.array.values[index] : list;
}
