#include "samples/record.h"

#include "base/cursor.h"

#include <errno.h>

/* Newer than Debian 12's headers (Linux 6.8). */
#define SAMPLE_BRANCH_COUNTERS (1U << 19)

#define TRAILER_FIELDS                                                                             \
  (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
   PERF_SAMPLE_IDENTIFIER)

static unsigned count_bits(uint64_t bits) {
  return (unsigned)__builtin_popcountll(bits);
}

static uint64_t optional_u64(struct cursor *cursor, uint64_t present) {
  return present ? cursor_u64(cursor) : 0;
}

static void skip_words(struct cursor *cursor, uint64_t count) {
  cursor_take(cursor, count, sizeof(uint64_t));
}

static void decode_counter_values(struct cursor *cursor, uint64_t format, struct sample *sample) {
  sample->value_count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
  sample->values = cursor_take(cursor, count_bits(format & READ_FORMAT_TIMES), sizeof(uint64_t));
  cursor_take(cursor, sample->value_count,
              sizeof(uint64_t) * (1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void decode_branches(struct cursor *cursor, uint64_t branch_type, struct sample *sample) {
  sample->branch_count = cursor_u64(cursor);
  optional_u64(cursor, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
  sample->branches = cursor_take(cursor, sample->branch_count, sizeof *sample->branches);
  if (branch_type & SAMPLE_BRANCH_COUNTERS)
    skip_words(cursor, sample->branch_count);
}

/* The kernel pads these to whole words; anything else would misalign the arrays that follow. */
static const void *take_padded(struct cursor *cursor, uint64_t size, uint64_t already_read) {
  if ((size + already_read) % sizeof(uint64_t))
    cursor->overrun = true;
  return cursor_take(cursor, size, 1);
}

static void decode_user_state(const struct perf_event_attr *attr, struct cursor *cursor,
                              struct sample *sample) {
  sample->registers_abi = optional_u64(cursor, attr->sample_type & PERF_SAMPLE_REGS_USER);
  if (sample->registers_abi != PERF_SAMPLE_REGS_ABI_NONE) {
    sample->registers_mask = attr->sample_regs_user;
    sample->registers = cursor_take(cursor, count_bits(attr->sample_regs_user), sizeof(uint64_t));
  }
  uint64_t reserved = optional_u64(cursor, attr->sample_type & PERF_SAMPLE_STACK_USER);
  if (reserved) {
    sample->stack = take_padded(cursor, reserved, 0);
    uint64_t copied = cursor_u64(cursor);
    sample->stack_size = copied < reserved ? copied : reserved;
  }
}

/* The order is that of perf_output_sample() in the kernel's events/core.c. Fields after the
 * cgroup are of no use to us, so ones added by later kernels do no harm. */
static void decode_sample(const struct perf_event_attr *attr, struct cursor *cursor,
                          struct record *ret) {
  uint64_t fields = attr->sample_type;
  struct sample *sample = &ret->sample;
  sample->fields = fields;
  ret->id = optional_u64(cursor, fields & PERF_SAMPLE_IDENTIFIER);
  sample->ip = optional_u64(cursor, fields & PERF_SAMPLE_IP);
  if (fields & PERF_SAMPLE_TID) {
    sample->pid = cursor_u32(cursor);
    sample->tid = cursor_u32(cursor);
  }
  ret->time_ns = optional_u64(cursor, fields & PERF_SAMPLE_TIME);
  optional_u64(cursor, fields & PERF_SAMPLE_ADDR);
  if (fields & PERF_SAMPLE_ID)
    ret->id = cursor_u64(cursor);
  optional_u64(cursor, fields & PERF_SAMPLE_STREAM_ID);
  if (fields & PERF_SAMPLE_CPU) {
    sample->cpu = cursor_u32(cursor);
    cursor_u32(cursor);
  }
  if (fields & PERF_SAMPLE_PERIOD)
    sample->period = cursor_u64(cursor);
  else
    sample->period = attr->freq ? 1 : attr->sample_period;
  if (fields & PERF_SAMPLE_READ)
    decode_counter_values(cursor, attr->read_format, sample);
  sample->chain_length = optional_u64(cursor, fields & PERF_SAMPLE_CALLCHAIN);
  if (sample->chain_length)
    sample->chain = cursor_take(cursor, sample->chain_length, sizeof(uint64_t));
  if (fields & PERF_SAMPLE_RAW)
    take_padded(cursor, cursor_u32(cursor), sizeof(uint32_t));
  if (fields & PERF_SAMPLE_BRANCH_STACK)
    decode_branches(cursor, attr->branch_sample_type, sample);
  decode_user_state(attr, cursor, sample);
  sample->latency = optional_u64(cursor, fields & PERF_SAMPLE_WEIGHT_TYPE);
  sample->data_source = optional_u64(cursor, fields & PERF_SAMPLE_DATA_SRC);
  optional_u64(cursor, fields & PERF_SAMPLE_TRANSACTION);
  if (optional_u64(cursor, fields & PERF_SAMPLE_REGS_INTR) != PERF_SAMPLE_REGS_ABI_NONE)
    skip_words(cursor, count_bits(attr->sample_regs_intr));
  optional_u64(cursor, fields & PERF_SAMPLE_PHYS_ADDR);
  sample->cgroup_id = optional_u64(cursor, fields & PERF_SAMPLE_CGROUP);
}

/* Reads the identifying fields at the end of a record that is no sample, and cuts them off. */
static void decode_trailer(uint64_t fields, struct cursor *body, struct record *ret) {
  size_t size = count_bits(fields & TRAILER_FIELDS) * sizeof(uint64_t);
  if (size > body->left) {
    body->overrun = true;
    return;
  }
  body->left -= size;
  struct cursor trailer = cursor_over(body->at + body->left, size);
  optional_u64(&trailer, fields & PERF_SAMPLE_TID);
  ret->time_ns = optional_u64(&trailer, fields & PERF_SAMPLE_TIME);
  ret->id = optional_u64(&trailer, fields & PERF_SAMPLE_ID);
  skip_words(&trailer, count_bits(fields & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)));
  if (fields & PERF_SAMPLE_IDENTIFIER)
    ret->id = cursor_u64(&trailer);
}

size_t record_time_offset(const struct perf_event_attr *attr,
                          const struct perf_event_header *header) {
  uint64_t fields = attr->sample_type;
  if (header->type == PERF_RECORD_SAMPLE)
    return sizeof *header +
           count_bits(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)) *
               sizeof(uint64_t);
  return header->size - count_bits(fields & TRAILER_FIELDS & ~PERF_SAMPLE_TID) * sizeof(uint64_t);
}

/* Kernels from 5.12 leave the flag set for every listener once one has asked for build-ids, so
 * without the attribute it is believed only for the full size, which no disk has as its major. */
static bool holds_build_id(const struct perf_event_attr *attr, uint16_t misc,
                           const struct cursor *cursor) {
  return (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) &&
         (attr->build_id || (cursor->left && cursor->at[0] == BUILD_ID_MAX));
}

static void decode_file_identity(bool build_id, struct cursor *cursor, struct file_identity *ret) {
  if (build_id) {
    uint8_t size_and_padding[4];
    cursor_copy(cursor, size_and_padding, sizeof size_and_padding);
    cursor_copy(cursor, ret->build_id, BUILD_ID_MAX);
    ret->build_id_size = size_and_padding[0] < BUILD_ID_MAX ? size_and_padding[0] : BUILD_ID_MAX;
    memset(ret->build_id + ret->build_id_size, 0, BUILD_ID_MAX - ret->build_id_size);
    return;
  }
  ret->major = cursor_u32(cursor);
  ret->minor = cursor_u32(cursor);
  ret->inode = cursor_u64(cursor);
  ret->generation = cursor_u64(cursor);
}

/* The first MMAP2, which RHEL 7.0 has, went straight on to the path. No protection looks like text.
 */
static bool has_protection(struct cursor cursor) {
  return cursor_u32(&cursor) < ' ';
}

static void decode_mapping(const struct perf_event_attr *attr,
                           const struct perf_event_header *header, struct cursor *cursor,
                           struct mapping_record *ret) {
  ret->pid = cursor_u32(cursor);
  cursor_u32(cursor);
  ret->start = cursor_u64(cursor);
  ret->length = cursor_u64(cursor);
  ret->file_offset = cursor_u64(cursor);
  ret->kernel = (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  ret->executable = !(header->misc & PERF_RECORD_MISC_MMAP_DATA);
  if (header->type == PERF_RECORD_MMAP2) {
    decode_file_identity(holds_build_id(attr, header->misc, cursor), cursor, &ret->file);
    if (has_protection(*cursor))
      skip_words(cursor, 1); /* and the flags */
  }
  ret->path = cursor_string(cursor);
}

static enum record_kind kind_of(uint32_t type) {
  switch (type) {
  case PERF_RECORD_SAMPLE:
    return RECORD_SAMPLE;
  case PERF_RECORD_MMAP:
  case PERF_RECORD_MMAP2:
    return RECORD_MAPPING;
  case PERF_RECORD_COMM:
    return RECORD_COMM;
  case PERF_RECORD_FORK:
    return RECORD_FORK;
  case PERF_RECORD_EXIT:
    return RECORD_EXIT;
  case PERF_RECORD_LOST:
    return RECORD_LOST;
  case PERF_RECORD_LOST_SAMPLES:
    return RECORD_LOST_SAMPLES;
  case PERF_RECORD_THROTTLE:
    return RECORD_THROTTLE;
  default:
    return RECORD_OTHER;
  }
}

int record_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
                  struct record *ret) {
  struct cursor cursor = cursor_over(bytes, size);
  struct perf_event_header header;
  cursor_copy(&cursor, &header, sizeof header);
  memset(ret, 0, sizeof *ret);
  ret->kind = kind_of(header.type);
  if (ret->kind != RECORD_SAMPLE && ret->kind != RECORD_OTHER && attr->sample_id_all)
    decode_trailer(attr->sample_type, &cursor, ret);

  switch (ret->kind) {
  case RECORD_SAMPLE:
    ret->sample.misc = header.misc;
    decode_sample(attr, &cursor, ret);
    break;
  case RECORD_MAPPING:
    decode_mapping(attr, &header, &cursor, &ret->mapping);
    break;
  case RECORD_COMM:
    ret->comm.pid = cursor_u32(&cursor);
    ret->comm.tid = cursor_u32(&cursor);
    ret->comm.exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
    ret->comm.name = cursor_string(&cursor);
    break;
  case RECORD_FORK:
  case RECORD_EXIT:
    ret->task.pid = cursor_u32(&cursor);
    ret->task.parent_pid = cursor_u32(&cursor);
    ret->task.tid = cursor_u32(&cursor);
    ret->task.parent_tid = cursor_u32(&cursor);
    break;
  case RECORD_LOST:
    cursor_u64(&cursor); /* the event's id */
    ret->lost_count = cursor_u64(&cursor);
    break;
  case RECORD_LOST_SAMPLES:
    ret->lost_count = cursor_u64(&cursor);
    break;
  case RECORD_THROTTLE:
  case RECORD_OTHER:
    break;
  }
  return cursor.overrun ? -EBADMSG : 0;
}
