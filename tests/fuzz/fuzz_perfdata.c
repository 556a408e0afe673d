/* A whole capture, from its header to the recording. */
#include "perfdata/perfdata.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = memfd_create("capture", 0);
  if (fd < 0 || write(fd, data, size) != (ssize_t)size)
    abort();
  struct perfdata_options options = {
      .recording_max_bytes = MIB, .stacks_max_bytes = 16 * MIB, .since_ns = size % 8 == 7};
  struct recording *recording;
  struct problem problem;
  if (perfdata_read(fd, &options, &recording, &problem) == 0)
    recording_destroy(recording);
  else if (!problem.text[0])
    abort();
  return 0;
}
