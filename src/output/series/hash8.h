/* The HASH8 in a series name: 32-bit FNV-1a over full names joined by NUL. It is published, so it
 * must never change. */
#pragma once

#include <stdint.h>

#define FNV_OFFSET_BASIS UINT32_C(2166136261)
#define FNV_PRIME UINT32_C(16777619)

static inline uint32_t hash8_extend(uint32_t hash, const char *text) {
  for (; *text; text++)
    hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
  return hash;
}

static inline uint32_t hash8_of(const char *name) {
  return hash8_extend(FNV_OFFSET_BASIS, name);
}

/* The hash once a NUL and `name` have been appended. */
static inline uint32_t hash8_join(uint32_t hash, const char *name) {
  return hash8_extend(hash * FNV_PRIME, name);
}
