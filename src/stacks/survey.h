/* What /proc says of a process whose records we have not seen. It takes the process's memory
 * lock, which a fault on a hung mount can hold, so it runs on the worker. */
#pragma once

#include "samples/record.h"

#define PROCESS_NAME_SIZE 64

struct survey {
  char name[PROCESS_NAME_SIZE];    /* empty when the process has gone */
  struct mapping_record *mappings; /* the executable ones, with paths of their own */
  size_t count, capacity;
  size_t left_out;
  bool forbidden;
};

/* `ret` starts all zero. A kernel thread has a name and no mappings. `tid` is a thread to ask if
 * the main one has ended, or 0. */
void survey_take(uint32_t pid, uint32_t tid, size_t max_mappings, struct survey *ret);
void survey_deinit(struct survey *survey);

/* The length of a mapped path, less the mark that the kernel adds once the file is unlinked. */
size_t survey_path_length(const char *path);
/* The kernel cuts the name that a program was started by; its file's path may have the rest. */
void survey_complete_name(char name[PROCESS_NAME_SIZE], const char *path);
