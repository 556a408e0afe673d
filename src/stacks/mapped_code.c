#include "stacks/mapped_code.h"

#include "profile/late_names.h"
#include "stacks/refresh.h"

#include <stdio.h>

static const struct credentials ourselves = {.keep_ours = true};

static struct opened_file open_as(struct processes *processes, const struct process *process,
                                  const struct mapping *mapping, const struct credentials *user,
                                  uint64_t user_key) {
  struct mapped_files *files = processes->spaces.files;
  struct opened_file opened;
  if (!mapped_file_look_up(files, mapping->file, user_key, mapping->batch, &opened)) {
    struct mapping_place place = process_place(processes, process, mapping);
    mapped_file_open(files, mapping->file, user, &place, &opened);
  }
  return opened;
}

static struct opened_file open_file(struct processes *processes, struct process *process,
                                    uint32_t tid, const struct mapping *mapping) {
  if (processes->own || processes->recorded)
    return open_as(processes, process, mapping, &ourselves, CREDENTIALS_KEY_OURS);
  struct opened_file as_anyone =
      open_as(processes, process, mapping, &credentials_anyone, CREDENTIALS_KEY_ANYONE);
  if (as_anyone.opening || !as_anyone.refused)
    return as_anyone;
  int error = process_find_user(processes, process, tid, mapping);
  if (error == 0) {
    struct opened_file as_user =
        open_as(processes, process, mapping, process->user, process->user_key);
    if (!as_user.dso)
      as_user.dso = as_anyone.dso;
    return as_user;
  }
  as_anyone.opening = error == -EAGAIN;
  as_anyone.job = process->read_job;
  struct dso *unread = mapped_file_unread(processes->spaces.files, mapping->file);
  if (!as_anyone.dso && !as_anyone.opening && unread)
    dso_report_unreadable(unread, -EACCES);
  return as_anyone;
}

/* Until a child maps a jitdump of its own, its parent's lists the code that it inherited. Mappings
 * that were read from /proc have no age, so a dump that bears the process's pid is preferred. */
static const struct mapping *find_jitdump(const struct process *process) {
  const struct address_space *space = process->space;
  char own_name[32];
  snprintf(own_name, sizeof own_name, "/jit-%u.dump",
           process->user ? process->user->inner_pid : process->pid);
  const struct mapping *newest = NULL;
  for (size_t i = 0; space && i < space->count; i++) {
    const struct mapping *mapping = &space->mappings[i];
    if (!mapping->file || !mapping->file->is_jitdump)
      continue;
    if (strstr(mapping->file->path, own_name))
      return mapping;
    if (!newest || mapping->sequence > newest->sequence)
      newest = mapping;
  }
  return newest;
}

void mapped_code_note_jitdump(struct process *process) {
  const struct mapping *mapping = process->jit ? find_jitdump(process) : NULL;
  if (!mapping)
    return;
  struct dso_file *file = &process->jit->file;
  if (!file->jitdump)
    file->jitdump = malloc(sizeof *file->jitdump);
  if (!file->jitdump)
    return;
  *file->jitdump = (struct jitdump_file){
      .identity = mapping->file->identity, .start = mapping->start, .end = mapping->end};
  snprintf(file->jitdump->path, sizeof file->jitdump->path, "%s", mapping->file->path);
}

/* A capture does not say whose a process was, so its listing is read as whoever reports. */
static void allow_recorded_listing(const struct processes *processes, struct process *process) {
  if (!process->jit || !processes->may_read_jit_listing ||
      !processes->may_read_jit_listing(process->pid, processes->context))
    return;
  struct dso_file *file = &process->jit->file;
  file->user = (struct credentials){.uid = geteuid(), .keep_ours = true, .inner_pid = process->pid};
  file->place.pid = process->pid;
}

/* Its perf map is read with the rights that the process had when it was first seen in a JIT's code.
 * Until those are known, and if they never are, it has none. */
static struct mapped_code find_jit(struct processes *processes, struct process *process,
                                   uint32_t tid, const struct mapping *mapping) {
  if (!process->jit) {
    struct dso_file file = {.kind = DSO_JIT, .path = JIT_NAME, .recorded = processes->recorded};
    process->jit = dsos_get(processes->dsos, &file, ++processes->ticks);
    mapped_code_note_jitdump(process);
    allow_recorded_listing(processes, process);
  }
  struct mapped_code code = {.dso = process->jit};
  if (!code.dso || code.dso->file.place.pid)
    return code;
  int error = process_find_user(processes, process, tid, mapping);
  if (error == 0) {
    code.dso->file.user = *process->user;
    code.dso->file.place.pid = process->pid;
    mapped_code_note_jitdump(process);
  }
  code.awaited = error == -EAGAIN;
  code.job = process->read_job;
  return code;
}

/* A copy is known by its distance from the file's first byte, which makes it an address. */
static uint64_t position_of_copy(const struct dso *dso, const struct mapping *mapping) {
  const struct file_description *description = &dso->file.description;
  uint64_t start = description->base_address + mapping->position;
  uint64_t end = start + (mapping->end - mapping->start);
  for (size_t i = 0; i < CODE_SEGMENTS_MAX; i++) {
    const struct code_segment *segment = &description->segments[i];
    if (segment->address < end && start < segment->address + segment->size)
      return start - segment->address + segment->offset;
  }
  return mapping->position;
}

struct mapped_code mapped_code_find(struct processes *processes, struct process *process,
                                    uint32_t tid, const struct mapping *mapping) {
  if (!mapping->file)
    return find_jit(processes, process, tid, mapping);
  struct opened_file opened = open_file(processes, process, tid, mapping);
  /* Some JITs write to a memfd, which is a file only when it holds a program. */
  if (!opened.dso && !opened.opening && starts_with(mapping->file->path, "/memfd:"))
    return find_jit(processes, process, tid, mapping);
  struct mapped_code code = {.dso = opened.dso,
                             .to_position = mapping->position - mapping->start,
                             .awaited = opened.opening,
                             .job = opened.job};
  if (!code.dso)
    code.dso = mapped_file_unread(processes->spaces.files, mapping->file);
  else if (mapping->is_copy)
    code.to_position = position_of_copy(code.dso, mapping) - mapping->start;
  return code;
}

/* What is added to the file's addresses in this process. */
static bool find_bias(const struct mapped_code *code, const struct mapping *mapping,
                      uint64_t *ret) {
  uint64_t start = mapping->start + code->to_position, end = mapping->end + code->to_position;
  for (size_t i = 0; code->dso->file.key && i < CODE_SEGMENTS_MAX; i++) {
    const struct code_segment *segment = &code->dso->file.description.segments[i];
    if (segment->offset < end && start < segment->offset + segment->size) {
      *ret = segment->offset - code->to_position - segment->address;
      return true;
    }
  }
  return false;
}

static void attach(struct processes *processes, struct process *process,
                   const struct mapping *mapping, const struct mapped_code *code) {
  uint64_t bias;
  if (!code->dso || !code->dso->file.description.symbols[0].address ||
      !find_bias(code, mapping, &bias))
    return;
  struct runtime_symbol symbols[LOOKED_UP_SYMBOLS_MAX];
  for (size_t i = 0; i < LOOKED_UP_SYMBOLS_MAX; i++) {
    const struct looked_up_symbol *found = &code->dso->file.description.symbols[i];
    symbols[i] = (struct runtime_symbol){.address = found->address ? found->address + bias : 0,
                                         .size = found->size};
  }
  struct runtime_process described = {.pid = process->pid,
                                      .mapping_start = mapping->start,
                                      .inode = mapping->file->identity.inode,
                                      .symbols = symbols};
  int kind = mapping->file->runtime;
  runtime_kinds[kind]->attach(processes->runtimes[kind], &described, &process->runtimes[kind]);
}

int mapped_code_find_runtimes(struct processes *processes, struct process *process, uint32_t tid,
                              uint64_t *ret_job) {
  if (process->runtimes_sought)
    return 0;
  /* Finding a user on the spot leaves the space as it is. */
  const struct address_space *space = process->space;
  for (size_t i = 0; space && i < space->count; i++) {
    const struct mapping *mapping = &space->mappings[i];
    int kind = mapping->file ? mapping->file->runtime : -1;
    if (kind < 0 || !processes->runtimes[kind] || process->runtimes[kind])
      continue;
    struct mapped_code code = mapped_code_find(processes, process, tid, mapping);
    if (code.awaited) {
      *ret_job = code.job;
      return -EAGAIN;
    }
    attach(processes, process, mapping, &code);
  }
  process->runtimes_sought = true;
  return 0;
}

void mapped_code_meet_newcomers(struct processes *processes) {
  size_t waiting = 0;
  for (size_t i = 0; i < processes->newcomer_count; i++) {
    struct process *process = table_get(&processes->by_pid, processes->newcomers[i]);
    uint64_t job;
    if (process && !process_has_ended(process) &&
        mapped_code_find_runtimes(processes, process, process->pid, &job) == -EAGAIN)
      processes->newcomers[waiting++] = process->pid;
  }
  processes->newcomer_count = waiting;
}
