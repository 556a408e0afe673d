/* Burns CPU under call stacks of a known shape, prints a line, and waits to be killed.
 *
 *   stack_scenes SCENE [ARGUMENT...]
 *
 * With STACK_SCENES_GATE set it first prints a line and waits for one. STACK_SCENES_BURN_MS is
 * the CPU time to spend. With STACK_SCENES_EXIT it ends afterwards, in silence. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef LEAF
#define LEAF leaf
#endif
#define DISTINCT __attribute__((noinline, noclone))
#define JIT_ADDRESS 0x200000000

typedef void action(void);

static volatile uint64_t sink = 1;
static char **arguments;
static long burn_ms = 60;

static long cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define FOR_A_WHILE for (long until = cpu_ms() + burn_ms; cpu_ms() < until;)

/* The store after each call keeps it from becoming a jump, which would leave no frame. */
#define CALLER(name, call)                                                                         \
  static DISTINCT void name(void) {                                                                \
    call;                                                                                          \
    sink += __LINE__;                                                                              \
  }

static DISTINCT void LEAF(void) {
  FOR_A_WHILE {
    for (int i = 0; i < 200000; i++)
      sink = sink * 3 + 1;
  }
}

DISTINCT void exported(void);
void exported(void) {
  LEAF();
  sink++;
}

CALLER(plain, exported())

static DISTINCT void finish(void) {
  if (getenv("STACK_SCENES_EXIT"))
    _exit(0);
  puts("done");
  fflush(stdout);
  for (;;)
    pause();
}

static void call_library(const char *path, action *callback) {
  void *library = dlopen(path, RTLD_NOW);
  ((void (*)(action *))dlsym(library, "enter"))(callback);
  dlclose(library);
}

CALLER(first_library, call_library(arguments[2], LEAF))
CALLER(second_library, call_library(arguments[3], LEAF))
CALLER(libraries, (first_library(), second_library()))
CALLER(allocate, free(memset(malloc(1 + sink % 70000), 1, 1)))

/* Any signal would stay pending. */
static DISTINCT void storm(void) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  burn_ms *= 5;
  FOR_A_WHILE call_library(arguments[2 + sink % 2], allocate);
  if (sigpending(&signals) != 0 || !sigisemptyset(&signals))
    abort();
}

static DISTINCT void vdso(void) {
  struct timespec now;
  FOR_A_WHILE {
    for (int i = 0; i < 20000; i++)
      clock_gettime(CLOCK_MONOTONIC, &now);
  }
  sink++;
}

static DISTINCT void kernel(void) {
  static char block[1 << 20];
  int fd = open("/dev/urandom", O_RDONLY);
  FOR_A_WHILE sink += (uint64_t)read(fd, block, sizeof block);
}

static DISTINCT void faults(void) {
  FOR_A_WHILE {
    volatile char *pages =
        mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int at = 0; at < 1 << 20; at += 4096)
      pages[at] = 1;
    munmap((void *)pages, 1 << 20);
  }
}

static DISTINCT void handler(int number) {
  LEAF();
  sink += (uint64_t)number;
}

CALLER(signalled, (signal(SIGUSR1, handler), raise(SIGUSR1)))

/* Both an aligned and a variable array: on x86-64 only an expression can find this frame. */
static DISTINCT void realigned(void) {
  volatile char aligned[64] __attribute__((aligned(64))), variable[1 + sink % 8];
  aligned[0] = variable[0] = 1;
  LEAF();
  sink += aligned[0] + variable[0];
}

static DISTINCT __attribute__((noreturn)) void never_returns(void) {
  LEAF();
  finish();
  abort();
}

static DISTINCT void ends_in_a_call(void) {
  never_returns();
}

static DISTINCT void recurse(int depth) {
  volatile char room[256];
  room[0] = 1;
  depth ? recurse(depth - 1) : LEAF();
  sink += room[0];
}

CALLER(recursive, recurse(atoi(arguments[2])))

static DISTINCT void *thread_body(void *unused) {
  pthread_setname_np(pthread_self(), "a thread");
  LEAF();
  sink++;
  return unused;
}

static DISTINCT void threads(void) {
  pthread_t others[2];
  pthread_setname_np(pthread_self(), "main thread");
  for (int i = 0; i < 2; i++)
    pthread_create(&others[i], NULL, thread_body, NULL);
  for (int i = 0; i < 2; i++)
    pthread_join(others[i], NULL);
}

CALLER(in_child, LEAF())
CALLER(brief, (burn_ms = 10, LEAF(), _exit(0)))

/* The child runs a while, and then becomes the program in the arguments, if there is one. */
static DISTINCT void forks(void) {
  if (fork()) {
    wait(NULL);
    return;
  }
  in_child();
  if (arguments[2])
    execv(arguments[2], arguments + 2);
  _exit(0);
}

void mangled_cplus(void) __asm__("_ZN4shop4CartIiE5totalEi");
void mangled_rust(void) __asm__("_ZN4shop4cart5total17h0123456789abcdefE");
void mangled_rust_v0(void) __asm__("_RNvNtCs1234_4shop5order6submit");

DISTINCT void mangled_rust_v0(void) {
  LEAF();
  sink += 3;
}

DISTINCT void mangled_rust(void) {
  mangled_rust_v0();
  sink += 2;
}

DISTINCT void mangled_cplus(void) {
  mangled_rust();
  sink += 1;
}

extern const char __start_jit_code[], __stop_jit_code[];

static DISTINCT __attribute__((section("jit_code"), optimize("no-omit-frame-pointer"))) void
to_be_copied(action *callback, volatile uint64_t *counter) {
  volatile char forces_a_frame_pointer[1 + *counter % 8];
  forces_a_frame_pointer[0] = 1;
  callback();
  *counter += forces_a_frame_pointer[0];
}

static DISTINCT void jit(void) {
  char *code = mmap((void *)JIT_ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  memcpy(code, (const void *)to_be_copied, (size_t)(__stop_jit_code - __start_jit_code));
  __builtin___clear_cache(code, code + 4096);
  ((__typeof__(to_be_copied) *)code)(LEAF, &sink);
  sink++;
}

CALLER(as_root, jit())
CALLER(as_nobody, jit())

/* Obeys lines of input, and answers each: "work", "user UID", or "exec" for the program in the
 * arguments. It keeps root as its saved user, which stands in for a set-uid program like sudo. */
static DISTINCT void obedient(void) {
  unsigned user;
  for (char line[32]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
    if (!strcmp(line, "work\n"))
      getuid() ? as_nobody() : as_root();
    else if (!strcmp(line, "exec\n"))
      execvp(arguments[2], arguments + 2);
    else if (sscanf(line, "user %u", &user) != 1 || setresuid(user, user, 0) < 0)
      abort();
  }
}

#ifdef __GLIBC__
CALLER(fiber_body, LEAF())

static DISTINCT void fiber(void) {
  static char stack[1 << 16];
  ucontext_t outside, inside;
  getcontext(&inside);
  inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  inside.uc_link = &outside;
  makecontext(&inside, fiber_body, 0);
  swapcontext(&outside, &inside);
}
#else
CALLER(fiber, abort())
#endif

/* HOSTILE_RULE is the bytes of call frame instructions that no compiler would write. */
static DISTINCT void hostile(void) {
#ifdef HOSTILE_RULE
  __asm__ volatile(".cfi_escape " HOSTILE_RULE ::: "memory");
#endif
  LEAF();
  sink++;
}

#define SCENE(name)                                                                                \
  { #name, name }

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    action *run;
  } scenes[] = {SCENE(plain),     SCENE(libraries), SCENE(storm),          SCENE(vdso),
                SCENE(kernel),    SCENE(faults),    SCENE(signalled),      SCENE(realigned),
                SCENE(recursive), SCENE(threads),   SCENE(ends_in_a_call), SCENE(forks),
                SCENE(brief),     SCENE(jit),       SCENE(mangled_cplus),  SCENE(hostile),
                SCENE(obedient),  SCENE(fiber)};
  arguments = argv;
  const char *chosen_ms = getenv("STACK_SCENES_BURN_MS");
  if (chosen_ms)
    burn_ms = atol(chosen_ms);
  if (getenv("STACK_SCENES_GATE")) {
    pthread_setname_np(pthread_self(), "renamed");
    puts("ready");
    fflush(stdout);
    getchar();
  }
  for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
    if (!strcmp(argv[1], scenes[i].name)) {
      scenes[i].run();
      finish();
    }
  }
  return 2;
}
