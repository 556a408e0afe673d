/* A whole capture, from its header to the recording. */
#include "perfdata/perfdata.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* From a pipe each record is copied to the heap, where the sanitizer knows its bounds. */
static int open_input(const uint8_t *data, size_t size) {
  int ends[2];
  if (size % 16 < 8 || size > 32 * KIB) {
    ends[0] = memfd_create("capture", 0);
    ends[1] = dup(ends[0]);
  } else if (pipe(ends) < 0) {
    abort();
  }
  if (write(ends[1], data, size) != (ssize_t)size)
    abort();
  close(ends[1]);
  return ends[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = open_input(data, size);
  struct perfdata_options options = {.recording_max_bytes = MIB,
                                     .stacks_max_bytes = 16 * MIB,
                                     .detail = size % 3,
                                     .since_ns = size % 8 == 7};
  struct recording *recording;
  struct problem problem;
  if (perfdata_read(fd, &options, &recording, &problem) == 0)
    recording_destroy(recording);
  else if (!problem.text[0])
    abort();
  return 0;
}
