/* Functions of every kind that llvm-bolt names in a way of its own. It is compiled three times,
 * with PART 1, 2 and 3, and each part has a local symbol called "twin". */
#include <stdio.h>
#include <time.h>

#define KEPT __attribute__((noipa, used))
#define JOIN(a, b) a##b
#define TWICE(a) JOIN(a, a)
#define SIXTEEN_TIMES(a) TWICE(TWICE(TWICE(TWICE(a))))

unsigned second_twin(unsigned n);

#if PART == 2
static KEPT unsigned twin(unsigned n) {
  for (int i = 0; i < 1000000; i++)
    n = n * 5 + 1;
  return n;
}

unsigned second_twin(unsigned n) {
  return twin(n) + 1;
}

static __thread volatile long threads_first __attribute__((used)) = 1;
static __thread volatile long disputed __attribute__((used));
#elif PART == 3
/* A variable that lies before both functions, and so takes their name's first number. */
__asm__(".section .note.twin, \"a\", %note; .balign 4; twin: .long 0, 0, 0; .text");
#else
static KEPT unsigned twin(unsigned n) {
  return n + 2;
}

static KEPT unsigned disputed(unsigned n) {
  return n + 3;
}

__attribute__((weak)) KEPT unsigned weak(unsigned n) {
  return n + 4;
}

KEPT unsigned aliased(unsigned n) {
  return n + 5;
}
static unsigned local_alias(unsigned n) __attribute__((alias("aliased"), used));

KEPT unsigned SIXTEEN_TIMES(SIXTEEN_TIMES(long_name_))(unsigned n) {
  return n + 6;
}

/* The compiler moves the unlikely branch into a function "split.cold". */
static __attribute__((cold)) KEPT void complain(unsigned n) {
  fprintf(stderr, "%u\n", n);
}

KEPT unsigned split(unsigned n) {
  if (n == 42) {
    complain(n);
    complain(n + 1);
  }
  return twin(n) + 1;
}

__asm__(".text\n"
        ".type \"with space\", %function\n"
        "\"with space\": nop; ret\n"
        ".size \"with space\", . - \"with space\"\n"
        ".type \"back\\\\slash\", %function\n"
        "\"back\\\\slash\": nop; ret\n"
        ".size \"back\\\\slash\", . - \"back\\\\slash\"\n"
        ".globl outer, inner_entry, sizeless\n"
        ".type outer, %function; .type inner_entry, %function\n"
        "outer: nop\n"
        "inner_entry: ret\n"
        ".size inner_entry, . - inner_entry; .size outer, . - outer\n"
        "sizeless: nop\n"
        "its_label: ret\n");

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 5)
    second_twin(1);
  printf("%u %u\n", second_twin(1), split(1));
  return 0;
}
#endif
