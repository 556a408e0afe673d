// go:build cgo

/* What with_c.go calls. */
void calledFromC(void);

static volatile unsigned long sink;

__attribute__((noinline)) void c_leaf(void) {
  for (unsigned long i = 0; i < 500000; i++)
    sink += i * i;
}

void c_entry(void) {
  c_leaf();
  sink++;
}

/* Uses the frame pointer as optimised code does, for a value of its own. */
void c_without_frame_pointer(void) {
#ifdef __x86_64__
  __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
  c_leaf();
  sink++;
}

void c_calls_back(void) {
  calledFromC();
  sink++;
}
