/* Unwinds a run of the JVM's own frames on x86-64, from a copy of the stack. A compiled frame has
 * the fixed size that its blob states, and an interpreted one is linked by the frame pointer
 * (cpu/x86/frame_x86.inline.hpp). The JVM walks only frames that stand at a call; a sample can
 * also fall where a frame is half built or half gone, and most of this module is about those. */
#pragma once

#include "runtimes/jvm/reader.h"

#define JVM_DEPTH_MAX 256

struct jvm_registers {
  uint64_t pc, sp;
  uint64_t fp;      /* 0 if unknown */
  bool interrupted; /* false when `pc` is a return address */
  /* Of an interrupted frame, and else 0. What they hold between two methods: */
  uint64_t rax; /* the return address */
  uint64_t rbx; /* the Method that is entered, or the caller's sp on the way out */
  uint64_t r13; /* the caller's sp, or the return address on the way out */
};

struct jvm_sample {
  uint64_t time_ns; /* of clock_monotonic_ns() */
  struct jvm_registers registers;
  const uint8_t *stack;
  uint64_t stack_address;
  size_t stack_size;
};

enum jvm_walk_end {
  JVM_WALK_NATIVE,   /* `caller` is a frame of native code */
  JVM_WALK_TOO_DEEP, /* the copy of the stack ran out, or the room for names */
  JVM_WALK_LOST,
};

struct jvm_frames {
  uint32_t names[JVM_DEPTH_MAX]; /* innermost first */
  size_t depth;
  enum jvm_walk_end end;
  struct jvm_registers caller;
};

/* The reader has been prepared. */
void jvm_walk(struct jvm_reader *reader, const struct jvm_sample *sample, struct jvm_frames *ret);
