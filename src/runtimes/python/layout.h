/* Where one process's CPython keeps its threads and frames. The kernel's side includes this header
 * too. */
#pragma once

#include <stdint.h>

/* The same in every version that is known, in bytes. */
#define OBJECT_TYPE_AT 8
#define CODE_FIRST_LINE_AT 68 /* 72 in 3.11; the stamp takes both */
#define CODE_FILE_AT 112
#define CODE_NAME_AT 128
#define STRING_LENGTH_AT 16
#define STRING_STATE_AT 32

/* The start of a frame, which holds all the fields below. */
#define FRAME_BYTES 80

struct python_layout {
  uint64_t first_interpreter; /* the address of the pointer to it */
  uint64_t code_type, string_type;
  /* Offsets in bytes. */
  uint32_t interpreter_next, interpreter_threads;
  uint32_t thread_next, thread_native_id;
  uint32_t thread_frame; /* with `has_cframes`, of the _PyCFrame that points to the frame */
  uint32_t cframe_frame, cframe_previous;
  uint32_t frame_code, frame_previous, frame_owner;
  uint32_t ascii_text, other_text; /* in a compact string */
  uint32_t has_cframes;            /* up to 3.12 */
  uint32_t has_entry_frames;       /* from 3.12 */
};

/* The addresses of what the interpreter exports. */
struct python_exports {
  uint64_t runtime, version, code_type, string_type;
};

struct process_memory;

/* -ENOTSUP for a version or a kind of build that is not known; `*ret_version` is then still its
 * PY_VERSION_HEX, or 0 before 3.11. May block. */
int python_layout_read(struct process_memory *memory, const struct python_exports *exports,
                       struct python_layout *ret, uint32_t *ret_version);
