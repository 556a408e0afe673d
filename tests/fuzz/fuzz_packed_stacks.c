/* The input is the packed stacks of version 2, around which a file is made here. */
#include "snapshot_checks.h"

#include <endian.h>

#define PLENTY ",1000,1000000000000,1000000000000000000]"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char json[] = "{\"format\":\"cpustall-snapshot\",\"version\":2,\"events\":["
                             "[\"cpu\",\"nanoseconds\"" PLENTY ",[\"memloads\",\"cycles\"" PLENTY
                             ",[\"wait\",\"nanoseconds\"" PLENTY "]}";
  CLEANUP_CLOSE int fd = memfd_create("input", 0);
  write_compressed(fd, json, strlen(json));
  uint32_t header[2] = {htole32(SNAPSHOT_STACKS_MAGIC)};
  off_t start = lseek(fd, sizeof header, SEEK_CUR);
  write_compressed(fd, data, size);
  header[1] = htole32((uint32_t)(lseek(fd, 0, SEEK_CUR) - start));
  require(pwrite(fd, header, sizeof header, start - (off_t)sizeof header) == sizeof header);
  check_file(fd, size);
  return 0;
}
