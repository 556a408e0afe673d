/* The hash behind our tables. It is seeded at random, so that the names and addresses of a
 * monitored program cannot be chosen to collide; never store or publish one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t hash_bytes(const void *bytes, size_t size);
uint64_t hash_u64(uint64_t value);
