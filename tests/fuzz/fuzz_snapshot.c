/* The input is a snapshot file, or the JSON of version 1, which is compressed here so that
 * mutations reach past the checksum. */
#include "snapshot_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = memfd_create("input", 0);
  if (snapshot_has_magic(data, size))
    require(write(fd, data, size) == (ssize_t)size);
  else
    write_compressed(fd, data, size);
  check_file(fd, size);
  return 0;
}
