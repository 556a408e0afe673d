/* The bodies of code that processes map, each known once, and their objects: what we have loaded
 * of them. Objects come and go under a memory cap, the least recently used first. */
#pragma once

#include "base/table.h"
#include "base/worker.h"
#include "stacks/object.h"

#include <sys/queue.h>

struct loaded;

struct binary {
  uint64_t key;
  size_t references;
  enum image_kind kind;
  bool packaged; /* it lies where files are replaced, never rewritten */
  struct file_identity identity;
  /* One for each owner, so that none can learn or plant the names of another's. */
  LIST_HEAD(, loaded) loaded;
  char path[];
};

struct binaries {
  struct worker *worker; /* NULL loads at once */
  bool recorded;
  size_t max_bytes;
  uint64_t now_ns;
  /* Counts batches of records. All of a batch had happened before we read its first, so one look
   * at a file, or at a process's user, answers for the whole batch. */
  uint64_t batch;
  size_t mapped_bytes; /* of the binaries with references, which only their processes can shed */
  size_t loaded_bytes; /* of objects, and of the binaries that are kept for them alone */
  struct table by_key;
  TAILQ_HEAD(, loaded) by_use;
};

void binaries_init(struct binaries *binaries, struct worker *worker, bool recorded,
                   size_t max_bytes);
void binaries_deinit(struct binaries *binaries);

/* Returns a reference, or NULL without memory. */
struct binary *binaries_get(struct binaries *binaries, enum image_kind kind, const char *path,
                            const struct file_identity *identity);
void binaries_release(struct binaries *binaries, struct binary *binary);

/* Who needs an object, and where its file may be found. */
struct binary_use {
  struct binary *binary;
  const struct owner *owner;
  uint32_t pid, ancestor_pid; /* 0 for none */
  uint64_t start, end, batch; /* of the mapping */
  struct kernel_anchor kernel_anchor;
  bool may_have_changed; /* kernel modules and JIT code come and go */
};

/* Starts to load the object if that is due, and then returns -EAGAIN. `*ret` is the best there is
 * meanwhile, or NULL; it lasts until the next trim. */
int binaries_open(struct binaries *binaries, const struct binary_use *use, struct object **ret);
void binaries_trim(struct binaries *binaries);
