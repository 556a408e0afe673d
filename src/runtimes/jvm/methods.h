/* Names of Java methods, as `package.Class.method`. */
#pragma once

#include "runtimes/jvm/reader.h"
#include "runtimes/jvm/tenure.h"

struct jvm_method {
  uint32_t name;
  uint64_t pool_cache; /* its class's ConstantPoolCache, which an interpreted frame also holds */
  struct tenure tenure;
};

/* The Method at `address`, read again unless it was seen recently. NULL if there is none to be
 * read. */
const struct jvm_method *jvm_method_at(struct jvm_reader *reader, uint64_t address,
                                       struct recency recency);
void jvm_methods_clear(struct jvm_reader *reader);
