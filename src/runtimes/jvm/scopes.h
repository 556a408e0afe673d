/* Which methods are inlined at a place in an nmethod. The compilers leave a descriptor (PcDesc) at
 * every call and safepoint poll. It points to a chain of scopes, innermost first, and each scope
 * picks its Method from the nmethod's metadata (share/code/scopeDesc.cpp). */
#pragma once

#include "runtimes/jvm/blobs.h"

#define JVM_INLINED_MAX 64

struct jvm_descriptor {
  uint64_t pc;
  uint32_t scope; /* 0 for none */
};

/* The first descriptor at `pc` or after it; all zero if there is none. */
int jvm_descriptor_from(struct jvm_reader *reader, const struct jvm_blob *blob, uint64_t pc,
                        struct jvm_descriptor *ret);
/* Returns the number of names, of which the last is the nmethod's own. */
int jvm_scope_names(struct jvm_reader *reader, const struct jvm_blob *blob, uint32_t scope,
                    uint32_t ret[JVM_INLINED_MAX]);
