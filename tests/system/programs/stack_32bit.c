/* A 32-bit x86 program that needs no 32-bit libraries. It runs a while, prints a line and waits. */
#ifdef __i386__
static volatile unsigned sink;

static __attribute__((noinline)) void narrow_leaf(void) {
  for (unsigned i = 0; i < 100000000; i++)
    sink = sink * 3 + 1;
}

void _start(void) {
  enum { WRITE = 4, PAUSE = 29 };
  int call = WRITE;
  narrow_leaf();
  __asm__ volatile("int $0x80" : "+a"(call) : "b"(1), "c"("done\n"), "d"(5));
  for (;;) {
    call = PAUSE;
    __asm__ volatile("int $0x80" : "+a"(call));
  }
}
#endif
