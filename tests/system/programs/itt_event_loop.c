/* Tasks nested as in an event loop, timed by the program as well. Prints a line for each: its name,
 * and its length read just inside and just outside the two calls. */
#include "itt.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define TURNS 1000

enum kind { TURN, POLL, REQUEST, PARSE, KINDS };
static const char *const texts[KINDS] = {"turn", "poll", "request", "parse"};

static __itt_domain *domain;
static __itt_string_handle *names[KINDS];

static struct timing {
  enum kind kind;
  uint64_t inner_ns, outer_ns;
} timings[TURNS * 10];
static size_t timing_count;

static void spin(uint64_t ns) {
  for (uint64_t until = now_ns() + ns; now_ns() < until;)
    continue;
}

static void run_task(enum kind kind, void (*body)(void)) {
  uint64_t before = now_ns();
  begin(domain, names[kind]);
  uint64_t started = now_ns();
  body();
  uint64_t finished = now_ns();
  end(domain);
  timings[timing_count++] = (struct timing){kind, finished - started, now_ns() - before};
}

static void parse(void) {
  spin(10000 + (uint64_t)rand() % 10000);
}

static void request(void) {
  run_task(PARSE, parse);
  spin(rand() % 20 ? 20000 : 400000);
}

static void wait_for_events(void) {
  sleep_ns(50000);
}

static void turn(void) {
  run_task(POLL, wait_for_events);
  for (int i = 0; i < 3; i++)
    run_task(REQUEST, request);
}

int main(void) {
  /* These are made before the collector is loaded, and the rest after. */
  domain = __itt_domain_create("loop");
  names[TURN] = __itt_string_handle_create(texts[TURN]);
  begin(domain, __itt_string_handle_create("start"));
  for (enum kind kind = POLL; kind < KINDS; kind++)
    names[kind] = __itt_string_handle_create(texts[kind]);
  end(domain);
  for (int i = 0; i < TURNS; i++)
    run_task(TURN, turn);
  for (size_t i = 0; i < timing_count; i++)
    printf("%s %" PRIu64 " %" PRIu64 "\n", texts[timings[i].kind], timings[i].inner_ns,
           timings[i].outer_ns);
  return 0;
}
