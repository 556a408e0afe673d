/* Reads what `perf record` and `perf mem record` write, in file or pipe form, as a stream. Its
 * records take the same road as those of the live rings. */
#pragma once

#include "base/problem.h"
#include "profile/reduced.h"
#include "recording/recording.h"
#include "samples/record.h"

/* A file that is read wherever the capture maps its build, whatever the path was there. */
struct known_build {
  const char *path;              /* absolute */
  struct file_identity identity; /* with no build-id for none */
};

struct perfdata_options {
  size_t recording_max_bytes;
  size_t stacks_max_bytes;
  uint64_t slow_cycles;
  enum profile_detail detail;
  struct profile_expander *expander; /* optional; the profile is left with it */
  struct profile_observer *observer; /* the same */
  struct known_build known_build;
  /* Wall clock; 0 leaves that end open. Only a capture made with --clockid knows that clock. */
  uint64_t since_ns, until_ns;
  /* Optional. `bytes` is 0 for a pipe. */
  void (*progress)(uint64_t bytes_done, uint64_t bytes, void *context);
  void *context;
};

/* Whether a regular file begins like a capture. */
bool perfdata_has_magic(int fd);

/* Reads `fd`, a file or a pipe, to its end. -EBADMSG when it is cut, damaged or no capture, and
 * -ENOTSUP for a kind that we cannot read. The problem does not name the file. Whatever had to be
 * left out of a recording is logged. A file that shrinks meanwhile raises SIGBUS. */
int perfdata_read(int fd, const struct perfdata_options *options, struct recording **ret,
                  struct problem *problem);
