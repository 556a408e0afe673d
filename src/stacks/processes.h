/* The processes that samples may come from, each with its mappings.
 *
 * Records of forks, execs, mappings and exits keep the table up to date. A child shares its
 * parent's address space until either changes it. A process that was already running is read
 * from /proc when a sample first needs it. So is any process after records were lost: a gap
 * starts a new epoch, and a space from an older one is not trusted. */
#pragma once

#include "runtimes/runtime.h"
#include "stacks/address_space.h"
#include "stacks/proc_maps.h"

#define NEWCOMERS_MAX 256

/* One program's run: an exec starts another. */
struct process {
  size_t references;
  uint32_t pid, parent_pid;
  char name[PROCESS_NAME_SIZE];
  bool named_at_exec;
  bool replaced; /* by another program or process with its pid */
  struct address_space *space;
  uint64_t program_address; /* in its own file's code, if we saw the exec */

  /* For reading /proc. */
  uint64_t epoch;      /* of `processes`, when the space was last known to be whole; 0 if never */
  uint32_t origin_pid; /* while it is 0: the ancestor that has the same mappings */
  bool reading, refreshing; /* the second: what is being read is to replace `space` */
  uint64_t read_job, refreshed_ns;
  LIST_ENTRY(process) being_read;
  struct credentials *user; /* NULL until it is needed and known */
  uint64_t user_key, user_sought_ns, user_checked_batch;

  struct dso *jit;
  void *runtimes[RUNTIME_KINDS_MAX];
  bool runtimes_sought; /* among the mappings that it has now */

  /* For forgetting it. */
  long other_threads;
  bool leader_exited;
  uint64_t active_ns; /* by the records' clock */
  uint64_t used;      /* by `ticks` */
};

struct processes {
  struct address_spaces spaces;
  struct dsos *dsos;
  bool recorded, own; /* these four are as in struct stacks_options */
  bool (*may_read_jit_listing)(uint32_t pid, void *context);
  void *context;
  /* What each kind's processes share; NULL if it is not in use. */
  void *runtimes[RUNTIME_KINDS_MAX];
  size_t max_bytes;
  struct table by_pid;
  LIST_HEAD(, process) being_read; /* held for their jobs */
  size_t count, user_count;
  uint64_t epoch, ticks, mapping_sequence;
  uint64_t record_ns, swept_ns;
  bool some_ended;
  /* Pids that have just mapped or inherited a runtime. Any beyond these wait for a sample. */
  uint32_t newcomers[NEWCOMERS_MAX];
  size_t newcomer_count;

  struct dso *kernel;
  struct address_space *modules; /* of a capture */
};

int processes_init(struct processes *processes, struct mapped_files *files, bool own,
                   size_t max_bytes);
void processes_deinit(struct processes *processes);
size_t processes_bytes(const struct processes *processes);

void processes_note(struct processes *processes, const struct record *record);
void processes_note_gap(struct processes *processes);
/* Every record up to this time has been seen, so processes that ended before it can go. */
void processes_note_time(struct processes *processes, uint64_t record_ns);
/* A mapping that does not fit is counted as a drop. */
void processes_add_mapping(struct processes *processes, struct address_space **space,
                           const struct mapping_record *record, bool is_copy);

/* The process behind a sample, or NULL when there is no room for it. Hold it to keep it past the
 * next call. */
struct process *processes_get(struct processes *processes, uint32_t pid);
struct process *process_hold(struct process *process);
void process_release(struct processes *processes, struct process *process);

void process_forget_user(struct processes *processes, struct process *process);
/* Its listing is read once more, for the names that earlier samples lack. */
void process_forget_jit(struct processes *processes, struct process *process);
bool process_has_ended(const struct process *process);
/* Where the files of one of its mappings may be found. */
struct mapping_place process_place(const struct processes *processes, const struct process *process,
                                   const struct mapping *mapping);
/* An exec gives the start of a long name, and its first mapping the rest. */
bool process_awaits_name(const struct process *process);
/* "kworker/3:1-events" is "kworker", and "kswapd0" is "kswapd", but "jbd2/sda1-8" is "jbd2". */
void kernel_thread_name_shorten(char *name);
