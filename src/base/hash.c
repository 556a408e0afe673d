#include "base/hash.h"

#include "base/clock.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t seed;

static __attribute__((constructor)) void choose_seed(void) {
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0)
    seed = clock_wall_ns();
}

uint64_t hash_bytes(const void *bytes, size_t size) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t hash_u64(uint64_t value) {
  return XXH3_64bits_withSeed(&value, sizeof value, seed);
}
