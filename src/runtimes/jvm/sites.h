/* Places in generated code where a frame stood: what the instructions around one say about the
 * stack, and which methods it is in. */
#pragma once

#include "runtimes/jvm/blobs.h"

/* The instruction that a frame was about to run, where that matters. */
enum jvm_instruction {
  JVM_INSTRUCTION_OTHER,
  JVM_INSTRUCTION_AFTER_PUSH, /* the frame is only the return address and the caller's fp */
  JVM_INSTRUCTION_SAVE_FP,    /* the frame has its size, but the caller's fp is not in it yet */
};

struct jvm_site {
  struct jvm_blob *blob;
  struct jvm_site *sibling;
  uint64_t key;
  enum jvm_instruction next;
  uint32_t pushed; /* bytes that lie on top of the frame for the moment */
  bool resumes;    /* it follows a call or is a safepoint, so it can be a return address */
  uint64_t callee; /* where that call went when we looked; 0 if the code does not say */
  size_t depth;
  uint32_t names[]; /* innermost first */
};

/* The site at `pc`, if it is cached. `interrupted` is false for a return address. */
const struct jvm_site *jvm_site_find(const struct jvm_reader *reader, uint64_t pc,
                                     bool interrupted);
/* Adds it, to a blob that was seen at the reader's present time. NULL if it cannot be read. */
const struct jvm_site *jvm_site_read(struct jvm_reader *reader, struct jvm_blob *blob, uint64_t pc,
                                     bool interrupted);
void jvm_sites_forget(struct jvm_reader *reader, struct jvm_blob *blob);
/* Only those where a frame was interrupted. */
void jvm_sites_forget_leaves(struct jvm_reader *reader, struct jvm_blob *blob);

/* Whether `pc`, outside the code cache, follows a call. */
bool jvm_site_is_native_return(struct jvm_reader *reader, uint64_t pc);
