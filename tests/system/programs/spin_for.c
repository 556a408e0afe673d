/* Spends its first argument, in milliseconds of CPU, three quarters in major_part and a quarter in
 * minor_part, below as many calls of descend as its second argument says. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define DISTINCT __attribute__((noinline))

static volatile uint64_t sink = 1;

/* A macro, since a report would show a function as a frame of its own, even inlined. */
#define SPIN(steps)                                                                                \
  do {                                                                                             \
    uint64_t value = sink;                                                                         \
    for (uint64_t left = (steps); left; left--)                                                    \
      value = (value ^ (value >> 29)) * UINT64_C(6364136223846793005) + 1;                         \
    sink = value;                                                                                  \
  } while (0)

/* The array gives each a frame of its own, which a walk by frame pointers needs. */
static DISTINCT void major_part(uint64_t unit) {
  volatile uint64_t steps[40] = {3 * unit};
  SPIN(steps[0]);
}

static DISTINCT void minor_part(uint64_t unit) {
  volatile uint64_t steps[40] = {unit};
  SPIN(steps[0]);
}

static DISTINCT void work(void) {
  for (int i = 0; i < 50; i++) {
    uint64_t unit = 10000 + (sink >> 50);
    major_part(unit);
    minor_part(unit);
  }
}

static DISTINCT void descend(long depth) {
  if (depth > 1)
    descend(depth - 1);
  else
    work();
  sink++;
}

int main(int argc, char **argv) {
  long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  long depth = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
  while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
    descend(depth);
  return 0;
}
