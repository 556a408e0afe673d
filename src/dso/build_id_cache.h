/* perf's build-id cache, where `perf record` keeps each file that it saw running and into which an
 * archive from `perf archive` is unpacked. It is PERF_BUILDID_DIR, or else ~/.debug. Only the
 * command looks there. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum cached_part { CACHED_ELF, CACHED_DEBUG, CACHED_VDSO, CACHED_KALLSYMS };

/* Finds the absolute path of a regular file. perf keeps a hard link where it can, so the file may
 * have been overwritten since: check its build-id. */
bool build_id_cache_find(const char *build_id, enum cached_part part, char ret[PATH_MAX]);
