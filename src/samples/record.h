/* Decodes the kernel's perf records, from a live ring or a perf.data file alike. A decoded record
 * points into the bytes that it came from. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BUILD_ID_MAX 20
#define READ_FORMAT_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct sample {
  uint64_t fields; /* the PERF_SAMPLE_* bits that were present; the rest read as zero */
  uint16_t misc;   /* PERF_RECORD_MISC_* */
  uint32_t pid, tid, cpu;
  uint64_t ip;
  uint64_t period; /* the attribute's when the record has none */
  uint64_t cgroup_id;
  uint64_t latency; /* PERF_SAMPLE_WEIGHT, or the packed fields of PERF_SAMPLE_WEIGHT_STRUCT */
  uint64_t data_source;
  const uint64_t *chain; /* innermost first, with PERF_CONTEXT_* markers */
  size_t chain_length;
  const uint64_t *values; /* laid out by read_format, less a group's count of members */
  size_t value_count;
  const struct perf_branch_entry *branches; /* newest first */
  size_t branch_count;
  uint64_t registers_abi; /* PERF_SAMPLE_REGS_ABI_* */
  uint64_t registers_mask;
  const uint64_t *registers; /* user mode, one per bit of the mask; NULL when there are none */
  const uint8_t *stack;      /* user mode, from the stack pointer up */
  size_t stack_size;         /* what the kernel could copy */
};

/* A build-id, or else a device and an inode, or neither. */
struct file_identity {
  uint8_t build_id[BUILD_ID_MAX];
  uint32_t build_id_size;
  uint32_t major, minor;
  uint64_t inode;
  uint64_t generation; /* tells a reused inode from its former file; 0 when unknown */
};

struct mapping_record {
  uint32_t pid;
  bool kernel, executable;
  uint64_t start, length, file_offset;
  struct file_identity file;
  const char *path;
};

struct comm_record {
  uint32_t pid, tid;
  bool exec;
  const char *name;
};

struct task_record {
  uint32_t pid, parent_pid, tid, parent_tid;
};

enum record_kind {
  RECORD_OTHER,
  RECORD_SAMPLE,
  RECORD_MAPPING,
  RECORD_COMM,
  RECORD_FORK,
  RECORD_EXIT,
  RECORD_LOST,         /* a ring overflowed: records of any kind are missing */
  RECORD_LOST_SAMPLES, /* the hardware dropped samples */
  RECORD_THROTTLE,
};

struct record {
  enum record_kind kind;
  uint64_t time_ns; /* 0 when it carries none */
  uint64_t id;      /* of its event; 0 when it carries none */
  union {
    struct sample sample;
    struct mapping_record mapping;
    struct comm_record comm;
    struct task_record task;
    uint64_t lost_count;
  };
};

/* Where a record's time lies, counted from its start, for an event with PERF_SAMPLE_TIME and
 * sample_id_all. Merging needs the time before it is worth decoding the rest. */
size_t record_time_offset(const struct perf_event_attr *attr,
                          const struct perf_event_header *header);

/* `bytes` is one whole record, header first, 8-byte aligned. -EBADMSG when it is malformed. */
int record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
                  struct record *ret);
