#include "runtimes/jvm/walk.h"

#include "base/util.h"
#include "runtimes/jvm/methods.h"
#include "runtimes/jvm/sites.h"

#define WORD sizeof(uint64_t)
/* Below an interpreted frame's fp (cpu/x86/frame_x86.hpp). */
#define SENDER_SP_SLOT (1 * WORD)
#define METHOD_SLOT (3 * WORD)
#define POOL_CACHE_SLOT (6 * WORD)
#define FIXED_FRAME_SIZE (9 * WORD)
/* How far a callee's arguments and locals may lie between its sp and its caller's. */
#define ARGUMENTS_SIZE_MAX (8 * KIB)
/* How much a slow path may push beyond its frame: every register, with the vectors. */
#define SPILL_SIZE_MAX (3 * KIB)
/* The call stub's code lies this close to its return address. */
#define CALL_STUB_REACH 256
/* The entry barrier's stub pushes this between its return address and the saved fp
 * (StubGenerator::generate_method_entry_barrier). */
#define BARRIER_COOKIE UINT64_MAX

/* Where a frame stands. `blob` is NULL if that is unknown. `site` is NULL for an interrupted frame
 * outside an nmethod, and where it cannot be read, as once the process has gone. Both last until
 * the next look-up. */
struct place {
  const struct jvm_blob *blob;
  const struct jvm_site *site;
};

struct walk {
  struct jvm_reader *reader;
  const struct jvm_sample *sample;
  struct jvm_registers at;
  struct jvm_frames *frames;
  bool too_deep;
  uint64_t last_return;
  struct place last_place;
};

/* 0 outside the copy. */
static uint64_t stack_word(struct walk *walk, uint64_t address) {
  const struct jvm_sample *sample = walk->sample;
  uint64_t offset = address - sample->stack_address;
  uint64_t word = 0;
  if (offset < sample->stack_size && sample->stack_size - offset >= WORD)
    memcpy(&word, sample->stack + offset, WORD);
  else if (address - walk->at.sp < ARGUMENTS_SIZE_MAX)
    walk->too_deep = true;
  return word;
}

static void push_name(struct walk *walk, uint32_t name) {
  struct jvm_frames *frames = walk->frames;
  if (frames->depth < JVM_DEPTH_MAX)
    frames->names[frames->depth++] = name;
}

/* Nothing on the stack vouches for an interrupted frame, so it needs a sighting after the sample,
 * for as long as one can be had. A lease that runs out in a process's last moment cannot be
 * renewed, and is extended. */
static struct recency recency_for(const struct walk *walk, bool interrupted) {
  uint64_t time_ns = walk->sample->time_ns;
  if (walk->reader->gone)
    return (struct recency){.since_ns = time_ns - SMALLER(time_ns, LEASE_MIN_NS), .leased = true};
  return (struct recency){.since_ns = time_ns, .leased = !interrupted};
}

static struct recency right_now(const struct walk *walk) {
  return (struct recency){.since_ns = walk->reader->now_ns};
}

static struct jvm_blob *find_blob(struct walk *walk, uint64_t pc, struct recency recency) {
  struct jvm_blob *blob = jvm_blob_at(walk->reader, pc, recency);
  if (!blob && walk->reader->gone)
    blob = jvm_blob_at(walk->reader, pc, recency_for(walk, false));
  return blob && !tenure_is_disputed(&blob->tenure, walk->sample->time_ns) ? blob : NULL;
}

static const struct jvm_method *find_method(struct walk *walk, uint64_t address,
                                            struct recency recency) {
  const struct jvm_method *method = jvm_method_at(walk->reader, address, recency);
  if (!method && walk->reader->gone)
    method = jvm_method_at(walk->reader, address, recency_for(walk, false));
  return method && !tenure_is_disputed(&method->tenure, walk->sample->time_ns) ? method : NULL;
}

static bool fits(const struct jvm_site *site, bool interrupted) {
  return site && (interrupted || site->resumes || site->blob->kind == JVM_BLOB_INTERPRETER);
}

static struct place look_up_place(struct walk *walk, uint64_t pc, bool interrupted) {
  struct jvm_reader *reader = walk->reader;
  struct recency recency = recency_for(walk, interrupted);
  const struct jvm_site *site = jvm_site_find(reader, pc, interrupted);
  if (fits(site, interrupted) && tenure_is_recent(&site->blob->tenure, recency) &&
      !tenure_is_disputed(&site->blob->tenure, walk->sample->time_ns))
    return (struct place){site->blob, site};
  struct jvm_blob *blob = find_blob(walk, pc, right_now(walk));
  if (!blob)
    return (struct place){0};
  site = jvm_site_find(reader, pc, interrupted);
  if (!site && (blob->kind == JVM_BLOB_NMETHOD || !interrupted))
    site = jvm_site_read(reader, blob, pc, interrupted);
  return (struct place){blob, site};
}

/* A caller is looked up to check it, and then again to step out of it. */
static struct place find_place(struct walk *walk, uint64_t pc, bool interrupted) {
  if (interrupted || pc != walk->last_return) {
    walk->last_place = look_up_place(walk, pc, interrupted);
    walk->last_return = interrupted ? 0 : pc;
  }
  return walk->last_place;
}

static bool is_deopt_handler(const struct jvm_blob *blob, uint64_t pc) {
  return pc == blob->header.deopt_handler || pc == blob->header.deopt_mh_handler;
}

/* Whether a caller can stand at `pc` and `sp`. The interpreter pushes return addresses of its own
 * choosing, which follow no call. Compiled code keeps sp a multiple of 16 at calls. */
static bool is_caller(struct walk *walk, uint64_t pc, uint64_t sp) {
  if (pc == walk->reader->call_stub_return)
    return true;
  if (!jvm_reader_heap_at(walk->reader, pc))
    return false;
  struct place place = find_place(walk, pc, false);
  if (!place.blob || (place.blob->kind == JVM_BLOB_NMETHOD && sp % 16 != 0))
    return false;
  return place.blob->kind == JVM_BLOB_INTERPRETER || is_deopt_handler(place.blob, pc) ||
         (place.site && place.site->resumes);
}

static bool returns_from(struct walk *walk, uint64_t pc, struct jvm_span callee) {
  if (!jvm_reader_heap_at(walk->reader, pc))
    return false;
  const struct jvm_site *site = find_place(walk, pc, false).site;
  return site && jvm_span_holds(callee, site->callee);
}

/* Each of the `return_` functions moves to the caller, or returns false and leaves all as it is. */

static bool return_unchecked(struct walk *walk, uint64_t pc, uint64_t sp, uint64_t fp) {
  if (!pc || sp < walk->at.sp || (sp == walk->at.sp && !walk->at.interrupted))
    return false;
  walk->at = (struct jvm_registers){.pc = pc, .sp = sp, .fp = fp};
  return true;
}

static bool return_to(struct walk *walk, uint64_t pc, uint64_t sp, uint64_t fp) {
  return is_caller(walk, pc, sp) && return_unchecked(walk, pc, sp, fp);
}

/* From a frame that ends in the caller's fp and the return address. */
static bool return_over(struct walk *walk, uint64_t caller_sp) {
  return return_to(walk, stack_word(walk, caller_sp - WORD), caller_sp,
                   stack_word(walk, caller_sp - 2 * WORD));
}

static bool return_without_frame(struct walk *walk) {
  return return_to(walk, stack_word(walk, walk->at.sp), walk->at.sp + WORD, walk->at.fp);
}

/* Some stubs also serve the JVM's C++ code. */
static bool return_to_anyone(struct walk *walk, uint64_t slot, uint64_t fp) {
  uint64_t pc = stack_word(walk, slot);
  if (jvm_reader_heap_at(walk->reader, pc))
    return return_to(walk, pc, slot + WORD, fp);
  return jvm_site_is_native_return(walk->reader, pc) && return_unchecked(walk, pc, slot + WORD, fp);
}

static bool return_to_native_by_fp(struct walk *walk) {
  uint64_t fp = walk->at.fp;
  uint64_t pc = stack_word(walk, fp + WORD);
  return !jvm_reader_heap_at(walk->reader, pc) &&
         return_unchecked(walk, pc, fp + 2 * WORD, stack_word(walk, fp));
}

/* A stack is full of old return addresses, so a search takes only one whose call leads here.
 * Returns the slot that holds it, or 0. */
static uint64_t search_return(struct walk *walk, uint64_t from, struct jvm_span callee) {
  for (uint64_t offset = 0; offset < SPILL_SIZE_MAX && !walk->too_deep; offset += WORD)
    if (returns_from(walk, stack_word(walk, from + offset), callee))
      return from + offset;
  return 0;
}

static bool is_just_above_sp(const struct walk *walk, uint64_t address) {
  return address - walk->at.sp < ARGUMENTS_SIZE_MAX;
}

/* A whole frame keeps sp a multiple of 16. Any other sp points at the return address, unless the
 * method has pushed something for a moment. */
static bool return_from_partial_frame(struct walk *walk, enum jvm_instruction next,
                                      uint64_t frame_size) {
  uint64_t sp = walk->at.sp;
  if (sp % 16 != 0)
    return return_without_frame(walk);
  if (next == JVM_INSTRUCTION_AFTER_PUSH)
    return return_over(walk, sp + 2 * WORD);
  if (next == JVM_INSTRUCTION_SAVE_FP &&
      stack_word(walk, sp + frame_size - 2 * WORD) != walk->at.fp)
    return return_to(walk, stack_word(walk, sp + frame_size - WORD), sp + frame_size, walk->at.fp);
  return false;
}

static bool return_from_whole_frame(struct walk *walk, const struct jvm_blob_header *header,
                                    uint32_t pushed) {
  uint64_t caller_sp = walk->at.sp + pushed + header->frame_size;
  if (return_over(walk, caller_sp))
    return true;
  uint64_t slot = search_return(walk, caller_sp, header->extent);
  return slot && return_over(walk, slot + WORD);
}

static bool step_compiled(struct walk *walk, struct place place) {
  const struct jvm_blob_header header = place.blob->header;
  bool interrupted = walk->at.interrupted;
  /* A call to an interpreted method goes through a stub at the end of the caller's own code. */
  if (interrupted && walk->at.pc >= header.stubs &&
      jvm_span_holds(header.extent, stack_word(walk, walk->at.sp)))
    return return_without_frame(walk);
  /* Deoptimisation redirects a frame's return address, and keeps the true one in the frame. */
  if (!interrupted && is_deopt_handler(place.blob, walk->at.pc)) {
    uint64_t pc = stack_word(walk, walk->at.sp + header.original_pc_offset);
    if (!jvm_span_holds(header.extent, pc))
      return false;
    place = find_place(walk, pc, false);
  }
  if (!place.blob || (!interrupted && !(place.site && place.site->resumes)))
    return false;

  size_t depth_before = walk->frames->depth;
  uint32_t own_name = place.blob->name;
  bool seen_before = place.blob->tenure.first_seen_ns <= walk->sample->time_ns;
  enum jvm_instruction next = place.site ? place.site->next : JVM_INSTRUCTION_OTHER;
  uint32_t pushed = place.site ? place.site->pushed : 0;
  for (size_t i = 0; place.site && i + 1 < place.site->depth; i++)
    push_name(walk, place.site->names[i]);
  if (interrupted && !pushed && return_from_partial_frame(walk, next, header.frame_size)) {
    walk->frames->depth = depth_before; /* nothing is inlined in a prologue or an epilogue */
    push_name(walk, own_name);
    return true;
  }
  push_name(walk, own_name);
  if (return_from_whole_frame(walk, &header, pushed))
    return true;
  /* A frame that does not fit may be of code that lay here before. */
  if (!seen_before && !walk->too_deep)
    walk->frames->depth = depth_before;
  return false;
}

static bool step_whole_interpreted(struct walk *walk) {
  uint64_t fp = walk->at.fp;
  uint64_t address = stack_word(walk, fp - METHOD_SLOT);
  uint64_t pool_cache = stack_word(walk, fp - POOL_CACHE_SLOT);
  if (!address || !pool_cache)
    return false;
  const struct jvm_method *method =
      find_method(walk, address, recency_for(walk, walk->at.interrupted));
  if (method && method->pool_cache != pool_cache)
    method = find_method(walk, address, right_now(walk));
  if (!method || method->pool_cache != pool_cache)
    return false;
  push_name(walk, method->name);
  return return_to(walk, stack_word(walk, fp + WORD), stack_word(walk, fp - SENDER_SP_SLOT),
                   stack_word(walk, fp));
}

/* Until its frame is built, a method is in rbx (TemplateInterpreterGenerator::generate_normal_entry
 * and generate_fixed_frame). */
static bool step_entering_interpreted(struct walk *walk) {
  const struct jvm_registers at = walk->at;
  bool linked = at.fp - at.sp < FIXED_FRAME_SIZE;
  bool has_sender_sp = is_just_above_sp(walk, at.r13);
  bool returned = false;
  if (linked && (!has_sender_sp || stack_word(walk, at.fp + WORD) == at.rax ||
                 (at.fp != at.sp && stack_word(walk, at.fp - SENDER_SP_SLOT) == at.r13))) {
    uint64_t sender_sp = at.fp == at.sp ? at.r13 : stack_word(walk, at.fp - SENDER_SP_SLOT);
    returned = return_to(walk, stack_word(walk, at.fp + WORD), sender_sp, stack_word(walk, at.fp));
  } else if (has_sender_sp) {
    returned = return_to(walk, stack_word(walk, at.sp), at.r13, at.fp) ||
               return_to(walk, at.rax, at.r13, at.fp);
  }
  const struct jvm_method *method =
      returned ? find_method(walk, at.rbx, recency_for(walk, true)) : NULL;
  if (method)
    push_name(walk, method->name);
  return returned;
}

/* After `leave`, fp is the caller's and the method is forgotten, so the last few instructions count
 * for the caller (InterpreterMacroAssembler::remove_activation). */
static bool return_from_leaving_interpreted(struct walk *walk) {
  const struct jvm_registers at = walk->at;
  return is_just_above_sp(walk, at.rbx) &&
         (return_to(walk, at.r13, at.rbx, at.fp) ||
          return_to(walk, stack_word(walk, at.sp), at.rbx, at.fp));
}

static bool step_interpreted(struct walk *walk) {
  if (walk->at.interrupted &&
      (return_from_leaving_interpreted(walk) || step_entering_interpreted(walk)))
    return true;
  return step_whole_interpreted(walk);
}

/* Whether a frame with these registers would have a caller, if it is a compiled one. */
static bool leads_on(struct walk *walk, uint64_t pc, uint64_t sp) {
  const struct jvm_blob *blob = find_place(walk, pc, false).blob;
  if (!blob || blob->kind != JVM_BLOB_NMETHOD)
    return true;
  uint64_t caller_sp = sp + blob->header.frame_size;
  return is_caller(walk, stack_word(walk, caller_sp - WORD), caller_sp);
}

/* An adapter moves arguments between the compilers' convention and the interpreter's. It has no
 * frame, and keeps the return address in rax while it moves sp (gen_c2i_adapter). */
static bool return_from_adapter(struct walk *walk) {
  const struct jvm_registers at = walk->at;
  uint64_t top = stack_word(walk, at.sp);
  const uint64_t choices[][2] = {
      {top, at.r13}, {top, at.sp + WORD}, {at.rax, at.r13}, {at.rax, at.sp}};
  for (size_t i = 0; i < ARRAY_LENGTH(choices); i++) {
    uint64_t pc = choices[i][0], sp = choices[i][1];
    if (is_just_above_sp(walk, sp) && is_caller(walk, pc, sp) && leads_on(walk, pc, sp))
      return return_unchecked(walk, pc, sp, at.fp);
  }
  return false;
}

/* Stubs are written by hand, and each treats the stack in its own way. */
static bool return_from_stub(struct walk *walk, const struct jvm_blob_header *header) {
  const struct jvm_registers at = walk->at;
  if (!at.interrupted && header->frame_size && return_over(walk, at.sp + header->frame_size))
    return true;
  bool may_be_linked = is_just_above_sp(walk, at.fp);
  if (may_be_linked && returns_from(walk, stack_word(walk, at.fp + WORD), header->extent))
    return return_over(walk, at.fp + 2 * WORD);
  if (may_be_linked && stack_word(walk, at.fp + WORD) == BARRIER_COOKIE &&
      returns_from(walk, stack_word(walk, at.fp + 2 * WORD), header->extent))
    return return_to(walk, stack_word(walk, at.fp + 2 * WORD), at.fp + 3 * WORD,
                     stack_word(walk, at.fp));
  if (at.interrupted && return_to_anyone(walk, at.sp, at.fp))
    return true;
  /* An fp this near is not one that an interpreted caller left behind. */
  if (at.fp - at.sp < FIXED_FRAME_SIZE &&
      return_to_anyone(walk, at.fp + WORD, stack_word(walk, at.fp)))
    return true;
  if (may_be_linked &&
      at.pc - (walk->reader->call_stub_return - CALL_STUB_REACH) < 2 * CALL_STUB_REACH)
    return return_to_native_by_fp(walk);
  if (header->frame_size && return_over(walk, at.sp + header->frame_size))
    return true;
  uint64_t slot = search_return(walk, at.sp, header->extent);
  return slot && return_to(walk, stack_word(walk, slot), slot + WORD, at.fp);
}

static bool step(struct walk *walk) {
  /* Native code enters Java through the call stub, which is no frame of the program's. */
  if (walk->at.pc == walk->reader->call_stub_return && !walk->at.interrupted)
    return return_to_native_by_fp(walk);
  struct place place = find_place(walk, walk->at.pc, walk->at.interrupted);
  if (!place.blob)
    return false;
  if (place.blob->kind == JVM_BLOB_NMETHOD)
    return step_compiled(walk, place);
  if (place.blob->kind == JVM_BLOB_INTERPRETER)
    return step_interpreted(walk);
  /* Stubs differ with the compiler, so one that only leads to another function is left out. */
  if (walk->at.interrupted)
    push_name(walk, place.blob->name);
  if (place.blob->kind == JVM_BLOB_DISPATCH)
    return return_without_frame(walk);
  if (place.blob->kind == JVM_BLOB_ADAPTER && walk->at.interrupted)
    return return_from_adapter(walk);
  const struct jvm_blob_header header = place.blob->header;
  return return_from_stub(walk, &header);
}

void jvm_walk(struct jvm_reader *reader, const struct jvm_sample *sample, struct jvm_frames *ret) {
  struct walk walk = {.reader = reader, .sample = sample, .at = sample->registers, .frames = ret};
  ret->depth = 0;
  ret->end = JVM_WALK_NATIVE;
  while (ret->end == JVM_WALK_NATIVE && jvm_reader_heap_at(reader, walk.at.pc)) {
    walk.too_deep = false;
    if (ret->depth == JVM_DEPTH_MAX)
      ret->end = JVM_WALK_TOO_DEEP;
    else if (!step(&walk))
      ret->end = walk.too_deep ? JVM_WALK_TOO_DEEP : JVM_WALK_LOST;
  }
  ret->caller = walk.at;
}
