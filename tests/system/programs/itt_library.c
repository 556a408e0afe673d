/* An instrumented library with a static part of its own. Its domain is the macro DOMAIN. */
#include "itt.h"

#ifndef DOMAIN
#define DOMAIN "library"
#endif

__attribute__((visibility("default"))) void run_library_tasks(long count) {
  __itt_domain *domain = __itt_domain_create(DOMAIN);
  __itt_string_handle *name = __itt_string_handle_create("call");
  for (long i = 0; i < count; i++) {
    begin(domain, name);
    end(domain);
  }
#ifdef WITH_INTEL_ITT
  /* Frees the two handles, whose addresses the next library is then likely to get. */
  __itt_release_resources();
#endif
}
