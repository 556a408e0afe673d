/* The JVM frees compiled code and unloads classes, and puts others in their place, while we read
 * only after a sample was taken. A tenure says when we saw one thing at its address. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#define LEASE_MIN_NS NS_PER_S
#define LEASE_MAX_NS (30 * NS_PER_S)

struct tenure {
  uint64_t first_seen_ns, last_seen_ns;
  uint64_t predecessor_seen_ns; /* the last sighting of what it displaced; 0 if none */
};

/* How recent a sighting has to be. */
struct recency {
  uint64_t since_ns;
  /* An older one will do, because the frame itself has to fit what was seen: its return address
   * follows one of the code's calls, or it points to the method's constant pool. The lease grows
   * with the tenure, so what comes and goes is checked often. */
  bool leased;
};

static inline bool tenure_is_recent(const struct tenure *tenure, struct recency recency) {
  uint64_t lease_ns = (tenure->last_seen_ns - tenure->first_seen_ns) / 2;
  lease_ns = SMALLER(LARGER(lease_ns, LEASE_MIN_NS), LEASE_MAX_NS);
  return tenure->last_seen_ns + (recency.leased ? lease_ns : 0) >= recency.since_ns;
}

/* Whether a sample may be from the time of the predecessor. */
static inline bool tenure_is_disputed(const struct tenure *tenure, uint64_t sample_ns) {
  return tenure->predecessor_seen_ns && sample_ns < tenure->first_seen_ns &&
         sample_ns < tenure->predecessor_seen_ns + LEASE_MIN_NS;
}
