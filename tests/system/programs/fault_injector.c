/* Preloaded into collectd, it makes the plugin's own calls fail or hang. It rewrites the plugin's
 * table of imported functions, so collectd, the libraries and any sanitizer are left as they are.
 * tests/harness/faults.py is the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define PATHS_MAX 65536
#define FRAMES_MAX 64

/* Shared with the test, and between all of its daemons. */
static struct {
  _Atomic uint64_t depth; /* how many callers tell two calls apart; 0 fails nothing */
  char stuck_threads[16]; /* a glob */
  uint64_t leaky;         /* makes the plugin release nothing, to prove that leaks are seen */
  _Atomic uint64_t failed_paths[PATHS_MAX];
} * shared;

static uintptr_t plugin_start, plugin_end;
static atomic_bool armed = true;
static atomic_long mapped_bytes;

/* Opened once, since a thread that has become another user could not. */
static int report_fd;

static __attribute__((format(printf, 1, 2))) void report(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vdprintf(report_fd, format, arguments);
  va_end(arguments);
}

/* An open-addressed set; returns whether `path` was new. */
static bool claim(uint64_t path) {
  for (uint64_t slot = path;; slot++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&shared->failed_paths[slot % PATHS_MAX], &found, path))
      return true;
    if (found == path)
      return false;
  }
}

static void hang_if_told(void) {
  char name[16];
  if (!shared->stuck_threads[0] || prctl(PR_GET_NAME, name) < 0)
    return;
  for (bool told = false; fnmatch(shared->stuck_threads, name, 0) == 0; told = true) {
    if (!told)
      report("stuck %s\n", name);
    usleep(20000);
  }
}

/* A call fails the first time that any daemon reaches it by this path, and no other call does
 * until the next interval. */
static bool should_fail(const char *function) {
  if (!armed || !shared->depth)
    return false;
  void *frames[FRAMES_MAX];
  char text[FRAMES_MAX * 12] = "";
  uint64_t path = 1, depth = 0;
  for (int i = 0, count = backtrace(frames, FRAMES_MAX), used = 0; i < count; i++) {
    uintptr_t address = (uintptr_t)frames[i];
    if (address < plugin_start || address >= plugin_end)
      continue;
    used += sprintf(text + used, " %#x", (unsigned)(address - plugin_start - 1));
    if (depth++ < shared->depth)
      path = (path ^ (address - plugin_start)) * 0x9e3779b97f4a7c15 >> 1 | 1;
  }
  if (!claim(path))
    return false;
  armed = false;
  report("failed %s%s\n", function, text);
  return true;
}

/* name, errno, result. Every argument of these is an integer or a pointer. */
// clang-format off
#define ALLOCATIONS(X) \
  X(malloc, ENOMEM, 0) X(calloc, ENOMEM, 0) X(realloc, ENOMEM, 0) X(reallocarray, ENOMEM, 0) \
  X(strdup, ENOMEM, 0) X(strndup, ENOMEM, 0) X(asprintf, ENOMEM, -1) X(vasprintf, ENOMEM, -1) \
  X(getcwd, ENOMEM, 0) X(realpath, ENOMEM, 0) X(getline, ENOMEM, -1) X(open_memstream, ENOMEM, 0) \
  X(pthread_create, EAGAIN, EAGAIN) X(yajl_alloc, ENOMEM, 0) \
  X(ZSTD_createCCtx, ENOMEM, 0) X(ZSTD_createDCtx, ENOMEM, 0) X(posix_spawn, EAGAIN, EAGAIN)
#define SYSTEM_CALLS(X) \
  X(open, EMFILE, -1) X(openat, EMFILE, -1) X(opendir, EMFILE, 0) X(fdopendir, ENOMEM, 0) \
  X(fopen, EMFILE, 0) X(mkostemp, ENOSPC, -1) X(open_by_handle_at, EMFILE, -1) \
  X(read, EIO, -1) X(pread, EIO, -1) X(write, ENOSPC, -1) X(fsync, EIO, -1) X(readlink, EIO, -1) \
  X(readlinkat, EIO, -1) X(stat, EIO, -1) X(lstat, EIO, -1) X(fstat, EIO, -1) X(fstatat, EIO, -1) \
  X(statx, EIO, -1) X(statfs, EIO, -1) X(fstatfs, EIO, -1) X(access, EIO, -1) \
  X(faccessat, EIO, -1) X(mkdir, ENOSPC, -1) X(renameat, ENOSPC, -1) X(unlinkat, EIO, -1) \
  X(fchmodat, EIO, -1) X(flock, ENOLCK, -1) X(fcntl, EMFILE, -1) X(ioctl, EIO, -1) \
  X(syscall, ENOMEM, -1) X(mmap, ENOMEM, -1) X(madvise, ENOMEM, -1) X(mincore, ENOMEM, -1) \
  X(eventfd, EMFILE, -1) X(timerfd_create, EMFILE, -1) X(epoll_create1, EMFILE, -1) \
  X(epoll_ctl, ENOMEM, -1) X(epoll_wait, EINTR, -1) X(poll, EINTR, -1) X(socket, EMFILE, -1) \
  X(bind, ENOMEM, -1) X(listen, ENOMEM, -1) X(connect, ENOMEM, -1) X(accept4, EMFILE, -1) \
  X(recv, ENOMEM, -1) X(recvmsg, ENOMEM, -1) X(getsockopt, ENOMEM, -1) X(setsockopt, ENOMEM, -1) \
  X(getrandom, EAGAIN, -1) X(setrlimit, EPERM, -1) X(sched_getaffinity, EINVAL, -1) \
  X(sched_setaffinity, EINVAL, -1) X(memfd_create, EMFILE, -1) X(ftruncate, ENOMEM, -1) \
  X(socketpair, EMFILE, -1) X(sendmsg, ENOMEM, -1) X(process_vm_readv, ENOMEM, -1)
// clang-format on

/* Both ABIs pass spare arguments harmlessly, so one signature serves all. */
typedef long any_function(long, ...);
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h
#define ARGUMENTS a, b, c, d, e, f, g, h

#define WRAPPER(name, error, failure, does_io)                                                     \
  static any_function *real_##name;                                                                \
  static long wrap_##name(PARAMETERS) {                                                            \
    if (does_io)                                                                                   \
      hang_if_told();                                                                              \
    if (!should_fail(#name))                                                                       \
      return real_##name(ARGUMENTS);                                                               \
    errno = error;                                                                                 \
    return failure;                                                                                \
  }
#define ALLOCATION_WRAPPER(name, error, failure) WRAPPER(name, error, failure, false)
#define SYSTEM_CALL_WRAPPER(name, error, failure) WRAPPER(name, error, failure, true)
ALLOCATIONS(ALLOCATION_WRAPPER)
SYSTEM_CALLS(SYSTEM_CALL_WRAPPER)

static long count_mmap(PARAMETERS) {
  long address = wrap_mmap(ARGUMENTS);
  if (address != -1 && !(d & MAP_FIXED))
    mapped_bytes += b;
  return address;
}

/* Only adding a descriptor allocates; the kernel cannot fail to change or remove one. */
static long fail_epoll_add(PARAMETERS) {
  return (int)b == EPOLL_CTL_ADD ? wrap_epoll_ctl(ARGUMENTS) : real_epoll_ctl(ARGUMENTS);
}

static void maybe_free(void *memory) {
  if (!shared->leaky)
    free(memory);
}

static int maybe_close(int fd) {
  return shared->leaky ? 0 : close(fd);
}

static int count_munmap(void *address, size_t size) {
  if (shared->leaky)
    return 0;
  mapped_bytes -= (long)size;
  return munmap(address, size);
}

/* The plugin asks for collectd's time once an interval, just before it dispatches. */
static any_function *real_cdtime;
static long rearm(void) {
  report("interval\n");
  armed = true;
  return real_cdtime(0);
}

/* A clock that stands still while this thread is ready to run and others have the CPUs. */
static double unhindered_seconds(void) {
  char text[96] = "";
  int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  const char *queued_ns = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
  close(fd);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + ((double)now.tv_nsec - strtod(queued_ns ?: "", NULL)) / 1e9;
}

static int (*plugin_shutdown)(void);
static int time_shutdown(void) {
  double started = unhindered_seconds();
  int result = plugin_shutdown();
  report("shutdown %f\n", unhindered_seconds() - started);
  return result;
}

static any_function *real_register_shutdown;
static long register_shutdown(long name, int (*callback)(void)) {
  plugin_shutdown = callback;
  return real_register_shutdown(name, time_shutdown);
}

static void *replacement_for(const char *name, void *original) {
#define FIND(function, error, failure)                                                             \
  if (strcmp(name, #function) == 0) {                                                              \
    real_##function = original;                                                                    \
    wrapper = wrap_##function;                                                                     \
  }
  void *wrapper = NULL;
  ALLOCATIONS(FIND)
  SYSTEM_CALLS(FIND)
  if (strcmp(name, "cdtime") == 0) {
    real_cdtime = original;
    return rearm;
  }
  if (strcmp(name, "plugin_register_shutdown") == 0) {
    real_register_shutdown = original;
    return register_shutdown;
  }
  static const struct {
    const char *name;
    void *function;
  } others[] = {{"mmap", count_mmap},
                {"epoll_ctl", fail_epoll_add},
                {"munmap", count_munmap},
                {"free", maybe_free},
                {"close", maybe_close}};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    if (strcmp(name, others[i].name) == 0)
      return others[i].function;
  return wrapper;
}

static uintptr_t dynamic_entry(const struct link_map *plugin, int tag) {
  const ElfW(Dyn) *entry = plugin->l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag)
    entry++;
  return entry->d_un.d_ptr;
}

static void redirect_imports(const struct link_map *plugin) {
  const ElfW(Rela) *slots = (const void *)dynamic_entry(plugin, DT_JMPREL);
  const ElfW(Sym) *symbols = (const void *)dynamic_entry(plugin, DT_SYMTAB);
  const char *names = (const char *)dynamic_entry(plugin, DT_STRTAB);
  uintptr_t page_size = (uintptr_t)getpagesize();
  for (size_t i = 0; i < dynamic_entry(plugin, DT_PLTRELSZ) / sizeof *slots; i++) {
    void **slot = (void **)(plugin->l_addr + slots[i].r_offset);
    void *replacement =
        replacement_for(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, *slot);
    if (!replacement)
      continue;
    mprotect((void *)((uintptr_t)slot & -page_size), page_size, PROT_READ | PROT_WRITE);
    *slot = replacement;
  }
  plugin_start = plugin->l_addr;
  plugin_end = (uintptr_t)plugin->l_ld;
}

static void report_leftovers(void) {
  glob_t found = {0};
  char text[PATH_MAX];
  glob("/proc/self/task/*/comm", 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, text, sizeof text);
    close(fd);
    if (length > 0)
      report("thread %.*s", (int)length, text);
  }
  globfree(&found);
  glob("/proc/self/fd/*", 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    ssize_t length = readlink(found.gl_pathv[i], text, sizeof text);
    if (length > 0 && atoi(basename(found.gl_pathv[i])) != report_fd)
      report("descriptor %s %.*s\n", basename(found.gl_pathv[i]), (int)length, text);
  }
  globfree(&found);
  report("mapped %ld\n", (long)mapped_bytes);
}

void *dlopen(const char *path, int flags) {
  void *(*real_dlopen)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
  if (!path || !strstr(path, "/cpustall.so"))
    return real_dlopen(path, flags);
  void *handle = real_dlopen(path, (flags & ~RTLD_LAZY) | RTLD_NOW);
  struct link_map *plugin;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &plugin) < 0)
    return handle;
  int fd = open(getenv("FAULTS_SHARED") ?: "", O_RDWR | O_CLOEXEC);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  report_fd = open(getenv("FAULTS_REPORT") ?: "", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  if (shared == MAP_FAILED)
    abort();
  redirect_imports(plugin);
  atexit(report_leftovers);
  return handle;
}
