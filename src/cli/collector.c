#include "cli/collector.h"

#include "cli/installed.h"
#include "tasks/region.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY_NAME "libcpustall-itt.so"
#define DIRECTORY_NAME "/cpustall-XXXXXX"

static bool find_library(char ret[PATH_MAX]) {
  /* The build tree, then an installation, wherever it has been moved. */
  static const char *const beside_program[] = {"/.libs", "/../lib/cpustall"};
  char program[PATH_MAX], candidate[PATH_MAX];
  if (realpath("/proc/self/exe", program)) {
    *strrchr(program, '/') = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(beside_program); i++) {
      snprintf(candidate, sizeof candidate, "%s%s/" LIBRARY_NAME, program, beside_program[i]);
      if (realpath(candidate, ret))
        return true;
    }
  }
  snprintf(ret, PATH_MAX, "%s", INSTALLED_ITT_DIRECTORY "/" LIBRARY_NAME);
  return access(ret, R_OK) == 0;
}

int collector_init(struct collector *collector, struct diagnosis *why) {
  if (!find_library(collector->library)) {
    diagnosis_set(why, FEATURE_BROKEN, "the ITT collector, %s, is missing", collector->library);
    diagnosis_set_remedy(why, "install it, with `make install` or from cpustall's packages");
    return -ENOENT;
  }
  const char *parent = getenv("TMPDIR");
  if (!parent || parent[0] != '/' ||
      strlen(parent) + sizeof DIRECTORY_NAME > sizeof collector->directory)
    parent = "/tmp";
  snprintf(collector->directory, sizeof collector->directory, "%s" DIRECTORY_NAME, parent);
  if (!mkdtemp(collector->directory)) {
    int error = errno;
    diagnosis_set(why, FEATURE_BROKEN, "cannot make a directory in %s: %s", parent,
                  strerror(error));
    diagnosis_set_remedy(why, "set TMPDIR to a writable directory");
    return -error;
  }
  snprintf(collector->socket, sizeof collector->socket, "%s/itt.sock", collector->directory);
  return 0;
}

void collector_deinit(struct collector *collector) {
  unlink(collector->socket);
  rmdir(collector->directory);
}

int collector_export(const struct collector *collector) {
  if (setenv(COLLECTOR_VARIABLE, collector->library, 1) < 0 ||
      setenv(REGION_SOCKET_VARIABLE, collector->socket, 1) < 0)
    return -errno;
  return 0;
}
