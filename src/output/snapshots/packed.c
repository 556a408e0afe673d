#include "output/snapshots/packed.h"

#include "base/array.h"
#include "base/cursor.h"
#include "base/util.h"
#include "output/snapshots/vocabulary.h"

#define VARINT_SIZE_MAX ((size_t)10)
/* A stack's own numbers and its labels, or a frame with its definition, are at most this many. */
#define STACK_NUMBERS_MAX 10
#define FRAME_NUMBERS_MAX 6

/* In place of a reference to a frame or to labels, which is otherwise an index + 1. */
#define DEFINITION_FOLLOWS 0
/* In place of a frame's kind, which is otherwise its value + 1. */
#define SAME_FILE_AND_KIND 0

/* Where a frame of the profile was last written. */
struct written_frame {
  const uint32_t *frames; /* itself, then its callers */
  uint32_t depth;         /* of those; 0 before the first time */
  uint32_t reference;
};

struct packer {
  const struct profile *profile;
  struct packed *out;
  struct written_frame *frames; /* by id */
  uint32_t *last_frame_by_name; /* by text: the id + 1 of the function's latest definition */
  uint32_t frame_count;
  struct intern labels;
};

/* Small distances of either sign become small numbers. */
static uint64_t zigzag(uint64_t distance) {
  return (distance << 1) ^ (0 - (distance >> 63));
}

static uint64_t unzigzag(uint64_t number) {
  return (number >> 1) ^ (0 - (number & 1));
}

static int make_room(struct packed *out, size_t size) {
  return array_reserve(&out->bytes, &out->capacity, out->size + size, 1);
}

static inline void put_uleb128(struct packed *out, uint64_t number) {
  uint8_t *at = out->bytes + out->size;
  for (; number >= 0x80; number >>= 7)
    *at++ = (uint8_t)(number | 0x80);
  *at++ = (uint8_t)number;
  out->size = (size_t)(at - out->bytes);
}

static int put_texts(struct packed *out, const struct profile *profile) {
  if (make_room(out, VARINT_SIZE_MAX + profile->texts.entries_size) < 0)
    return -ENOMEM;
  put_uleb128(out, profile->texts.count);
  for (uint32_t id = 0; id < profile->texts.count; id++) {
    size_t length;
    const char *text = intern_key(&profile->texts, id, &length);
    length = SMALLER(length, (size_t)SNAPSHOT_TEXT_MAX);
    memcpy(out->bytes + out->size, text, length);
    out->bytes[out->size + length] = '\0';
    out->size += length + 1;
  }
  out->texts_size = out->size;
  return 0;
}

static int put_labels(struct packer *packer, const struct stack_labels *labels) {
  uint32_t index;
  int added = intern_add(&packer->labels, labels, sizeof *labels, &index);
  if (added < 0)
    return -ENOMEM;
  put_uleb128(packer->out, added ? DEFINITION_FOLLOWS : index + 1);
  if (!added)
    return 0;
  const uint32_t fields[] = {labels->event, labels->process, labels->cgroup,
                             labels->task,  labels->cut,     labels->thread};
  for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
    put_uleb128(packer->out, fields[i]);
  return 0;
}

static void define_frame(struct packer *packer, uint32_t id) {
  struct packed *out = packer->out;
  struct profile_frame frame = profile_frame_at(packer->profile, id);
  uint32_t previous = packer->last_frame_by_name[frame.function];
  packer->last_frame_by_name[frame.function] = id + 1;
  put_uleb128(out, frame.function);
  if (previous) {
    struct profile_frame last = profile_frame_at(packer->profile, previous - 1);
    if (last.file == frame.file && last.build_id == frame.build_id && last.kind == frame.kind) {
      put_uleb128(out, SAME_FILE_AND_KIND);
      put_uleb128(out, zigzag(frame.address - last.address));
      return;
    }
  }
  put_uleb128(out, (uint64_t)frame.kind + 1);
  put_uleb128(out, frame.file);
  put_uleb128(out, frame.build_id);
  put_uleb128(out, frame.address);
}

static void put_frame(struct packer *packer, const uint32_t *frames, size_t depth) {
  struct written_frame *written = &packer->frames[frames[0]];
  put_uleb128(packer->out, written->reference);
  if (written->reference == DEFINITION_FOLLOWS) {
    define_frame(packer, frames[0]);
    written->reference = ++packer->frame_count;
  }
  written->frames = frames;
  written->depth = (uint32_t)depth;
}

static bool has_same_callers(const struct packer *packer, const uint32_t *frames, size_t depth) {
  const struct written_frame *written = &packer->frames[frames[0]];
  return written->depth == depth && memcmp(written->frames, frames, depth * sizeof *frames) == 0;
}

static int put_stack(struct packer *packer, struct profile_stack stack) {
  struct packed *out = packer->out;
  size_t fresh = 0;
  while (fresh < stack.depth &&
         !has_same_callers(packer, stack.frames + fresh, stack.depth - fresh))
    fresh++;
  size_t numbers = STACK_NUMBERS_MAX + 1 + fresh * FRAME_NUMBERS_MAX;
  if (make_room(out, numbers * VARINT_SIZE_MAX) < 0 || put_labels(packer, &stack.labels) < 0)
    return -ENOMEM;
  put_uleb128(out, stack.samples);
  put_uleb128(out, stack.weight);
  put_uleb128(out, fresh < stack.depth ? packer->frames[stack.frames[fresh]].reference : 0);
  put_uleb128(out, fresh);
  for (size_t level = fresh; level--;)
    put_frame(packer, stack.frames + level, stack.depth - level);
  return 0;
}

int packed_write(const struct profile *profile, struct packed *packed) {
  CLEANUP_FREE struct written_frame *frames = calloc(profile->frames.count + 1, sizeof *frames);
  CLEANUP_FREE uint32_t *by_name = calloc(profile->texts.count, sizeof *by_name);
  if (!frames || !by_name || put_texts(packed, profile) < 0)
    return -ENOMEM;
  struct packer packer = {
      .profile = profile, .out = packed, .frames = frames, .last_frame_by_name = by_name};
  intern_init(&packer.labels, 0, SIZE_MAX);
  int error = 0;
  for (uint32_t id = 0; !error && id < profile->stacks.count; id++)
    error = put_stack(&packer, profile_stack_at(profile, id));
  intern_deinit(&packer.labels);
  return error;
}

struct unpacker {
  struct cursor in;
  struct stack_tables *tables;
  uint32_t *last_frame_by_name; /* by text: the index + 1 of the function's latest definition */
  uint32_t *last_node;          /* by frame */
  size_t last_node_capacity;
};

static inline uint64_t take_uleb128(struct cursor *in) {
  uint64_t number = 0;
  for (unsigned shift = 0; in->left && shift < 64; shift += 7) {
    uint8_t byte = *in->at++;
    in->left--;
    number |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80)
      return number;
  }
  in->overrun = true;
  return 0;
}

/* One that is too large for any table stays so. */
static inline uint32_t take_index(struct cursor *in) {
  uint64_t number = take_uleb128(in);
  return (uint32_t)SMALLER(number, UINT32_MAX);
}

static int take_texts(struct cursor *in, struct stack_tables *tables) {
  int error = 0;
  for (uint64_t left = take_uleb128(in); !error && left; left--) {
    const char *text = cursor_string(in);
    error = text && strlen(text) <= SNAPSHOT_TEXT_MAX ? tables_add_text(tables, text) : -EBADMSG;
  }
  return error;
}

static int take_labels(struct unpacker *unpacker, uint32_t *ret) {
  struct cursor *in = &unpacker->in;
  uint32_t reference = take_index(in);
  if (reference != DEFINITION_FOLLOWS) {
    *ret = reference - 1;
    return 0;
  }
  struct stack_labels labels;
  labels.event = take_index(in);
  labels.process = take_index(in);
  labels.cgroup = take_index(in);
  labels.task = take_index(in);
  labels.cut = take_uleb128(in) != 0;
  labels.thread = take_index(in);
  *ret = (uint32_t)unpacker->tables->label_count;
  return tables_add_labels(unpacker->tables, &labels);
}

static int take_frame_definition(struct unpacker *unpacker) {
  struct cursor *in = &unpacker->in;
  struct stack_tables *tables = unpacker->tables;
  struct profile_frame frame = {.function = take_index(in)};
  uint64_t kind = take_uleb128(in);
  if (frame.function >= tables->text_count)
    return -EBADMSG;
  uint32_t *previous = &unpacker->last_frame_by_name[frame.function];
  if (kind != SAME_FILE_AND_KIND) {
    frame.kind = kind <= frame_kind_words.count ? (uint32_t)kind - 1 : FRAME_USER;
    frame.file = take_index(in);
    frame.build_id = take_index(in);
    frame.address = take_uleb128(in);
  } else if (*previous) {
    frame = tables->frames[*previous - 1];
    frame.address += unzigzag(take_uleb128(in));
  } else {
    return -EBADMSG;
  }
  int error = tables_add_frame(tables, &frame);
  if (error < 0)
    return error;
  *previous = (uint32_t)tables->frame_count;
  return array_reserve(&unpacker->last_node, &unpacker->last_node_capacity, tables->frame_count,
                       sizeof *unpacker->last_node);
}

/* Moves `*node` to a new callee. */
static int take_callee(struct unpacker *unpacker, uint32_t *node) {
  struct stack_tables *tables = unpacker->tables;
  uint32_t reference = take_index(&unpacker->in);
  int error = 0;
  if (reference == DEFINITION_FOLLOWS) {
    error = take_frame_definition(unpacker);
    reference = (uint32_t)tables->frame_count;
  }
  if (!error)
    error = tables_add_node(tables, reference - 1, *node);
  if (error < 0)
    return error;
  *node = (uint32_t)tables->node_count - 1;
  unpacker->last_node[reference - 1] = *node;
  return 0;
}

static int take_stack(struct unpacker *unpacker) {
  struct cursor *in = &unpacker->in;
  struct table_stack stack = {.leaf = TABLES_NO_NODE};
  int error = take_labels(unpacker, &stack.labels);
  stack.samples = take_uleb128(in);
  stack.weight = take_uleb128(in);
  uint32_t joint = take_index(in);
  if (joint && (joint > unpacker->tables->frame_count || !unpacker->last_node))
    return -EBADMSG;
  if (joint)
    stack.leaf = unpacker->last_node[joint - 1];
  for (uint64_t left = take_uleb128(in); !error && left; left--)
    error = take_callee(unpacker, &stack.leaf);
  return error < 0 ? error : tables_add_stack(unpacker->tables, &stack);
}

int packed_read(const void *bytes, size_t size, struct stack_tables *tables) {
  struct unpacker unpacker = {.in = cursor_over(bytes, size), .tables = tables};
  int error = take_texts(&unpacker.in, tables);
  if (error < 0)
    return error;
  CLEANUP_FREE uint32_t *by_name = calloc(tables->text_count + 1, sizeof *by_name);
  if (!by_name)
    return -ENOMEM;
  unpacker.last_frame_by_name = by_name;
  while (!error && unpacker.in.left && !unpacker.in.overrun)
    error = take_stack(&unpacker);
  free(unpacker.last_node);
  return unpacker.in.overrun ? -EBADMSG : error;
}
