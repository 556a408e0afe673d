/* The input is a snapshot, or its JSON, which is compressed here so that mutations reach past the
 * checksum. What reads is reported in every format, and must survive being written again. */
#include "output/reports/report.h"
#include "output/snapshots/snapshot.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct problem problem;

static void require(bool condition) {
  if (!condition)
    abort();
}

static struct recording *read_from(int fd, size_t max_bytes) {
  struct recording *recording;
  require(recording_create(max_bytes, &recording) == 0 && lseek(fd, 0, SEEK_SET) == 0);
  if (snapshot_decode(fd, recording, &problem) == 0)
    return recording;
  recording_destroy(recording);
  return NULL;
}

static struct recording *read_input(const uint8_t *data, size_t size) {
  CLEANUP_CLOSE int fd = memfd_create("input", 0);
  CLEANUP_FREE uint8_t *compressed = malloc(ZSTD_compressBound(size));
  size_t max_bytes = size % 4 ? 4 * MIB : 2 * KIB;
  if (!snapshot_has_magic(data, size)) {
    size = ZSTD_compress(compressed, ZSTD_compressBound(size), data, size, 1);
    data = compressed;
  }
  require(write(fd, data, size) == (ssize_t)size);
  return read_from(fd, max_bytes);
}

static void check_report(const struct recording *recording, const struct report_options *options) {
  CLEANUP_FREE char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  report_write(out, recording, options, &problem);
  fclose(out);
  for (size_t i = 0; options->format != REPORT_PPROF && i < size; i++)
    require((unsigned char)text[i] >= ' ' || text[i] == '\n');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct recording *recording = read_input(data, size);
  if (!recording)
    return 0;
  CLEANUP_CLOSE int fd = memfd_create("again", 0);
  require(snapshot_encode(fd, recording) == 0);
  struct recording *again = read_from(fd, 8 * MIB);
  if (again) /* Totals that have wrapped around are refused. */
    require(again->profile.stacks.count <= recording->profile.stacks.count &&
            again->samples == recording->samples);
  struct report_options options = {
      .baseline = size & 4 ? again : NULL,
      .task = size % 3 ? NULL : "web.query",
      .columns = size % 100,
      .unicode = size & 8,
  };
  for (; options.format <= REPORT_HTML; options.format++)
    check_report(recording, &options);
  recording_destroy(again);
  recording_destroy(recording);
  return 0;
}
