/* What `cpustall doctor` found, and its two printed forms. */
#pragma once

#include "cli/daemon.h"
#include "cli/jit_hints.h"
#include "cli/verify.h"
#include "recording/interval.h"

#include <sys/utsname.h>

struct findings {
  struct utsname system;
  char cpu[400];
  char target[300];
  const char *config; /* whose settings were tried; NULL for the defaults */
  struct diagnosis features[FEATURE_COUNT];
  struct diagnosis python; /* whether running Python code gets its own frames */
  struct daemon_status daemon;
  struct jit_hints jits;
  bool verified; /* --verify was given */
  struct verification verification;
};

/* Whether something was verified and nothing failed. */
bool findings_passed(const struct findings *findings);
void findings_print_text(const struct findings *findings);
int findings_print_json(const struct findings *findings);
