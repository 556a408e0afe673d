/* A JIT compiler that runs four functions in turn, each for some milliseconds of CPU.
 *
 *   toy_jit map|dump before|after|exit|input|forked|nobody MILLISECONDS [shared]
 *
 * It lists each in a perf map or a jitdump: before it runs, after it, all at exit, or all once a
 * line comes on standard input. With "shared", the code is in a memfd, as .NET's is.
 *
 * "forked" is "before" in a child that waits for a line, and whose parent has listed other names.
 * "nobody" is "input", but it gives up root before it waits. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTIONS 4
#define SPACING 64
#define OLD_FUNCTIONS 10000

/* Sets up a frame, counts its argument down and returns. */
#ifdef __x86_64__
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400,
                                0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

static FILE *listing;
static bool dumps;

static void open_listing(void) {
  char path[64];
  snprintf(path, sizeof path, dumps ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  listing = fopen(path, "w+");
  if (!listing)
    exit(1);
  if (!dumps)
    return;
  const uint32_t header[10] = {0x4A695444, 1, sizeof header, 0, 0, (uint32_t)getpid()};
  fwrite(header, sizeof header, 1, listing);
  /* The mapping is how a profiler learns of the file. */
  if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(listing), 0) == MAP_FAILED)
    exit(1);
}

static void list(const char *start, const char *kind, int number) {
  char name[64];
  uint32_t name_size = (uint32_t)snprintf(name, sizeof name, "%s_%d", kind, number) + 1;
  if (!listing)
    open_listing();
  if (!dumps) {
    fprintf(listing, "%lx %zx %s\n", (unsigned long)start, sizeof code, name);
    return;
  }
  struct {
    uint32_t kind, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t virtual_address, start, code_size, index;
  } load = {.size = sizeof load + name_size + sizeof code,
            .start = (uintptr_t)start,
            .code_size = sizeof code};
  fwrite(&load, sizeof load, 1, listing);
  fwrite(name, name_size, 1, listing);
  fwrite(code, sizeof code, 1, listing);
}

static void list_compiled(const char *memory, int first, int end) {
  for (int i = first; i < end; i++)
    list(memory + SPACING * i, "compiled", i);
  fflush(listing);
}

static __attribute__((noinline)) void run_compiled(char *start, long milliseconds) {
  memcpy(start, code, sizeof code);
  __builtin___clear_cache(start, start + sizeof code);
  for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
    ((void (*)(long))start)(1000000);
}

static char *map_memory(bool shared) {
  size_t size = SPACING * (FUNCTIONS + OLD_FUNCTIONS);
  int fd = shared ? memfd_create("doublemapper", 0) : -1;
  if (shared && ftruncate(fd, (off_t)size) < 0)
    return MAP_FAILED;
  return mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
              shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
}

static void await_line(const char *announcement) {
  puts(announcement);
  fflush(stdout);
  getchar();
}

static void continue_in_child(const char *memory) {
  for (int i = 0; i < FUNCTIONS; i++)
    list(memory + SPACING * i, "parents", i);
  fflush(listing);
  if (fork() != 0)
    exit(wait(NULL) < 0);
  open_listing();
  list_compiled(memory, 0, FUNCTIONS);
  await_line("forked");
}

/* It runs on for a while, since a change of user shows only in a sample. */
static void give_up_root(const char *memory) {
  list(memory + SPACING * FUNCTIONS, "builtin", 0);
  fflush(listing);
  if (setuid(65534) < 0)
    exit(1);
  for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
    continue;
}

int main(int argc, char **argv) {
  char *memory = map_memory(argc > 4);
  if (argc < 4 || memory == MAP_FAILED)
    return 1;
  dumps = strcmp(argv[1], "dump") == 0;
  bool before = strcmp(argv[2], "before") == 0, after = strcmp(argv[2], "after") == 0;
  for (int i = 0; (before || after) && i < OLD_FUNCTIONS; i++)
    list(memory + SPACING * (FUNCTIONS + i), "builtin", i);
  bool forked = strcmp(argv[2], "forked") == 0, nobody = strcmp(argv[2], "nobody") == 0;
  if (forked)
    continue_in_child(memory);
  for (int i = 0; i < FUNCTIONS; i++) {
    if (before)
      list_compiled(memory, i, i + 1);
    run_compiled(memory + SPACING * i, strtol(argv[3], NULL, 10));
    if (after)
      list_compiled(memory, i, i + 1);
  }
  if (nobody)
    give_up_root(memory);
  if (forked || nobody || strcmp(argv[2], "input") == 0)
    await_line("ran");
  if (!before && !after)
    list_compiled(memory, 0, FUNCTIONS);
  return 0;
}
