#include "output/reports/debuginfod.h"

#include "base/util.h"

#include <dlfcn.h>

#define LIBRARY "libdebuginfod.so.1"

bool debuginfod_is_wanted(void) {
  const char *urls = getenv("DEBUGINFOD_URLS");
  return urls && urls[strspn(urls, " ")];
}

void debuginfod_deinit(struct debuginfod *debuginfod) {
  if (debuginfod->client)
    debuginfod->end(debuginfod->client);
  if (debuginfod->library)
    dlclose(debuginfod->library);
}

static int start_client(struct debuginfod *debuginfod) {
  /* The libraries behind it register handlers for the end of the process. */
  debuginfod->library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
  if (!debuginfod->library)
    return -ELIBACC;
  void *(*begin)(void) = dlsym(debuginfod->library, "debuginfod_begin");
  debuginfod->find = dlsym(debuginfod->library, "debuginfod_find_debuginfo");
  debuginfod->end = dlsym(debuginfod->library, "debuginfod_end");
  if (!begin || !debuginfod->find || !debuginfod->end)
    return -ELIBACC;
  debuginfod->client = begin();
  return debuginfod->client ? 0 : -ENOMEM;
}

int debuginfod_open(struct debuginfod *debuginfod, const char *build_id) {
  if (!debuginfod->client && !debuginfod->failure)
    debuginfod->failure = start_client(debuginfod);
  if (debuginfod->failure)
    return debuginfod->failure;
  /* A size of 0 means that the id is in hex. */
  int fd = debuginfod->find(debuginfod->client, (const unsigned char *)build_id, 0, NULL);
  /* A server that is down would cost its timeout for every file. */
  if (fd == -ETIME || fd == -ECONNREFUSED || fd == -EHOSTUNREACH)
    debuginfod->failure = fd;
  return fd;
}
