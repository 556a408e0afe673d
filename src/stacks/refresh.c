#include "stacks/refresh.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/log.h"
#include "stacks/mapped_code.h"

#define READ_PAUSE_NS NS_PER_S
#define DOUBT_PAUSE_NS (10 * NS_PER_S)

struct read_job {
  struct delivered_job base;
  uint32_t pid, tid, origin_pid;
  bool refreshing;
  /* Of the mapping that vouches for the user; 0 for none. */
  uint64_t witness_address, witness_inode;
  struct credentials user;
  bool user_confirmed;
  struct proc_maps maps;
  struct processes *processes; /* the rest is not for the worker */
  struct process *process;
  uint64_t epoch, sequence;
};

static bool has_witness(const struct read_job *job) {
  for (size_t i = 0; i < job->maps.count; i++) {
    const struct mapping_record *mapping = &job->maps.mappings[i].record;
    if (job->witness_address - mapping->start < mapping->length)
      return job->witness_inode ==
             (mapped_path_is_anonymous(mapping->path) ? 0 : mapping->file.inode);
  }
  return false;
}

static void run_read(struct job *base) {
  struct read_job *job = (struct read_job *)base;
  /* In this order: a mapping that is still there shows that no exec came before the user's. */
  bool has_user = job->witness_address && credentials_read(job->pid, &job->user) == 0;
  proc_maps_read(job->pid, job->tid, MAPPINGS_MAX, &job->maps);
  job->user_confirmed = has_user && has_witness(job);
  if (job->maps.count || job->maps.forbidden || !job->origin_pid)
    return;
  /* A child that has ended had its parent's mappings. A kernel thread's parent has none either. */
  struct proc_maps inherited = {0};
  proc_maps_read(job->origin_pid, 0, MAPPINGS_MAX, &inherited);
  if (inherited.count) {
    proc_maps_deinit(&job->maps);
    job->maps = inherited;
  } else {
    proc_maps_deinit(&inherited);
  }
}

static void destroy_read(struct job *base) {
  struct read_job *job = (struct read_job *)base;
  proc_maps_deinit(&job->maps);
  free(job);
}

static void adopt_mappings(const struct read_job *job) {
  struct address_spaces *spaces = &job->processes->spaces;
  struct address_space *space = NULL, *old = job->process->space;
  for (size_t i = 0; i < job->maps.count; i++)
    processes_add_mapping(job->processes, &space, &job->maps.mappings[i].record,
                          job->maps.mappings[i].is_copy);
  drops_add(DROP_MAPPINGS, job->maps.left_out);
  /* Records that came while the worker read may be newer than what it saw. */
  for (size_t i = 0; old && i < old->count; i++)
    if (old->mappings[i].sequence > job->sequence &&
        address_space_map(spaces, &space, &old->mappings[i]) < 0)
      drops_add(DROP_MAPPINGS, 1);
  address_space_release(spaces, old);
  job->process->space = space;
  job->process->runtimes_sought = false;
  mapped_code_note_jitdump(job->process);
}

static void finish_refresh(const struct read_job *job) {
  struct process *process = job->process;
  if (job->maps.forbidden) {
    drops_add(DROP_UNREADABLE_FILES, 1);
    log_message(LOG_LEVEL_DEBUG, "stacks: cannot read /proc/%u/maps without CAP_SYS_PTRACE",
                job->pid);
  }
  /* After an exec, or once the pid is another's, /proc describes a different program. */
  if (!process->replaced && job->maps.count) {
    adopt_mappings(job);
    /* A lost record may have been the end of this process and the start of another's. */
    process_forget_user(job->processes, process);
    process->user_sought_ns = 0;
  }
  bool has_better_name =
      job->maps.count || !process->name[0] || (!process->space && !process->named_at_exec);
  if (!process->replaced && job->maps.name[0] && has_better_name)
    memcpy(process->name, job->maps.name, sizeof process->name);
  process->epoch = job->epoch;
  process->origin_pid = 0;
}

static int set_user(struct processes *processes, struct process *process,
                    const struct credentials *user) {
  process_forget_user(processes, process);
  process->user = malloc(sizeof *process->user);
  if (!process->user)
    return -ENOMEM;
  processes->user_count++;
  *process->user = *user;
  process->user->keep_ours |= processes->own;
  process->user_key = credentials_key(process->user);
  return 0;
}

static void deliver_read(struct delivered_job *base) {
  struct read_job *job = (struct read_job *)base;
  struct process *process = job->process;
  if (job->refreshing)
    finish_refresh(job);
  if (job->user_confirmed && !process->replaced)
    set_user(job->processes, process, &job->user);
  process->reading = false;
  process->refreshing = false;
  LIST_REMOVE(process, being_read);
  process_release(job->processes, process);
}

/* With a `witness` it reads the user, and without one the mappings. */
static int start_read(struct processes *processes, struct process *process, uint32_t tid,
                      const struct mapping *witness) {
  struct read_job *job = malloc(sizeof *job);
  if (!job)
    return -ENOMEM;
  *job = (struct read_job){
      .base = {.job = {.run = run_read, .destroy = destroy_read, .group = ~(uint64_t)process->pid},
               .deliver = deliver_read},
      .pid = process->pid,
      .tid = tid,
      .origin_pid = process->epoch || witness ? 0 : process->origin_pid,
      .refreshing = !witness,
      .witness_address = witness ? witness->start : 0,
      .witness_inode = witness && witness->file ? witness->file->identity.inode : 0,
      .processes = processes,
      .process = process_hold(process),
      .epoch = processes->epoch,
      .sequence = processes->mapping_sequence,
  };
  process->reading = true;
  process->refreshing = !witness;
  LIST_INSERT_HEAD(&processes->being_read, process, being_read);
  int error = jobs_start(processes->dsos->jobs, &job->base, &process->read_job);
  if (error == 0 || error == -EINPROGRESS)
    return 0;
  process->reading = false;
  process->refreshing = false;
  LIST_REMOVE(process, being_read);
  process->references--;
  return error;
}

/* A server that gives up root loses root's files, its perf map among them. */
static void check_user(struct processes *processes, struct process *process) {
  uint64_t batch = processes->spaces.files->batch;
  if (!process->user || processes->own || process->replaced || process->user_checked_batch == batch)
    return;
  process->user_checked_batch = batch;
  if (!credentials_have_changed(process->pid, process->user))
    return;
  process_forget_user(processes, process);
  process->user_sought_ns = 0;
  process_forget_jit(processes, process);
}

int process_refresh(struct processes *processes, struct process *process, uint32_t tid,
                    bool in_doubt) {
  uint64_t now_ns = processes->dsos->now_ns;
  bool stale = process->epoch != processes->epoch;
  check_user(processes, process);
  if (process->refreshing)
    return -EAGAIN;
  if ((!stale && !in_doubt) || processes->recorded || process->replaced || !process->pid)
    return 0;
  if (process->refreshed_ns &&
      now_ns - process->refreshed_ns < (stale ? READ_PAUSE_NS : DOUBT_PAUSE_NS))
    return 0;
  int error = process->reading ? -EAGAIN : start_read(processes, process, tid, NULL);
  if (error < 0)
    return error;
  process->refreshed_ns = now_ns;
  return process->refreshing ? -EAGAIN : 0;
}

int process_find_user(struct processes *processes, struct process *process, uint32_t tid,
                      const struct mapping *mapping) {
  uint64_t now_ns = processes->dsos->now_ns;
  bool due = !process->user_sought_ns || now_ns - process->user_sought_ns >= DOUBT_PAUSE_NS;
  if (!process->user && !process->reading && due && !process->replaced && !processes->recorded) {
    int error = start_read(processes, process, tid, mapping);
    if (error < 0)
      return error;
    process->user_sought_ns = now_ns;
  }
  if (process->user)
    return 0;
  if (process->reading)
    return -EAGAIN;
  if (processes->own)
    return set_user(processes, process,
                    &(struct credentials){.uid = getuid(), .inner_pid = process->pid});
  return -ESRCH;
}
