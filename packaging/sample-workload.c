/* A workload with a known profile: 60% of its CPU time in parse_request, 30% in search_index and
 * 10% in write_reply, each under a caller of its own. It runs until it is killed. */
#include <stdint.h>

#define DISTINCT __attribute__((noinline))

static volatile uint64_t sink = 1;

/* Each step waits for the one before, so time is proportional to steps on any CPU. The lengths
 * vary so that the cycle never falls in step with a sampling timer. */
/* A macro, since a report would show a function as a frame of its own, even inlined. */
#define SPIN(steps)                                                                                \
  do {                                                                                             \
    uint64_t value = sink;                                                                         \
    for (uint64_t left = (steps); left; left--)                                                    \
      value = (value ^ (value >> 29)) * UINT64_C(6364136223846793005) + 1;                         \
    sink = value;                                                                                  \
  } while (0)

static DISTINCT void parse_request(uint64_t unit) {
  SPIN(6 * unit);
}

static DISTINCT void search_index(uint64_t unit) {
  SPIN(3 * unit);
}

static DISTINCT void write_reply(uint64_t unit) {
  SPIN(unit);
}

/* The store after each call keeps it from becoming a jump, which would leave no frame. */
static DISTINCT void accept_client(uint64_t unit) {
  parse_request(unit);
  sink++;
}

static DISTINCT void run_query(uint64_t unit) {
  search_index(unit);
  sink++;
}

static DISTINCT void finish_client(uint64_t unit) {
  write_reply(unit);
  sink++;
}

int main(void) {
  for (;;) {
    uint64_t unit = 10000 + (sink >> 50);
    accept_client(unit);
    run_query(unit);
    finish_client(unit);
  }
}
