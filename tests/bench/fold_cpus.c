/* Preloaded, it opens the events of every CPU on one of the first $REAL_CPUS instead. Under a sysfs
 * tree that lists many CPUs, a program thus gets as many real rings, all of which fill. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...) {
  long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++)
    words[i] = va_arg(arguments, long);
  va_end(arguments);
  const char *real_cpus = getenv("REAL_CPUS");
  if (number == SYS_perf_event_open && real_cpus && (int)words[2] >= 0)
    words[2] = (int)words[2] % strtol(real_cpus, NULL, 10);
  return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
