/* Build-ids for a capture that was made on this machine and lists none, as with perf's pipes and
 * -z. Each is taken from the mapped file itself, if that is still the file that was mapped. */
#pragma once

#include "base/intern.h"
#include "dso/symbolizer.h"

struct local_ids {
  uint64_t captured_ns;
  struct intern by_path;
};

/* `captured_ns` is a time of the wall clock by which the capture had been made. */
void local_ids_init(struct local_ids *ids, uint64_t captured_ns);
void local_ids_deinit(struct local_ids *ids);

/* `generation` is that of the mapped inode, or 0. Leaves the mapping alone when in doubt. */
void local_ids_fill(struct local_ids *ids, struct symbolizer *symbolizer, uint64_t generation,
                    struct mapping_record *mapping);
