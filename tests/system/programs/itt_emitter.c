/* itt_emitter NAME MILLISECONDS COUNT: tasks of domain "demo" that sleep; 0 of them is for ever. */
#include "itt.h"

#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 4)
    return 2;
  __itt_domain *domain = __itt_domain_create("demo");
  __itt_string_handle *name = __itt_string_handle_create(argv[1]);
  for (long done = 0, count = atol(argv[3]); !count || done < count; done++) {
    begin(domain, name);
    sleep_ns((uint64_t)(atof(argv[2]) * 1e6));
    end(domain);
  }
  return 0;
}
