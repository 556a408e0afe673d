/* Which CPU this is, as the kernel describes it. */
#pragma once

#include <stdbool.h>

/* What could not be found out is empty or 0. */
struct cpu_id {
  /* VENDOR-FAMILY-MODEL-STEPPING, as in GenuineIntel-6-8F-8, or
   * ARM-IMPLEMENTER-PART-VARIANT-REVISION, as in ARM-41-D49-0-3 for r0p3. */
  char signature[64];
  char brand[96];
  bool is_x86;
  bool is_guest; /* of a hypervisor that says so; only x86 has the flag */
  bool smt;
  double tsc_hz;
};

/* Fails only for want of memory. */
int cpu_id_read(struct cpu_id *ret);
