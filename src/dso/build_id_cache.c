#include "dso/build_id_cache.h"

#include "base/util.h"
#include "samples/build_id.h"

#include <stdio.h>
#include <sys/stat.h>

static const char *const part_names[] = {[CACHED_ELF] = "/elf",
                                         [CACHED_DEBUG] = "/debug",
                                         [CACHED_VDSO] = "/vdso",
                                         [CACHED_KALLSYMS] = "/kallsyms"};

static bool find_file(const char *build_id, const char *suffix, char ret[PATH_MAX]) {
  const char *top = getenv("PERF_BUILDID_DIR"), *folder = "";
  if (!top || !top[0]) {
    top = getenv("HOME");
    folder = "/.debug";
  }
  if (!top)
    return false;
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s%s/.build-id/%.2s/%s%s", top, folder, build_id,
                        build_id + 2, suffix);
  struct stat status;
  return length < PATH_MAX && realpath(path, ret) && stat(ret, &status) == 0 &&
         S_ISREG(status.st_mode);
}

/* An entry is a folder of parts. In old versions of perf it is the file itself. */
static bool find_part(const char *build_id, enum cached_part part, char ret[PATH_MAX]) {
  return find_file(build_id, part_names[part], ret) ||
         (part != CACHED_DEBUG && find_file(build_id, "", ret));
}

bool build_id_cache_find(const char *build_id, enum cached_part part, char ret[PATH_MAX]) {
  size_t length = strlen(build_id);
  if (length <= 2 || length >= BUILD_ID_TEXT_SIZE)
    return false;
  /* Old versions also pad a short id with zeros. */
  char padded[BUILD_ID_TEXT_SIZE] = "";
  snprintf(padded, sizeof padded, "%s", build_id);
  memset(padded + length, '0', sizeof padded - 1 - length);
  return find_part(build_id, part, ret) || find_part(padded, part, ret);
}
