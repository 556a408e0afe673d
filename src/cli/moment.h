/* Times as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MOMENT_EXAMPLES "15m, 1h30m, 03:12, '2025-06-01 03:12', 2025-06-01T03:12:00Z or @1748747520"

/* A span before `now_ns`, the latest such time of day, a date, or seconds since 1970. Times with
 * no zone are local. The result is on the wall clock and never 0. */
bool moment_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns);
