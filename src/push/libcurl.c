#include "push/libcurl.h"

#include <dlfcn.h>

#define LIBRARY "libcurl.so.4"

static void *find(void *library, const char *name, const char **missing) {
  void *function = dlsym(library, name);
  if (!function)
    *missing = name;
  return function;
}

int libcurl_load(struct libcurl *ret, struct problem *problem) {
  void *library = dlopen(LIBRARY, RTLD_LAZY);
  if (!library)
    return problem_set(problem, -ELIBACC, "%s; install libcurl4 (RPM: libcurl)", dlerror());
  const char *missing = NULL;
#define FIND(name) ret->name = find(library, "curl_" #name, &missing);
  LIBCURL_FUNCTIONS(FIND)
  if (missing)
    return problem_set(problem, -ELIBACC, LIBRARY " has no %s; 7.66 or later is needed", missing);
  CURLcode code = ret->global_init(CURL_GLOBAL_DEFAULT);
  if (code != CURLE_OK)
    return problem_set(problem, -ELIBACC, "cannot start libcurl: %s", ret->easy_strerror(code));
  return 0;
}
