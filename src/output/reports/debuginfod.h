/* Debug files from the servers in DEBUGINFOD_URLS, through elfutils' client and its cache. The
 * library brings an HTTP client and TLS with it, so it is loaded only when that variable is set. */
#pragma once

#include <stdbool.h>

/* All zero has asked nothing yet. */
struct debuginfod {
  void *library, *client;
  int (*find)(void *client, const unsigned char *build_id, int size, char **ret_path);
  void (*end)(void *client);
  int failure; /* after which no more is asked */
};

bool debuginfod_is_wanted(void);
void debuginfod_deinit(struct debuginfod *debuginfod);
/* Returns a descriptor; -ENOENT if no server has the file, or -ELIBACC without the library. */
int debuginfod_open(struct debuginfod *debuginfod, const char *build_id);
