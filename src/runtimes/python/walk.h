/* Finds a thread's state and copies its chain of frames, one bounded step at a time. This one text
 * is compiled twice: as BPF for a running thread, and as ordinary code for a sleeping one and for
 * the fuzzer. Whoever includes it defines walk_read and supplies the loops. The masks and limits
 * that look needless are what the kernel's verifier asks for. */
#pragma once

#include "runtimes/python/chain.h"
#include "runtimes/python/layout.h"

/* Steps of the search, each over one thread or interpreter. */
#define WALK_THREADS_MAX 1024

#define WALK_INLINE static inline __attribute__((always_inline))
/* Keeps the compiler from dropping a check on a value that it has reasoned about. */
#define WALK_FORGET(value) __asm__ volatile("" : "+r"(value))

#define LINK_BYTES_MAX (sizeof(struct link) + CHAIN_NAME_BYTES_MAX + CHAIN_FILE_BYTES_MAX)
/* With no bound, a forged length would put the end of a path at any address. */
#define PATH_LENGTH_MAX 4096
#define CODE_BYTES (CODE_NAME_AT + 8)
/* FRAME_OWNED_BY_CSTACK, or from 3.14 FRAME_OWNED_BY_INTERPRETER. */
#define ENTRY_FRAME_OWNER 3
/* From 3.14, the low bits of a frame's pointer to its code. */
#define POINTER_TAGS ((uint64_t)7)

struct walk {
  struct python_layout layout;
  uint64_t native_id; /* the thread's id in its own pid namespace */
  uint64_t next_interpreter, next_thread;
  uint64_t thread; /* its PyThreadState, once found */
  uint64_t frame;  /* the next to copy; 0 at the end */
  /* Without entry frames: the interpreter's call that runs `frame`, and the one before it. */
  uint64_t cframe, outer_cframe, outer_frame;
  uint64_t last_file;
  uint64_t words[32]; /* the object being looked at */
  union {
    struct chain chain;
    uint8_t chain_room[sizeof(struct chain) + CHAIN_BYTES_MAX];
  };
};

/* All of it, or else false with `ret` zeroed. */
WALK_INLINE bool walk_read(struct walk *walk, uint64_t address, void *ret, uint32_t size);

WALK_INLINE uint64_t walk_word(struct walk *walk, uint64_t address) {
  uint64_t word;
  walk_read(walk, address, &word, sizeof word);
  return word;
}

WALK_INLINE uint64_t walk_field(const struct walk *walk, uint64_t offset) {
  return walk->words[offset / 8 % 32];
}

WALK_INLINE void walk_enter_cframe(struct walk *walk, uint64_t cframe) {
  walk->cframe = cframe;
  walk->outer_cframe = walk_word(walk, cframe + walk->layout.cframe_previous);
  walk->outer_frame = walk_word(walk, walk->outer_cframe + walk->layout.cframe_frame);
}

/* A thread can have several states: one in each interpreter, one that it prepared for a child, one
 * that it freed. The one that counts has a frame. */
WALK_INLINE bool walk_try_thread(struct walk *walk, uint64_t thread) {
  const struct python_layout *layout = &walk->layout;
  if (walk_word(walk, thread + layout->thread_native_id) != walk->native_id)
    return false;
  walk->frame = walk_word(walk, thread + layout->thread_frame);
  if (layout->has_cframes) {
    if (!layout->has_entry_frames)
      walk_enter_cframe(walk, walk->frame);
    walk->frame = walk_word(walk, walk->frame + layout->cframe_frame);
  }
  if (!walk->frame)
    return false;
  walk->thread = thread;
  return true;
}

/* `layout` and `native_id` are set. `likely_thread` is an earlier walk's `thread`, or 0. */
WALK_INLINE void walk_begin(struct walk *walk, uint64_t likely_thread) {
  walk->next_interpreter = walk->next_thread = walk->thread = walk->frame = walk->last_file = 0;
  walk->chain.size = 0;
  walk->chain.cut = 1;
  if (!likely_thread || !walk_try_thread(walk, likely_thread))
    walk->next_interpreter = walk_word(walk, walk->layout.first_interpreter);
}

/* Returns whether the search goes on. */
WALK_INLINE bool walk_search_step(struct walk *walk) {
  const struct python_layout *layout = &walk->layout;
  if (walk->next_thread) {
    if (walk_try_thread(walk, walk->next_thread))
      return false;
    walk->next_thread = walk_word(walk, walk->next_thread + layout->thread_next);
    return true;
  }
  if (!walk->next_interpreter)
    return false;
  walk->next_thread = walk_word(walk, walk->next_interpreter + layout->interpreter_threads);
  walk->next_interpreter = walk_word(walk, walk->next_interpreter + layout->interpreter_next);
  return true;
}

/* Copies the start or the end of a str. The result has no width when that fails. */
WALK_INLINE struct link_text walk_copy_text(struct walk *walk, uint64_t string, uint8_t *ret,
                                            uint64_t size_max, bool from_end) {
  enum { KIND_SHIFT = 2, KIND_MASK = 7, COMPACT = 1 << 5, ASCII = 1 << 6 };
  walk_read(walk, string, walk->words, STRING_STATE_AT + 8);
  uint64_t state = walk_field(walk, STRING_STATE_AT);
  uint64_t width = state >> KIND_SHIFT & KIND_MASK;
  if (walk_field(walk, OBJECT_TYPE_AT) != walk->layout.string_type || !(state & COMPACT) ||
      !(width == 1 || width == 2 || width == 4))
    return (struct link_text){0};
  uint64_t text = string + (state & ASCII ? walk->layout.ascii_text : walk->layout.other_text);
  uint64_t length = walk_field(walk, STRING_LENGTH_AT), size = length * width;
  if (from_end && length > PATH_LENGTH_MAX)
    return (struct link_text){0};
  if (from_end && size > size_max)
    text += size - size_max;
  WALK_FORGET(size);
  if (size > size_max)
    size = size_max;
  if (!walk_read(walk, text, ret, (uint32_t)size))
    return (struct link_text){0};
  return (struct link_text){(uint8_t)size, (uint8_t)width};
}

/* The new link, with room for its text; NULL when the chain is full. */
WALK_INLINE struct link *walk_add_link(struct walk *walk, enum link_kind kind, uint64_t address) {
  uint64_t size = walk->chain.size;
  WALK_FORGET(size);
  if (size > CHAIN_BYTES_MAX - LINK_BYTES_MAX - 8)
    return NULL;
  struct link *link = (struct link *)(walk->chain_room + sizeof(struct chain) + size);
  *link = (struct link){.address = address, .kind = (uint8_t)kind};
  walk->chain.size += sizeof *link;
  return link;
}

/* Of the code object in `words`. */
WALK_INLINE uint16_t walk_stamp(const struct walk *walk) {
  uint64_t mixed = walk_field(walk, CODE_NAME_AT) ^ walk_field(walk, CODE_FILE_AT) << 17 ^
                   walk_field(walk, CODE_FIRST_LINE_AT) >> 32 ^
                   walk_field(walk, CODE_FIRST_LINE_AT + 4) << 32;
  return (uint16_t)(mixed * 0x9e3779b97f4a7c15 >> 48 | 1);
}

/* False when the chain is full, or when `code` is no code object, which empties the chain. */
WALK_INLINE bool walk_add_function(struct walk *walk, uint64_t code) {
  if (!walk_read(walk, code, walk->words, CODE_BYTES))
    return walk_add_link(walk, LINK_UNREAD, code);
  if (walk_field(walk, OBJECT_TYPE_AT) != walk->layout.code_type) {
    walk->chain.size = 0;
    return false;
  }
  uint64_t name = walk_field(walk, CODE_NAME_AT), file = walk_field(walk, CODE_FILE_AT);
  /* From 3.13 a constructor returns through a frame that is no function of the program. */
  if (name == file)
    return true;
  struct link *link = walk_add_link(walk, LINK_UNREAD, code);
  if (!link)
    return false;
  link->stamp = walk_stamp(walk);
  uint8_t *text = (uint8_t *)(link + 1);
  struct link_text name_text = walk_copy_text(walk, name, text, CHAIN_NAME_BYTES_MAX, false);
  struct link_text file_text = {0};
  uint64_t name_bytes = chain_padded(name_text.size);
  WALK_FORGET(name_bytes);
  if (!name_text.width || name_bytes > CHAIN_NAME_BYTES_MAX)
    return true;
  if (!file || file != walk->last_file) {
    file_text = walk_copy_text(walk, file, text + name_bytes, CHAIN_FILE_BYTES_MAX, true);
    if (!file_text.width)
      return true;
  }
  link->kind = LINK_FUNCTION;
  link->name = name_text;
  link->file = file_text;
  walk->last_file = file;
  walk->chain.size += (uint32_t)name_bytes + chain_padded(file_text.size);
  return true;
}

/* Copies one frame of the thread that was found. Returns whether the walk goes on. */
WALK_INLINE bool walk_frame_step(struct walk *walk) {
  const struct python_layout *layout = &walk->layout;
  uint64_t frame = walk->frame;
  if (!walk_read(walk, frame, walk->words, FRAME_BYTES))
    return false;
  walk->frame = walk_field(walk, layout->frame_previous);
  uint8_t owner = ((const uint8_t *)walk->words)[layout->frame_owner % sizeof walk->words];
  if (layout->has_entry_frames && owner >= ENTRY_FRAME_OWNER) {
    if (!walk_add_link(walk, LINK_ANCHOR, frame))
      return false;
  } else if (!walk_add_function(walk, walk_field(walk, layout->frame_code) & ~POINTER_TAGS)) {
    return false;
  }
  if (!layout->has_entry_frames && walk->frame == walk->outer_frame) {
    if (!walk_add_link(walk, LINK_ANCHOR, walk->cframe))
      return false;
    if (walk->frame)
      walk_enter_cframe(walk, walk->outer_cframe);
  }
  if (!walk->frame)
    walk->chain.cut = 0;
  return walk->frame;
}
