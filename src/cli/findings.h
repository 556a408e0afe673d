/* What `cpustall doctor` found, and its two printed forms. */
#pragma once

#include "cli/verify.h"
#include "output/interval.h"

#include <sys/utsname.h>

struct findings {
  struct utsname system;
  char cpu[400];
  char target[300];
  struct diagnosis signals[SIGNAL_COUNT];
  bool verified; /* --verify was given */
  struct verification verification;
};

/* Whether something was verified and nothing failed. */
bool findings_passed(const struct findings *findings);
void findings_print_text(const struct findings *findings);
int findings_print_json(const struct findings *findings);
