/* Tells the test what was asked of the simulator. Files are mapped, not kept open, so that they
 * take none of the program's descriptors and still work when those have run out. */
#include "sim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
  uint64_t length, samples;
  char text[];
} * journal;
static size_t journal_size;

void *map_shared_file(const char *name, size_t *ret_size) {
  const char *directory = getenv("PMU_SIM");
  if (!directory)
    give_up("PMU_SIM is not set");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", directory, name);
  struct stat status;
  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0 || fstat(fd, &status) < 0)
    give_up("cannot open a file in $PMU_SIM");
  void *memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED)
    give_up("cannot map a file in $PMU_SIM");
  close(fd);
  *ret_size = status.st_size;
  return memory;
}

void journal_open(void) {
  journal = map_shared_file("journal", &journal_size);
}

/* One line of words; the attribute is in hexadecimal, and the cgroup's path comes last. */
void journal_add(const char *call, const struct event *event, long result) {
  char line[PATH_MAX + 512];
  int length = snprintf(line, sizeof line, "%s %ld %" PRIu64 " %" PRIu64 " %d %d %d ", call, result,
                        event->id, event->leader->id, event->kind, event->pid,
                        event->cpu == ANY_CPU ? -1 : event->cpu);
  const uint8_t *bytes = (const uint8_t *)&event->attr;
  for (size_t i = 0; i < PERF_ATTR_SIZE_VER5; i++) {
    line[length++] = "0123456789abcdef"[bytes[i] >> 4];
    line[length++] = "0123456789abcdef"[bytes[i] & 15];
  }
  length += snprintf(line + length, sizeof line - length, " %s\n", event->cgroup ?: "");
  uint64_t at = __atomic_fetch_add(&journal->length, length, __ATOMIC_RELAXED);
  if (sizeof *journal + at + length <= journal_size)
    memcpy(journal->text + at, line, length);
}

void journal_count_sample(void) {
  __atomic_fetch_add(&journal->samples, 1, __ATOMIC_RELAXED);
}
