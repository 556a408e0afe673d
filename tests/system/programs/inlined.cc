/* Spends three quarters of its time in one inlined function and a quarter in another, for the
 * milliseconds of CPU in its argument. With a second argument it then waits to be killed. */
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <unistd.h>

#define INLINED inline __attribute__((always_inline))

namespace shop {

volatile unsigned long sink;

template <int rounds> struct Cart {
  static INLINED void total() {
    // clang-format off
    for (int i = 0; i < rounds; i++) sink = sink * 3 + 1; // line of total
    // clang-format on
  }
};

INLINED void checkout() {
  Cart<300000>::total(); // line of checkout
}

__attribute__((noinline)) void serve() {
  checkout(); // line of serve
  Cart<100000>::total();
}

INLINED void dispatch() {
  serve();
}

} // namespace shop

int main(int argc, char **argv) {
  while (clock() < strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000))
    shop::dispatch();
  if (argc > 2) {
    puts("done");
    fflush(stdout);
    pause();
  }
}
