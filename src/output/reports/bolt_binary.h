/* The program or library that llvm-bolt is to rewrite, as the symbolizer reads it. */
#pragma once

#include "base/problem.h"
#include "dso/replies.h"
#include "samples/build_id.h"

struct bolt_binary {
  const char *path; /* as given; borrowed */
  char *absolute_path;
  struct file_identity identity; /* its build-id alone */
  char build_id[BUILD_ID_TEXT_SIZE];
  bool is_cpython;
  int fd;
  struct symbolizer *symbolizer;
};

/* Refuses a file that BOLT cannot rewrite, or whose samples could not be told from others. */
int bolt_binary_create(const char *path, struct bolt_binary **ret, struct problem *problem);
/* Accepts NULL. */
void bolt_binary_destroy(struct bolt_binary *binary);

/* `index` is that of the address. The name lasts until the handler returns. */
typedef void bolt_name_handler(size_t index, const struct bolt_name *name, void *context);

/* Finds the function of each address, in order. */
int bolt_binary_name(const struct bolt_binary *binary, const uint64_t *addresses, size_t count,
                     bolt_name_handler *handle, void *context, struct problem *problem);
