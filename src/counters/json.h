/* The operator's JSON files, read with yajl. Comments and a byte order mark are allowed. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <yajl/yajl_tree.h>

#define JSON_BYTES_MAX (16 * MIB)
#define JSON_DEPTH_MAX 16

/* `text` has a NUL after its `size` bytes. The caller frees `*ret` with yajl_tree_free. */
int json_parse(const char *text, size_t size, yajl_val *ret, struct problem *problem);
int json_read(const char *path, yajl_val *ret, struct problem *problem);

/* NULL when `object` is no object or has no such member. Keys are compared by text_is. */
yajl_val json_member(yajl_val object, const char *key);
/* A string, or a number as it was written; NULL for anything else. */
const char *json_text(yajl_val value);
/* A lone value serves as a list of one. */
size_t json_list_length(yajl_val list);
yajl_val json_list_item(yajl_val list, size_t index);
