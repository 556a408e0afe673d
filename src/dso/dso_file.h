/* The blocking half of a dso: finds its files, hands them to the symbolizer, and asks about them.
 * A struct dso_file holds all that this takes, so a job can carry a copy to any thread. */
#pragma once

#include "dso/opener.h"
#include "dso/symbolizer.h"

#include <limits.h>

enum dso_kind { DSO_FILE, DSO_VDSO, DSO_KERNEL, DSO_MODULE, DSO_JIT };

/* Where a capture's kernel had the symbol _text, or else _stext. */
struct kernel_anchor {
  uint64_t address;
  bool is_stext;
};

/* The file in which a JIT lists its code, if it has no perf map. It maps the file to make it known.
 */
struct jitdump_file {
  struct file_identity identity;
  uint64_t start, end; /* of that mapping */
  char path[PATH_MAX];
};

struct dso_file {
  enum dso_kind kind;
  const char *path;
  struct file_identity identity; /* as the records gave it */
  bool recorded; /* perhaps on another machine, so only a build-id can vouch for a file */
  struct kernel_anchor kernel_anchor;
  const char *const *wanted_symbols; /* ends in NULL, and lasts for ever; may be NULL */
  struct credentials user;
  struct mapping_place place;
  struct jitdump_file *jitdump; /* may be NULL; a dso and a job each own their copy */

  /* The rest is what opening it found. */
  uint64_t key, debug_key; /* by which the symbolizer knows the files; 0 for none */
  uint64_t size, modified_ns;
  bool refused; /* `user` may not read the file, or a debug file that is there */
  bool on_root_mount;
  struct file_description description;
};

int dso_file_open(struct symbolizer *symbolizer, struct dso_file *file);
/* Whether its path still leads to the file that was opened, unchanged. One system call. */
bool dso_file_is_current(const struct dso_file *file);

/* Of an ELF file that the caller has opened, or with -1 of the vdso. */
int dso_file_read_build_id(struct symbolizer *symbolizer, int fd, struct file_identity *ret);

/* Fills in the request's keys, and opens the files again if the symbolizer has forgotten them. */
int dso_file_request(struct symbolizer *symbolizer, struct dso_file *file, struct request request,
                     const void *bytes, struct symbolizer_reply *ret);

/* A position is an offset in a file, or a run-time address in the kernel or a JIT's code. This
 * gives the address by which the symbolizer knows it, if it lies in code. */
bool dso_file_address_of(const struct dso_file *file, uint64_t position, uint64_t *ret);
/* Why it could not be read, for people. */
const char *dso_file_explain(int error);
