/* What /proc says of a process: its name and its executable mappings. Reading takes the process's
 * memory lock, which a fault on a hung mount can hold, so it runs on a worker. */
#pragma once

#include "samples/record.h"

#define PROCESS_NAME_SIZE 64

struct proc_mapping {
  struct mapping_record record; /* with a path of its own */
  bool is_copy;                 /* as in struct mapping */
};

struct proc_maps {
  char name[PROCESS_NAME_SIZE]; /* empty when the process has gone */
  struct proc_mapping *mappings;
  size_t count, capacity;
  size_t left_out;
  bool forbidden;
};

/* `ret` starts all zero. A kernel thread has a name and no mappings. `tid` is a thread to ask if
 * the main one has ended, or 0. */
void proc_maps_read(uint32_t pid, uint32_t tid, size_t max_mappings, struct proc_maps *ret);
void proc_maps_deinit(struct proc_maps *maps);

/* The length of a mapped path, less the mark that the kernel adds once the file is unlinked. */
size_t mapped_path_length(const char *path);
bool mapped_path_is_anonymous(const char *path);

/* The kernel keeps so much of the name that a program was started by. */
#define COMM_LENGTH_MAX 15
/* The path of the program's file may have the rest. */
void process_name_complete(char name[PROCESS_NAME_SIZE], const char *path);
