#include "stacks/processes.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* A process is still sampled on its way out, after its exit record. */
#define LINGER_NS NS_PER_S
#define KERNEL_NAME "[kernel]"
#define RECORDED_KERNEL_NAME "[kernel.kallsyms]"

size_t processes_bytes(const struct processes *processes) {
  return processes->count * sizeof(struct process) + processes->spaces.bytes +
         processes->spaces.binaries->mapped_bytes +
         processes->by_pid.capacity * sizeof(struct table_slot);
}

struct process *process_hold(struct process *process) {
  process->references++;
  return process;
}

void process_release(struct processes *processes, struct process *process) {
  if (!process || --process->references)
    return;
  address_space_release(&processes->spaces, process->space);
  address_space_release(&processes->spaces, process->sighting.space);
  binaries_release(processes->spaces.binaries, process->jit);
  processes->count--;
  free(process);
}

int processes_init(struct processes *processes, struct binaries *binaries, bool own_processes,
                   size_t max_bytes) {
  *processes = (struct processes){.spaces = {.binaries = binaries},
                                  .own_processes = own_processes,
                                  .max_bytes = max_bytes,
                                  .epoch = 1};
  LIST_INIT(&processes->surveyed);
  processes->kernel = binaries_get(binaries, IMAGE_KERNEL, KERNEL_NAME, &(struct file_identity){0});
  return processes->kernel ? 0 : -ENOMEM;
}

void processes_deinit(struct processes *processes) {
  for (struct process *process = LIST_FIRST(&processes->surveyed), *next; process; process = next) {
    next = LIST_NEXT(process, surveyed);
    process_release(processes, process);
  }
  size_t position = 0;
  for (struct process *process; (process = table_next(&processes->by_pid, &position));)
    process_release(processes, process);
  table_deinit(&processes->by_pid);
  address_space_release(&processes->spaces, processes->modules);
  binaries_release(processes->spaces.binaries, processes->kernel);
}

struct sweep {
  struct processes *processes;
  uint64_t used_before;
};

static bool sweep_one(void *value, void *context) {
  struct process *process = value;
  const struct sweep *sweep = context;
  bool ended = process->leader_exited && process->other_threads <= 0;
  if (process->used >= sweep->used_before &&
      !(ended && sweep->processes->record_ns - process->active_ns > LINGER_NS))
    return false;
  drops_add(DROP_PROCESSES, !ended);
  process_release(sweep->processes, process);
  return true;
}

/* Removes the processes that have ended and, near the cap, those that have been quiet longest.
 * The margin is for what is about to be added, which may double the table. */
static void sweep(struct processes *processes) {
  bool over = processes_bytes(processes) > processes->max_bytes / 4 * 3;
  if (!over && processes->record_ns - processes->swept_ns < LINGER_NS)
    return;
  processes->swept_ns = processes->record_ns;
  struct sweep sweep = {.processes = processes};
  table_remove_if(&processes->by_pid, sweep_one, &sweep);
  for (uint64_t age = processes->ticks;
       over && age && processes_bytes(processes) > processes->max_bytes / 2;) {
    age /= 2;
    sweep.used_before = processes->ticks + 1 - age;
    table_remove_if(&processes->by_pid, sweep_one, &sweep);
  }
}

static struct process *touch(struct processes *processes, struct process *process) {
  process->active_ns = processes->record_ns;
  process->used = ++processes->ticks;
  return process;
}

/* Takes the place of any process with that pid. */
static struct process *start_process(struct processes *processes, uint32_t pid) {
  sweep(processes);
  struct process *old = table_remove(&processes->by_pid, pid);
  struct process *process = malloc(sizeof *process);
  if (process)
    *process =
        (struct process){.references = 1, .pid = pid, .parent_pid = old ? old->parent_pid : 0};
  if (old)
    old->replaced = true;
  process_release(processes, old);
  if (!process || table_put(&processes->by_pid, pid, process) < 0) {
    free(process);
    drops_add(DROP_PROCESSES, 1);
    return NULL;
  }
  processes->count++;
  return touch(processes, process);
}

struct process *processes_get(struct processes *processes, uint32_t pid) {
  struct process *process = table_get(&processes->by_pid, pid);
  return process ? touch(processes, process) : start_process(processes, pid);
}

static bool is_anonymous(const char *path) {
  return path[0] != '/' || starts_with(path, "//anon") || starts_with(path, "/dev/zero") ||
         starts_with(path, "/anon_hugepage") || starts_with(path, "/SYSV");
}

void processes_add_mapping(struct processes *processes, struct address_space **space,
                           const struct mapping_record *record) {
  struct binaries *binaries = processes->spaces.binaries;
  struct mapping mapping = {.start = record->start,
                            .end = record->start + record->length,
                            .position = record->kernel ? 0 : record->file_offset,
                            .batch = binaries->batch,
                            .sequence = ++processes->mapping_sequence};
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s", (int)survey_path_length(record->path), record->path);
  bool vdso = !strcmp(path, "[vdso]"), named = record->kernel || vdso || !is_anonymous(path);
  /* A 32-bit process has another vdso than ours, and a module is never read. */
  enum image_kind kind = vdso && record->start > UINT32_MAX ? IMAGE_VDSO
                         : record->kernel                   ? IMAGE_MODULE
                                                            : IMAGE_FILE;
  if (vdso)
    mapping.position = 0;
  if ((named && !(mapping.binary = binaries_get(binaries, kind, path, &record->file))) ||
      address_space_map(&processes->spaces, space, &mapping) < 0)
    drops_add(DROP_MAPPINGS, 1);
  binaries_release(binaries, mapping.binary);
}

/* perf names the kernel's mapping after a symbol, and gives that symbol's address as the offset. */
static void note_kernel_mapping(struct processes *processes, const struct mapping_record *record) {
  if (!starts_with(record->path, RECORDED_KERNEL_NAME)) {
    processes_add_mapping(processes, &processes->modules, record);
    return;
  }
  struct binaries *binaries = processes->spaces.binaries;
  struct binary *kernel = binaries_get(binaries, IMAGE_KERNEL, KERNEL_NAME, &record->file);
  if (!kernel)
    return;
  binaries_release(binaries, processes->kernel);
  processes->kernel = kernel;
  processes->kernel_anchor = (struct kernel_anchor){.address = record->file_offset,
                                                    .is_stext = strstr(record->path, "_stext")};
}

static void note_mapping(struct processes *processes, const struct mapping_record *record) {
  if (record->kernel) {
    note_kernel_mapping(processes, record);
    return;
  }
  sweep(processes);
  struct process *process = record->executable ? processes_get(processes, record->pid) : NULL;
  if (!process)
    return;
  /* The program is the first thing that an exec maps. */
  if (!process->space)
    survey_complete_name(process->name, record->path);
  processes_add_mapping(processes, &process->space, record);
}

static void note_name(struct processes *processes, const struct comm_record *record) {
  bool recorded = processes->spaces.binaries->recorded;
  if (!record->exec && (!recorded || record->pid != record->tid))
    return;
  struct process *process =
      record->exec ? start_process(processes, record->pid) : processes_get(processes, record->pid);
  if (!process || process->named_at_exec)
    return;
  snprintf(process->name, sizeof process->name, "%s", record->name);
  process->named_at_exec = record->exec;
  process->epoch = processes->epoch;
}

static void note_fork(struct processes *processes, const struct task_record *record) {
  if (record->pid == record->parent_pid || record->pid != record->tid) {
    struct process *process = table_get(&processes->by_pid, record->pid);
    if (process)
      process->other_threads++;
    return;
  }
  struct process *child = start_process(processes, record->pid);
  const struct process *parent = table_get(&processes->by_pid, record->parent_pid);
  if (!child)
    return;
  child->parent_pid = record->parent_pid;
  child->origin_pid = parent && parent->origin_pid ? parent->origin_pid : record->parent_pid;
  if (parent) {
    memcpy(child->name, parent->name, sizeof child->name);
    child->named_at_exec = parent->named_at_exec;
    child->space = address_space_share(parent->space);
    child->epoch = parent->epoch;
  }
}

static void note_exit(struct processes *processes, const struct task_record *record) {
  struct process *process = table_get(&processes->by_pid, record->pid);
  if (!process)
    return;
  if (record->pid == record->tid)
    process->leader_exited = true;
  else if (process->other_threads)
    process->other_threads--;
  process->active_ns = processes->record_ns;
}

void processes_note_gap(struct processes *processes) {
  processes->epoch++;
}

void processes_note(struct processes *processes, const struct record *record) {
  processes->record_ns = LARGER(processes->record_ns, record->time_ns);
  if (record->kind == RECORD_MAPPING)
    note_mapping(processes, &record->mapping);
  else if (record->kind == RECORD_COMM)
    note_name(processes, &record->comm);
  else if (record->kind == RECORD_FORK)
    note_fork(processes, &record->task);
  else if (record->kind == RECORD_EXIT)
    note_exit(processes, &record->task);
  else if (record->kind == RECORD_LOST)
    processes_note_gap(processes);
}

struct binary *process_jit(struct processes *processes, struct process *process) {
  if (!process->jit)
    process->jit = binaries_get(processes->spaces.binaries, IMAGE_JIT, "[jit]",
                                &(struct file_identity){.inode = ++processes->ticks});
  return process->jit;
}
