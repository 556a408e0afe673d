/* Which CPU this is, as the kernel describes it. */
#pragma once

#include <stdbool.h>

/* What could not be found out is empty or 0. */
struct cpu_id {
  char signature[64]; /* VENDOR-FAMILY-MODEL-STEPPING, as in GenuineIntel-6-8F-8; ARM-41-D0C */
  char brand[96];
  bool is_x86;
  bool smt;
  double tsc_hz;
};

/* Fails only for want of memory. */
int cpu_id_read(struct cpu_id *ret);
