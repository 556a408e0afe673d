/* Keeps 16 functions busy: `steady` for about half of the time, and each of the others in turn for
 * 150 ms, so that the hottest ones keep changing. It runs until it is killed. */
#include <stdint.h>
#include <time.h>

static volatile uint64_t sink;

#define DEFINE(name, step)                                                                         \
  static __attribute__((noinline)) void name(void) {                                               \
    for (int i = 0; i < 100000; i++)                                                               \
      sink += (step);                                                                              \
  }
#define EACH(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_PASSING(number) DEFINE(passing_##number, number)
#define LIST_PASSING(number) passing_##number,

DEFINE(steady, 99)
EACH(DEFINE_PASSING)

int main(void) {
  static void (*const passing[])(void) = {EACH(LIST_PASSING)};
  for (;;) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    steady();
    passing[(now.tv_sec * 1000 + now.tv_nsec / 1000000) / 150 % 15]();
  }
}
