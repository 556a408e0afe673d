#include "stacks/processes.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"
#include "stacks/mapped_code.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* A process is still sampled on its way out, after its exit record. */
#define LINGER_NS NS_PER_S
#define KERNEL_NAME "[kernel]"
#define RECORDED_KERNEL_NAME "[kernel.kallsyms]"

size_t processes_bytes(const struct processes *processes) {
  return processes->count * sizeof(struct process) +
         processes->user_count * sizeof(struct credentials) + processes->spaces.bytes +
         processes->spaces.files->used_bytes +
         processes->by_pid.capacity * sizeof(struct table_slot);
}

struct process *process_hold(struct process *process) {
  process->references++;
  return process;
}

void process_forget_user(struct processes *processes, struct process *process) {
  if (process->user)
    processes->user_count--;
  free(process->user);
  process->user = NULL;
}

void process_forget_jit(struct processes *processes, struct process *process) {
  if (process->jit)
    process->jit->has_ended = true;
  dso_release(processes->dsos, process->jit);
  process->jit = NULL;
}

void process_release(struct processes *processes, struct process *process) {
  if (!process || --process->references)
    return;
  address_space_release(&processes->spaces, process->space);
  process_forget_jit(processes, process);
  for (size_t i = 0; i < RUNTIME_KINDS_MAX; i++)
    if (process->runtimes[i])
      runtime_kinds[i]->detach(processes->runtimes[i], process->runtimes[i]);
  process_forget_user(processes, process);
  processes->count--;
  free(process);
}

static int set_kernel(struct processes *processes, const struct file_identity *identity,
                      struct kernel_anchor anchor) {
  struct dso_file file = {.kind = DSO_KERNEL,
                          .path = KERNEL_NAME,
                          .identity = *identity,
                          .recorded = processes->recorded,
                          .kernel_anchor = anchor};
  struct dso *kernel = dsos_get(processes->dsos, &file, ++processes->ticks);
  if (!kernel)
    return -ENOMEM;
  dso_release(processes->dsos, processes->kernel);
  processes->kernel = kernel;
  return 0;
}

int processes_init(struct processes *processes, struct mapped_files *files, bool own,
                   size_t max_bytes) {
  *processes = (struct processes){.spaces = {.files = files},
                                  .dsos = files->dsos,
                                  .recorded = files->recorded,
                                  .own = own,
                                  .max_bytes = max_bytes,
                                  .epoch = 1};
  LIST_INIT(&processes->being_read);
  return set_kernel(processes, &(struct file_identity){0}, (struct kernel_anchor){0});
}

static bool release_one(void *process, void *processes) {
  process_release(processes, process);
  return true;
}

void processes_deinit(struct processes *processes) {
  for (struct process *process = LIST_FIRST(&processes->being_read), *next; process;
       process = next) {
    next = LIST_NEXT(process, being_read);
    process_release(processes, process);
  }
  table_remove_if(&processes->by_pid, release_one, processes);
  table_deinit(&processes->by_pid);
  address_space_release(&processes->spaces, processes->modules);
  dso_release(processes->dsos, processes->kernel);
}

bool process_has_ended(const struct process *process) {
  return process->leader_exited && process->other_threads <= 0;
}

struct sweep {
  struct processes *processes;
  uint64_t used_before;
};

static bool sweep_one(void *value, void *context) {
  struct process *process = value;
  const struct sweep *sweep = context;
  bool ended = process_has_ended(process);
  if (process->used >= sweep->used_before &&
      !(ended && sweep->processes->record_ns - process->active_ns > LINGER_NS)) {
    sweep->processes->some_ended |= ended;
    return false;
  }
  if (!ended)
    drops_add(DROP_PROCESSES, 1);
  process_release(sweep->processes, process);
  return true;
}

/* Removes the processes that have ended and, near the cap, those that have been quiet longest.
 * The margin is for what is about to be added, which may double the table. */
static void sweep(struct processes *processes) {
  bool over = processes_bytes(processes) > processes->max_bytes / 4 * 3;
  if (!over && (!processes->some_ended || processes->record_ns - processes->swept_ns < LINGER_NS))
    return;
  processes->some_ended = false;
  processes->swept_ns = processes->record_ns;
  struct sweep sweep = {.processes = processes};
  table_remove_if(&processes->by_pid, sweep_one, &sweep);
  uint64_t age = processes->ticks;
  while (over && age && processes_bytes(processes) > processes->max_bytes / 2) {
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

void processes_add_mapping(struct processes *processes, struct address_space **space,
                           const struct mapping_record *record, bool is_copy) {
  struct mapped_files *files = processes->spaces.files;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s", (int)mapped_path_length(record->path), record->path);
  bool vdso = !strcmp(path, "[vdso]");
  struct mapping mapping = {.start = record->start,
                            .end = record->start + record->length,
                            .position = record->kernel || vdso ? 0 : record->file_offset,
                            .batch = files->batch,
                            .sequence = ++processes->mapping_sequence,
                            .is_copy = is_copy};
  enum dso_kind kind = record->kernel ? DSO_MODULE : DSO_FILE;
  /* A 32-bit process has another vdso than ours. */
  if (vdso && record->start > UINT32_MAX)
    kind = DSO_VDSO;
  bool named = record->kernel || vdso || !mapped_path_is_anonymous(path);
  if (named)
    mapping.file = mapped_files_get(files, kind, path, &record->file);
  if ((named && !mapping.file) || address_space_map(&processes->spaces, space, &mapping) < 0)
    drops_add(DROP_MAPPINGS, 1);
  mapped_file_release(files, mapping.file);
}

/* perf names the kernel's mapping after a symbol, and gives that symbol's address as the offset. */
static void note_kernel_mapping(struct processes *processes, const struct mapping_record *record) {
  struct kernel_anchor anchor = {.address = record->file_offset,
                                 .is_stext = strstr(record->path, "_stext")};
  if (starts_with(record->path, RECORDED_KERNEL_NAME))
    set_kernel(processes, &record->file, anchor);
  else
    processes_add_mapping(processes, &processes->modules, record, false);
}

/* Programs put an anonymous copy of their code in its place, to have it on huge pages. A program is
 * never unloaded, so there it is one. Over a library it may be new code, and /proc will tell. */
static bool is_copy_of_program(struct process *process, const struct mapping_record *record) {
  const struct mapping *covered = address_space_next(process->space, record->start);
  uint64_t end = record->start + record->length;
  if (!mapped_path_is_anonymous(record->path) || !covered || covered->start >= end ||
      !covered->file)
    return false;
  const struct mapping *program = address_space_find(process->space, process->program_address);
  if (program && program->file == covered->file)
    return true;
  process->epoch = 0;
  return false;
}

static void note_newcomer(struct processes *processes, uint32_t pid) {
  if (processes->newcomer_count < NEWCOMERS_MAX)
    processes->newcomers[processes->newcomer_count++] = pid;
}

static bool is_of_runtime(const struct mapping *mapping) {
  return mapping && mapping->file && mapping->file->runtime >= 0;
}

static bool maps_a_runtime(const struct address_space *space) {
  for (size_t i = 0; space && i < space->count; i++)
    if (is_of_runtime(&space->mappings[i]))
      return true;
  return false;
}

static void note_mapping(struct processes *processes, const struct mapping_record *record) {
  if (record->kernel) {
    note_kernel_mapping(processes, record);
    return;
  }
  sweep(processes);
  struct process *process = record->executable ? processes_get(processes, record->pid) : NULL;
  if (!process || is_copy_of_program(process, record))
    return;
  /* The program is the first thing that an exec maps. */
  if (!process->space && !mapped_path_is_anonymous(record->path)) {
    process_name_complete(process->name, record->path);
    if (process->named_at_exec)
      process->program_address = record->start;
  }
  processes_add_mapping(processes, &process->space, record, false);
  process->runtimes_sought = false;
  if (is_of_runtime(address_space_find(process->space, record->start)))
    note_newcomer(processes, process->pid);
  if (strstr(record->path, "/jit-"))
    mapped_code_note_jitdump(process);
}

static void note_name(struct processes *processes, const struct comm_record *record) {
  if (!record->exec && record->pid != record->tid)
    return;
  struct process *process =
      record->exec ? start_process(processes, record->pid) : processes_get(processes, record->pid);
  if (!process || process->named_at_exec)
    return;
  /* Of live processes, only a kernel thread goes by the name that it gives itself. */
  if (record->exec || processes->recorded || !process->space)
    snprintf(process->name, sizeof process->name, "%s", record->name);
  process->named_at_exec = record->exec;
  if (record->exec || processes->recorded)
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
  /* The children of kthreadd, which has no mappings, take names of their own. */
  if (!parent || (!parent->space && !parent->named_at_exec && !processes->recorded))
    return;
  memcpy(child->name, parent->name, sizeof child->name);
  child->named_at_exec = parent->named_at_exec;
  child->space = address_space_share(parent->space);
  child->program_address = parent->program_address;
  child->epoch = parent->epoch;
  if (maps_a_runtime(child->space))
    note_newcomer(processes, child->pid);
}

static void note_exit(struct processes *processes, const struct task_record *record) {
  struct process *process = table_get(&processes->by_pid, record->pid);
  if (!process)
    return;
  if (record->pid == record->tid)
    process->leader_exited = true;
  else if (process->other_threads)
    process->other_threads--;
  processes->some_ended |= process_has_ended(process);
  process->active_ns = processes->record_ns;
}

void processes_note_gap(struct processes *processes) {
  processes->epoch++;
}

void processes_note_time(struct processes *processes, uint64_t record_ns) {
  processes->record_ns = LARGER(processes->record_ns, record_ns);
  sweep(processes);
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

struct mapping_place process_place(const struct processes *processes, const struct process *process,
                                   const struct mapping *mapping) {
  if (processes->recorded)
    return (struct mapping_place){0};
  struct mapping_place place = {.pid = process->pid, .start = mapping->start, .end = mapping->end};
  size_t count = 0;
  for (size_t steps = 0; process && process->parent_pid && count < ANCESTORS_MAX && steps < 16;
       steps++) {
    uint32_t pid = process->parent_pid;
    process = table_get(&processes->by_pid, pid);
    if (!process || !process_has_ended(process))
      place.ancestors[count++] = pid;
  }
  return place;
}

bool process_awaits_name(const struct process *process) {
  return !process->space && process->named_at_exec && !process->replaced &&
         !process->leader_exited && strlen(process->name) == COMM_LENGTH_MAX;
}

void kernel_thread_name_shorten(char *name) {
  size_t length = strcspn(name, "/");
  size_t stem = length;
  while (stem > 1 && strchr("0123456789-_:.", name[stem - 1]))
    stem--;
  bool is_instance =
      stem < length && (strchr("-_:.", name[stem]) || (name[0] == 'k' && name[stem - 1] == 'd'));
  name[is_instance ? stem : length] = '\0';
}
