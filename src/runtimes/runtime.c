#include "runtimes/runtime.h"

#include "runtimes/jvm/jvm.h"
#include "runtimes/python/python.h"

#include <fnmatch.h>
#include <string.h>

const struct runtime_kind *const runtime_kinds[RUNTIME_KINDS_MAX + 1] = {
    &jvm_runtime,
    &python_runtime,
    NULL,
};

int runtime_of_path(const char *path) {
  for (int i = 0; runtime_kinds[i]; i++)
    if (fnmatch(runtime_kinds[i]->file_glob, basename(path), FNM_EXTMATCH) == 0)
      return i;
  return -1;
}
