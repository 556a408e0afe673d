/* The simulated host's processes are those that its test started, so that a program that walks
 * /proc never looks into the real host's. */
#include "sim.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_proc(DIR *directory) {
  struct stat ours, proc;
  return fstat(dirfd(directory), &ours) == 0 && stat("/proc", &proc) == 0 &&
         ours.st_dev == proc.st_dev && ours.st_ino == proc.st_ino;
}

/* 0 when it has none, or has gone. */
static long parent_of(long pid) {
  char text[256] = "";
  snprintf(text, sizeof text, "/proc/%ld/stat", pid);
  int fd = open(text, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return 0;
  ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  text[size > 0 ? size : 0] = '\0';
  const char *after_name = strrchr(text, ')');
  return after_name ? strtol(after_name + strlen(") S"), NULL, 10) : 0;
}

static bool is_hidden(DIR *directory, const char *name) {
  const char *test = getenv("PMU_SIM_TEST_PID");
  long pid = strtol(name, NULL, 10);
  if (!test || pid <= 0 || !is_proc(directory))
    return false;
  while (pid && pid != strtol(test, NULL, 10))
    pid = parent_of(pid);
  return pid == 0;
}

__attribute__((visibility("default"))) struct dirent *readdir(DIR *directory) {
  struct dirent *(*next)(DIR *) = dlsym(RTLD_NEXT, "readdir");
  for (int error = errno;; errno = error) {
    struct dirent *entry = next(directory);
    if (!entry || !is_hidden(directory, entry->d_name)) {
      if (entry)
        errno = error;
      return entry;
    }
  }
}
