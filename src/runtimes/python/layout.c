#include "runtimes/python/layout.h"

#include "base/util.h"
#include "kernel/process_memory.h"

#define MINOR_VERSION(minor) (3U << 8 | (minor))
#define FINAL_RELEASE 0xf
#define DEBUG_OFFSETS_WORDS 96

/* From Include/internal of each version. A minor version keeps them from its first final release
 * on. `first_interpreter` starts as an offset into _PyRuntime. */
static const struct python_layout layout_3_11 = {
    .first_interpreter = 40,
    .interpreter_next = 0,
    .interpreter_threads = 16,
    .thread_next = 8,
    .thread_native_id = 160,
    .thread_frame = 56,
    .cframe_frame = 8,
    .cframe_previous = 16,
    .frame_code = 32,
    .frame_previous = 48,
    .ascii_text = 48,
    .other_text = 72,
    .has_cframes = 1,
};

static const struct python_layout layout_3_12 = {
    .first_interpreter = 40,
    .interpreter_next = 0,
    .interpreter_threads = 72,
    .thread_next = 8,
    .thread_native_id = 144,
    .thread_frame = 56,
    .cframe_frame = 0,
    .frame_code = 0,
    .frame_previous = 8,
    .frame_owner = 70,
    .ascii_text = 40,
    .other_text = 56,
    .has_cframes = 1,
    .has_entry_frames = 1,
};

/* From 3.13, _PyRuntime starts with _Py_DebugOffsets, a list of 64-bit words. These are the places
 * in it of the offsets that we need. */
enum { COOKIE, VERSION, FREE_THREADED, FIRST_INTERPRETER = 5, NEXT_INTERPRETER = 8, THREADS };

struct debug_places {
  uint8_t thread_next, thread_frame, thread_native_id;
  uint8_t frame_previous, frame_code, frame_owner;
  uint8_t code_file, code_name, object_type;
  uint8_t string_state, string_length, ascii_text;
};

static const struct debug_places places_3_13 = {21, 23, 25, 29, 30, 33, 35, 37, 45, 68, 69, 70};
static const struct debug_places places_3_14 = {24, 26, 28, 32, 33, 36, 40, 42, 51, 78, 79, 80};

static bool is_word_of_frame(uint64_t offset) {
  return offset < FRAME_BYTES && offset % sizeof(uint64_t) == 0;
}

static bool is_ordinary_build(const uint64_t *words, const struct debug_places *at) {
  return !memcmp(&words[COOKIE], "xdebugpy", sizeof *words) && !words[FREE_THREADED] &&
         words[at->object_type] == OBJECT_TYPE_AT && words[at->code_file] == CODE_FILE_AT &&
         words[at->code_name] == CODE_NAME_AT && words[at->string_state] == STRING_STATE_AT &&
         words[at->string_length] == STRING_LENGTH_AT &&
         words[at->ascii_text] == layout_3_12.ascii_text &&
         is_word_of_frame(words[at->frame_previous]) && is_word_of_frame(words[at->frame_code]) &&
         words[at->frame_owner] < FRAME_BYTES;
}

static int read_debug_offsets(struct process_memory *memory, uint64_t runtime,
                              const struct debug_places *at, struct python_layout *ret) {
  uint64_t words[DEBUG_OFFSETS_WORDS];
  int error = process_memory_read(memory, runtime, words, sizeof words);
  if (error < 0)
    return error;
  if (!is_ordinary_build(words, at))
    return -ENOTSUP;
  *ret = (struct python_layout){
      .first_interpreter = words[FIRST_INTERPRETER],
      .interpreter_next = (uint32_t)words[NEXT_INTERPRETER],
      .interpreter_threads = (uint32_t)words[THREADS],
      .thread_next = (uint32_t)words[at->thread_next],
      .thread_native_id = (uint32_t)words[at->thread_native_id],
      .thread_frame = (uint32_t)words[at->thread_frame],
      .frame_code = (uint32_t)words[at->frame_code],
      .frame_previous = (uint32_t)words[at->frame_previous],
      .frame_owner = (uint32_t)words[at->frame_owner],
      .ascii_text = layout_3_12.ascii_text,
      .other_text = layout_3_12.other_text,
      .has_entry_frames = 1,
  };
  return 0;
}

int python_layout_read(struct process_memory *memory, const struct python_exports *exports,
                       struct python_layout *ret, uint32_t *ret_version) {
  *ret_version = 0;
  if (!exports->version || !exports->code_type || !exports->string_type)
    return -ENOTSUP;
  uint64_t version;
  int error = process_memory_read(memory, exports->version, &version, sizeof version);
  if (error < 0)
    return error;
  *ret_version = (uint32_t)version;
  if ((version >> 4 & 0xf) != FINAL_RELEASE)
    return -ENOTSUP;
  if (version >> 16 == MINOR_VERSION(11))
    *ret = layout_3_11;
  else if (version >> 16 == MINOR_VERSION(12))
    *ret = layout_3_12;
  else if (version >> 16 == MINOR_VERSION(13))
    error = read_debug_offsets(memory, exports->runtime, &places_3_13, ret);
  else if (version >> 16 == MINOR_VERSION(14))
    error = read_debug_offsets(memory, exports->runtime, &places_3_14, ret);
  else
    error = -ENOTSUP;
  if (error < 0)
    return error;
  ret->first_interpreter += exports->runtime;
  ret->code_type = exports->code_type;
  ret->string_type = exports->string_type;
  return 0;
}
