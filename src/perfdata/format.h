/* The numbers that perf adds to the kernel's, from tools/perf/Documentation/
 * perf.data-file-format.txt and tools/lib/perf/include/perf/event.h in the Linux sources. */
#pragma once

#include <stdint.h>

#define CAPTURE_MAGIC "PERFILE2"
#define CAPTURE_MAGIC_SWAPPED "2ELIFREP"
#define CAPTURE_MAGIC_VERSION_1 "PERFFILE"
#define CAPTURE_MAGIC_SIZE 8
#define PIPE_HEADER_SIZE 16
#define RECORD_SIZE_MAX UINT16_MAX
#define HEADER_FEAT_BITS 256

struct section {
  uint64_t offset, size;
};

struct file_header {
  char magic[CAPTURE_MAGIC_SIZE];
  uint64_t size;
  uint64_t attr_size; /* includes the section of ids that follows each attribute */
  struct section attrs, data, event_types;
  uint64_t features[HEADER_FEAT_BITS / 64]; /* a section for each bit follows the data */
};

enum tool_record {
  TOOL_RECORD_FIRST = 64,
  TOOL_RECORD_ATTR = 64,
  TOOL_RECORD_TRACING_DATA = 66,
  TOOL_RECORD_BUILD_ID = 67,
  TOOL_RECORD_FINISHED_ROUND = 68,
  TOOL_RECORD_AUXTRACE = 71,
  TOOL_RECORD_EVENT_UPDATE = 78,
  TOOL_RECORD_FEATURE = 80,
  TOOL_RECORD_COMPRESSED = 81,
  TOOL_RECORD_COMPRESSED2 = 83,
  TOOL_RECORD_LAST_KNOWN = 83,
};

enum header_feature {
  HEADER_TRACING_DATA = 1,
  HEADER_BUILD_ID = 2,
  HEADER_HOSTNAME = 3,
  HEADER_OSRELEASE = 4,
  HEADER_ARCH = 6,
  HEADER_EVENT_DESC = 12,
  HEADER_STAT = 19,
  HEADER_DIR_FORMAT = 24,
  HEADER_CLOCK_DATA = 29,
};

/* PERF_RECORD_AUX_OUTPUT_HW_ID */
#define KERNEL_RECORD_LAST_KNOWN 21
#define EVENT_UPDATE_NAME 2
/* In a build-id record's `misc`: the byte after the id holds its size. */
#define MISC_BUILD_ID_SIZE (1U << 15)
