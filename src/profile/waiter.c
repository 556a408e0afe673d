#include "profile/waiter.h"

#include "base/util.h"

#define STARTS_WITH_ANY(text, prefixes) starts_with_any(text, prefixes, ARRAY_LENGTH(prefixes))

/* How the names of files and of functions begin. The functions may be linked or inlined into the
 * program, or have no file. First those that do nothing but put a thread to sleep. */
static const char *const primitive_files[] = {
    "libc.so", "libc-", "libpthread", "librt.so", "ld-musl-", "libstdc++.", "libc++.",
};

// clang-format off
static const char *const primitive_functions[] = {
    /* C */       "__", "pthread_", "futex_", "lll_",
    /* C++ */     "std::",
    /* Rust */    "<std::", "core::", "<core::",
    /* libuv */   "uv_",
    /* CPython */ "PyThread_",
    /* Go */      "runtime.futex", "runtime.note", "runtime.usleep", "runtime.mPark",
                  "runtime/internal/", "internal/runtime/",
    /* HotSpot */ "os::Platform", "PlatformEvent::", "PlatformMonitor::", "PosixSemaphore::",
                  "Monitor::wait", "Parker::", "Unsafe_",
    /* Java */    "jdk.internal.misc.Unsafe.", "java.util.concurrent.locks.",
                  "java.util.concurrent.ForkJoinPool.managedBlock",
                  "java.util.concurrent.ForkJoinPool.unmanagedBlock",
};

/* Then the libraries and runtimes that wait on their callers' behalf. */
static const char *const go_between_functions[] = {
    /* V8 */   "v8::", "Builtins_",
    /* Go */   "runtime.", "syscall.", "internal/", "os.", "sync.", "golang.org/x/sys/",
    /* Java */ "java.", "javax.net.", "jdk.internal.", "sun.",
};
// clang-format on

static const char *const go_between_files[] = {
    "libjvm.so",  "libjava.so", "libnio.so",  "libnet.so", "libpython",  "python3.",  "_queue.cpy",
    "_socket.cp", "select.cp",  "_ssl.cpyth", "libssl.so", "libcrypto.", "libaio.so", "liburing.",
};

/* Java's ways to ask for a lock. None is on the stack of a thread that waits for a condition. */
static const char *const java_lock_functions[] = {
    "ObjectMonitor::enter",
    "java.util.concurrent.locks.ReentrantLock.lock",
    "java.util.concurrent.locks.ReentrantLock.tryLock",
    "java.util.concurrent.locks.ReentrantReadWriteLock$ReadLock.",
    "java.util.concurrent.locks.ReentrantReadWriteLock$WriteLock.",
    "java.util.concurrent.locks.StampedLock.",
};

/* Python's standard library, as its frames end. */
static const char *const go_between_modules[] = {
    " (threading.py)", " (queue.py)", " (selectors.py)", " (socket.py)", " (ssl.py)",
};

bool profile_event_is_wait(const struct profile_event *event) {
  return strcmp(event->name, PROFILE_WAIT_EVENT) == 0;
}

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (starts_with(text, prefixes[i]))
      return true;
  return false;
}

/* The higher, the more a frame tells about a wait. */
enum role { ROLE_KERNEL, ROLE_PRIMITIVE, ROLE_GO_BETWEEN, ROLE_WAITER };

static enum role role_of(const struct profile *profile, struct profile_frame frame) {
  if (frame.kind == FRAME_KERNEL)
    return ROLE_KERNEL;
  const char *function = profile_text(profile, frame.function);
  const char *module = strstr(function, " (");
  if (module && strstr(module, ".py)"))
    return STARTS_WITH_ANY(module, go_between_modules) ? ROLE_GO_BETWEEN : ROLE_WAITER;
  const char *file = basename(profile_text(profile, frame.file));
  /* A runtime's own thread has nothing else above its entry point. */
  if (STARTS_WITH_ANY(function, primitive_functions) || STARTS_WITH_ANY(file, primitive_files) ||
      strcmp(function, "_start") == 0)
    return ROLE_PRIMITIVE;
  if (STARTS_WITH_ANY(function, go_between_functions) || STARTS_WITH_ANY(file, go_between_files))
    return ROLE_GO_BETWEEN;
  return ROLE_WAITER;
}

size_t profile_waiter_level(const struct profile *profile, const struct profile_stack *stack) {
  size_t self = 0;
  enum role best = ROLE_KERNEL;
  for (size_t level = 0; level < stack->depth && best != ROLE_WAITER; level++) {
    enum role role = role_of(profile, profile_frame_at(profile, stack->frames[level]));
    if (role > best || best == ROLE_KERNEL) {
      self = level;
      best = role;
    }
  }
  return self;
}

bool profile_waits_for_java_lock(const struct profile *profile, const struct profile_stack *stack) {
  for (size_t level = 0; level < stack->depth; level++) {
    struct profile_frame frame = profile_frame_at(profile, stack->frames[level]);
    if (STARTS_WITH_ANY(profile_text(profile, frame.function), java_lock_functions))
      return true;
  }
  return false;
}
