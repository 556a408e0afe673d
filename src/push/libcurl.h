/* libcurl, loaded on demand. It brings some thirty libraries, which no other subcommand should
 * have to load. */
#pragma once

#include "base/problem.h"

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(each)                                                                    \
  each(global_init) each(easy_init) each(easy_cleanup) each(easy_setopt) each(easy_getinfo)        \
      each(easy_strerror) each(multi_init) each(multi_cleanup) each(multi_add_handle)              \
          each(multi_remove_handle) each(multi_perform) each(multi_poll) each(multi_info_read)     \
              each(slist_append) each(slist_free_all) each(url) each(url_cleanup) each(url_set)    \
                  each(url_get) each(free)

struct libcurl {
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);
  LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* It stays loaded until the process ends. */
int libcurl_load(struct libcurl *ret, struct problem *problem);
