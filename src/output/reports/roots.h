/* The root directories in which a recorded file may be found: ours, and those of running processes
 * in containers and chroots that map a file of its name. */
#pragma once

#include "base/intern.h"

/* All zero has not been listed yet. */
struct roots {
  struct intern found;  /* from a root's identity to its descriptor; the first is ours */
  struct intern mapped; /* the names of the files that each root's processes map */
  bool listed;
};

void roots_deinit(struct roots *roots);
/* Moves `*index` on to the next root that may have the file. Ours is 0. */
bool roots_next(struct roots *roots, const char *path, size_t *index);
/* Opens a regular file under that root. Links cannot lead out of it. */
int roots_open(const struct roots *roots, size_t index, const char *path);
