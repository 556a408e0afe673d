/* What reads as a snapshot is reported in every format, and must survive being written again. */
#pragma once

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

static struct recording *read_from(int fd, size_t max_bytes, struct timeline *timeline) {
  __attribute__((cleanup(snapshot_deinit))) struct snapshot snapshot = {0};
  require(lseek(fd, 0, SEEK_SET) == 0);
  if (snapshot_load(&snapshot, fd, 8 * MIB, &problem) < 0)
    return NULL;
  struct recording *recording;
  require(recording_create(max_bytes, &recording) == 0);
  timeline_begin_part(timeline, &recording->profile);
  require(snapshot_add_to(&snapshot, recording) == 0);
  timeline_end_part(timeline, &recording->profile, snapshot.summary, snapshot.tables.events,
                    snapshot.tables.event_count);
  return recording;
}

static struct timeline *timeline_for_page(void) {
  static const struct selection everything;
  struct timeline *timeline;
  require(timeline_create(&everything, NULL, &timeline) == 0);
  timeline_keep_stacks(timeline);
  return timeline;
}

static void release_timeline(struct timeline **timeline) {
  timeline_destroy(*timeline);
}

static void write_compressed(int fd, const void *data, size_t size) {
  CLEANUP_FREE uint8_t *compressed = malloc(ZSTD_compressBound(size));
  size = ZSTD_compress(compressed, ZSTD_compressBound(size), data, size, 1);
  require(write(fd, compressed, size) == (ssize_t)size);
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

/* `size`, that of the input, chooses among the options. */
static void check_file(int input, size_t size) {
  __attribute__((cleanup(release_timeline))) struct timeline *now = timeline_for_page(),
                                                             *before = timeline_for_page();
  struct recording *recording = read_from(input, size % 4 ? 4 * MIB : 2 * KIB, now);
  if (!recording)
    return;
  CLEANUP_CLOSE int fd = memfd_create("again", 0);
  require(snapshot_encode(fd, recording) == 0);
  struct recording *again = read_from(fd, 8 * MIB, before);
  if (again) /* Totals that have wrapped around are refused. */
    require(again->profile.stacks.count <= recording->profile.stacks.count &&
            again->samples == recording->samples);
  struct report_options options = {
      .baseline = size & 4 ? again : NULL,
      .timeline = now,
      .baseline_timeline = before,
      .task = size % 3 ? NULL : "web.query",
      .columns = size % 100,
      .unicode = size & 8,
  };
  for (; options.format <= REPORT_HTML; options.format++)
    check_report(recording, &options);
  recording_destroy(again);
  recording_destroy(recording);
}
