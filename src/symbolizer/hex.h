/* The numbers that begin a line of /proc/kallsyms or of a perf map. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Steps over a hexadecimal number, with or without "0x", and the spaces after it. */
static inline bool take_hex(const char **at, uint64_t *ret) {
  char *end;
  *ret = strtoull(*at, &end, 16);
  bool taken = end != *at && *end == ' ';
  *at = end + strspn(end, " ");
  return taken;
}
