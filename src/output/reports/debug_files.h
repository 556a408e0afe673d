/* Finds the file that holds the debug information of a recorded build, and asks the symbolizer
 * about it. The search goes where gdb's does, in each root, then to perf's cache and debuginfod. */
#pragma once

#include "output/reports/source_lines.h"

struct debug_files;

struct debug_file {
  const char *path, *build_id; /* as recorded; borrowed */
  uint64_t key;                /* by which the symbolizer knows it; 0 if none was found */
  bool is_go;
  char reason[200]; /* why none was found, and what to do */
};

/* Its strings are empty when unknown, and last until the handler returns. */
struct debug_answer {
  uint64_t address;
  const struct source_frame *frames; /* innermost first */
  size_t count;
  bool recorded_inlining; /* a profile has each of them as a frame already */
};

/* A negative result ends the asking, and is returned. */
typedef int debug_answer_handler(const struct debug_answer *answer, void *context);

/* The symbolizer starts with the first search. */
int debug_files_create(struct debug_files **ret);
void debug_files_destroy(struct debug_files *files);

void debug_files_find(struct debug_files *files, const char *path, const char *build_id,
                      struct debug_file *ret);
/* A file that turns out to be unreadable loses its key, which is no failure. */
int debug_files_ask(struct debug_files *files, struct debug_file *file, const uint64_t *addresses,
                    size_t count, debug_answer_handler *handle, void *context);
