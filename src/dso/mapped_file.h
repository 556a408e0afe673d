/* A file as the records of mappings name it, and the dso that each user gets from it.
 *
 * It is first opened as a user with no rights at all. That nearly always works, and then serves
 * every process, with no need to ask whose it is. Only where the kernel refuses the file, or its
 * debug file, is it opened again as the user of each process. */
#pragma once

#include "dso/dso.h"

struct file_access;

struct mapped_file {
  uint64_t key;
  size_t references;
  enum dso_kind kind;
  struct file_identity identity;
  bool packaged; /* it lies where files are replaced, never rewritten */
  bool is_jitdump;
  int runtime; /* an index in runtime_kinds, or -1 */
  LIST_HEAD(, file_access) accesses;
  struct dso *unread; /* for its addresses while it cannot be read; NULL until that is needed */
  uint64_t released_ns;
  TAILQ_ENTRY(mapped_file) unused;
  char path[];
};

struct mapped_files {
  struct dsos *dsos;
  bool recorded;
  /* Counts batches of records. All of a batch had happened before we read its first, so one look at
   * a file answers for the whole batch. */
  uint64_t batch;
  struct table by_key;
  size_t used_bytes; /* of those with references, which only their processes can shed */
  TAILQ_HEAD(, mapped_file) unused; /* kept because they may run again; the oldest first */
  size_t unused_count, max_unused;
};

void mapped_files_init(struct mapped_files *files, struct dsos *dsos, bool recorded,
                       size_t max_unused_bytes);
/* The dsos are to be ended next. */
void mapped_files_deinit(struct mapped_files *files);
size_t mapped_files_unused_bytes(const struct mapped_files *files);
/* Forgets those that nobody has mapped for long, and those over the cap. */
void mapped_files_trim(struct mapped_files *files);

/* Returns a reference, or NULL without memory. */
struct mapped_file *mapped_files_get(struct mapped_files *files, enum dso_kind kind,
                                     const char *path, const struct file_identity *identity);
/* These two accept NULL. */
void mapped_file_hold(struct mapped_files *files, struct mapped_file *file);
void mapped_file_release(struct mapped_files *files, struct mapped_file *file);

/* What came of opening it as one user. */
struct opened_file {
  struct dso *dso; /* borrowed; NULL if it could not be read */
  bool refused;    /* another user may get more */
  bool opening;    /* the rest may be out of date, until `job` is delivered */
  uint64_t job;
};

/* Returns whether that is known for `user_key`, and holds for a mapping made in `batch`. */
bool mapped_file_look_up(const struct mapped_files *files, const struct mapped_file *file,
                         uint64_t user_key, uint64_t batch, struct opened_file *ret);
/* For when it is not: starts to open the file. */
void mapped_file_open(struct mapped_files *files, struct mapped_file *file,
                      const struct credentials *user, const struct mapping_place *place,
                      struct opened_file *ret);
/* Borrowed; NULL without memory. */
struct dso *mapped_file_unread(struct mapped_files *files, struct mapped_file *file);
