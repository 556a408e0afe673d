/* Where a report goes. A regular file is replaced only by a complete report. */
#pragma once

#include "base/problem.h"

#include <stdbool.h>
#include <stdio.h>

struct destination {
  FILE *stream;
  const char *name;
  char *path, *draft; /* NULL when writing in place */
};

/* True for NULL, "-" and any other name of standard output. */
bool destination_is_standard_output(const char *path);
/* Finds out ahead of long work whether destination_open would fail, and changes nothing. */
int destination_check(const char *path, struct problem *problem);

int destination_open(struct destination *destination, const char *path, struct problem *problem);
/* Each of these two releases the destination. */
int destination_commit(struct destination *destination, struct problem *problem);
void destination_abandon(struct destination *destination);
