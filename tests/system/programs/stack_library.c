/* A library that calls back through a function whose name INNER gives. */
static volatile int sink;

static __attribute__((noinline, noclone)) void INNER(void (*callback)(void)) {
  callback();
  sink++;
}

void enter(void (*callback)(void));
void enter(void (*callback)(void)) {
  INNER(callback);
  sink++;
}
