/* The processes that samples may come from, kept up to date by records. */
#pragma once

#include "stacks/address_space.h"
#include "stacks/survey.h"

/* What the last survey found under a pid: a user, and then the mappings of that user's process. */
struct sighting {
  uint64_t owner_key;
  struct address_space *space; /* NULL if nothing was there */
  uint64_t sequence;           /* of the newest mapping that we knew of beforehand */
  uint64_t delivered_ns;
};

/* One program's run: an exec starts another. */
struct process {
  size_t references;
  uint32_t pid, parent_pid;
  char name[PROCESS_NAME_SIZE];
  bool named_at_exec;
  struct address_space *space;
  struct binary *jit;

  uint64_t epoch;      /* of `processes`, when the space was last known to be whole; 0 if never */
  uint32_t origin_pid; /* while it is 0: the ancestor that has the same mappings */
  bool replaced;
  bool surveying, refreshing; /* the second: that survey is to replace `space` */
  uint64_t refreshed_ns;
  LIST_ENTRY(process) surveyed;
  struct sighting sighting;

  struct owner owner;
  uint32_t ancestor_pid;          /* one that may outlive it, and see the same files */
  uint64_t owner_batch, owner_ns; /* by `binaries`, when `owner` was last sought */
  bool owner_known;
  bool owner_present; /* its own pid answered then */

  long other_threads;
  bool leader_exited;
  uint64_t active_ns; /* by the records' clock */
  uint64_t used;      /* by `ticks` */
};

struct processes {
  struct address_spaces spaces;
  bool own_processes;
  size_t max_bytes;
  struct table by_pid;
  LIST_HEAD(, process) surveyed; /* held for their jobs */
  size_t count;
  uint64_t epoch, ticks, mapping_sequence;
  uint64_t record_ns, swept_ns;

  struct binary *kernel;
  struct kernel_anchor kernel_anchor; /* these two come from a capture */
  struct address_space *modules;
};

int processes_init(struct processes *processes, struct binaries *binaries, bool own_processes,
                   size_t max_bytes);
void processes_deinit(struct processes *processes);
size_t processes_bytes(const struct processes *processes);

void processes_note(struct processes *processes, const struct record *record);
void processes_note_gap(struct processes *processes);
/* A mapping that does not fit is counted as a drop. */
void processes_add_mapping(struct processes *processes, struct address_space **space,
                           const struct mapping_record *record);

/* The process behind a sample, or NULL when there is no room for it. Hold it to keep it past the
 * next call. */
struct process *processes_get(struct processes *processes, uint32_t pid);
struct process *process_hold(struct process *process);
void process_release(struct processes *processes, struct process *process);

/* NULL without memory. */
struct binary *process_jit(struct processes *processes, struct process *process);
