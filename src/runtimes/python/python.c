#include "runtimes/python/python.h"

#include "base/intern.h"
#include "base/log.h"
#include "runtimes/python/copier.h"
#include "runtimes/python/late_names.h"
#include "runtimes/python/program.h"
#include "runtimes/python/reader.h"
#include "runtimes/python/sleepers.h"

#include <stdio.h>

#define UNKNOWN_FUNCTION "[python]"
#define COMPLAINTS_BYTES_MAX (4 * KIB)
/* The first attempt can come before the loader has mapped the interpreter's data. */
#define ATTEMPTS_MAX 2

enum { SYMBOL_RUNTIME, SYMBOL_VERSION, SYMBOL_CODE_TYPE, SYMBOL_STRING_TYPE, SYMBOL_INTERPRETER };

static const char *const symbol_names[] = {
    "_PyRuntime", "Py_Version", "PyCode_Type", "PyUnicode_Type", "_PyEval_EvalFrameDefault", NULL};

struct pythons {
  struct jobs *jobs;
  struct copier *copier;
  struct late_names late_names;
  struct table by_pid; /* the latest under each */
  uint64_t last_serial;
  struct intern complaints; /* that have been logged */
};

enum standing { UNREAD, BEING_READ, ENROLLED };

struct python {
  struct pythons *pythons;
  struct python_process process;
  struct python_exports exports;
  struct runtime_symbol interpreter;
  enum standing standing;
  unsigned attempts;

  /* Of the sample that is being unwound. */
  bool callee_interprets;       /* the last frame was the interpreter's */
  struct chain_cursor position; /* at the last link that was pushed; without a chain if none came */
  uint64_t anchor;              /* that ends the next stretch; 0 when none does */
};

/* Enrolling a process. */

struct layout_job {
  struct delivered_job job;
  struct pythons *pythons; /* for delivery alone */
  struct python_process process;
  struct python_exports exports;
  int error;
  uint32_t version;
  struct enrolment enrolment;
};

static void read_layout(struct job *base) {
  struct layout_job *job = (struct layout_job *)base;
  const struct python_process *process = &job->process;
  char name[16];
  snprintf(name, sizeof name, "%u", process->pid);
  struct process_memory memory;
  job->error =
      process_memory_open_mapping(process->pid, process->mapping_start, process->inode, &memory);
  memory.budget = READER_BUDGET;
  if (job->error == 0)
    job->error = python_layout_read(&memory, &job->exports, &job->enrolment.layout, &job->version);
  if (job->error == 0)
    job->error = pid_namespace_of(name, &job->enrolment.pids);
  process_memory_close(&memory);
}

/* Once for each cause, however many processes it affects. */
static void complain(struct pythons *pythons, const struct layout_job *job) {
  if (job->error == -ESRCH || job->error == -ENOENT)
    return;
  char cause[200];
  if (job->error == -EACCES)
    snprintf(cause, sizeof cause, "no right to read its memory; grant CAP_SYS_PTRACE");
  else if (job->error == -EPERM)
    snprintf(cause, sizeof cause, "it gained privileges when it started");
  else if (job->error != -ENOTSUP)
    snprintf(cause, sizeof cause, "cannot read its memory: %s", strerror(-job->error));
  else if (!job->version)
    snprintf(cause, sizeof cause, "its Python is older than 3.11");
  else
    snprintf(cause, sizeof cause, "this build of Python %u.%u is not known", job->version >> 24,
             job->version >> 16 & 0xff);
  uint32_t id;
  if (intern_add(&pythons->complaints, cause, strlen(cause), &id) == 1)
    log_message(LOG_LEVEL_NOTICE, "pid %u, and any like it, gets no Python frames: %s",
                job->process.pid, cause);
}

static void enrol(struct delivered_job *base) {
  struct layout_job *job = (struct layout_job *)base;
  struct python *python = table_get(&job->pythons->by_pid, job->process.pid);
  if (!python || python->process.serial != job->process.serial)
    return;
  if (job->error < 0) {
    python->standing = UNREAD;
    if (python->attempts == ATTEMPTS_MAX)
      complain(job->pythons, job);
    return;
  }
  python->standing = ENROLLED;
  python->process.layout = job->enrolment.layout;
  sleepers_enrol(job->process.pid, &job->enrolment);
  copier_enrol(job->pythons->copier, job->process.pid, &job->enrolment);
}

static void destroy_job(struct job *job) {
  free(job);
}

static void start_enrolling(struct python *python) {
  if (python->standing != UNREAD || python->attempts == ATTEMPTS_MAX)
    return;
  struct layout_job *job = malloc(sizeof *job);
  if (!job)
    return;
  *job = (struct layout_job){
      .job = {.job = {.run = read_layout, .destroy = destroy_job, .group = python->process.pid},
              .deliver = enrol},
      .pythons = python->pythons,
      .process = python->process,
      .exports = python->exports};
  python->standing = BEING_READ;
  python->attempts++;
  uint64_t number;
  int error = jobs_start(python->pythons->jobs, &job->job, &number);
  if (error < 0 && error != -EINPROGRESS) {
    python->standing = UNREAD;
    python->attempts--;
  }
}

static void dismiss(struct pythons *pythons, uint32_t pid) {
  const struct python *python = table_remove(&pythons->by_pid, pid);
  if (!python || python->standing != ENROLLED)
    return;
  sleepers_dismiss(pid);
  copier_dismiss(pythons->copier, pid);
}

static int attach(void *shared, const struct runtime_process *process, void **ret) {
  struct pythons *pythons = shared;
  const struct runtime_symbol *symbols = process->symbols;
  dismiss(pythons, process->pid);
  struct python *python = malloc(sizeof *python);
  if (!python || table_put(&pythons->by_pid, process->pid, python) < 0) {
    free(python);
    return -ENOMEM;
  }
  *python = (struct python){.pythons = pythons,
                            .process = {.pid = process->pid,
                                        .serial = ++pythons->last_serial,
                                        .mapping_start = process->mapping_start,
                                        .inode = process->inode},
                            .exports = {.runtime = symbols[SYMBOL_RUNTIME].address,
                                        .version = symbols[SYMBOL_VERSION].address,
                                        .code_type = symbols[SYMBOL_CODE_TYPE].address,
                                        .string_type = symbols[SYMBOL_STRING_TYPE].address},
                            .interpreter = symbols[SYMBOL_INTERPRETER]};
  start_enrolling(python);
  *ret = python;
  return 0;
}

static void detach(void *shared, void *attached) {
  struct pythons *pythons = shared;
  struct python *python = attached;
  if (table_get(&pythons->by_pid, python->process.pid) == python)
    dismiss(pythons, python->process.pid);
  free(python);
}

/* Weaving a sample's chain into its stack. */

static void find_next_anchor(struct python *python) {
  python->anchor = 0;
  for (struct chain_cursor ahead = python->position; !python->anchor && chain_next(&ahead);)
    if (ahead.link.kind == LINK_ANCHOR)
      python->anchor = ahead.link.address;
}

/* Returns whether the sample had better wait for names. */
static bool begin_sample(struct python *python, struct runtime_frame *frame) {
  struct pythons *pythons = python->pythons;
  if (!*frame->memo && python->standing == ENROLLED)
    *frame->memo = copier_take(pythons->copier, frame->sample, frame->time_ns);
  python->callee_interprets = false;
  python->position = chain_begin(*frame->memo);
  python->anchor = 0;
  if (!*frame->memo)
    return false;
  find_next_anchor(python);
  return late_names_fetch(&pythons->late_names, &python->process, *frame->memo);
}

/* Otherwise the position is left over from another sample, whose chain may be gone. */
static bool is_under_way(const struct python *python, const struct runtime_frame *frame) {
  return python->position.chain == *frame->memo;
}

/* Up to the next anchor, or else to the chain's end. */
static void push_stretch(struct python *python, struct runtime_frame *frame) {
  struct chain_cursor *position = &python->position;
  while (chain_next(position) && position->link.kind != LINK_ANCHOR) {
    char label[CHAIN_LABEL_BYTES];
    const char *name = label;
    if (position->link.kind == LINK_FUNCTION)
      chain_label(position, label);
    else
      name = late_names_find(&python->pythons->late_names, &python->process, &position->link);
    frame->push(frame, name ? name : UNKNOWN_FUNCTION);
  }
  find_next_anchor(python);
}

static bool frame_holds(const struct runtime_frame *frame, uint64_t address) {
  const struct rule *rule = frame->rule;
  const struct stack_walk *walk = frame->walk;
  return rule && rule->kind == RULE_OFFSETS && stack_walk_knows(walk, rule->cfa_register) &&
         address >= walk->registers.values[REGISTER_SP] &&
         address < walk->registers.values[rule->cfa_register] + (uint64_t)rule->cfa_offset;
}

static bool runs_interpreter(const struct python *python, const struct stack_walk *walk) {
  return walk->registers.values[REGISTER_PC] - python->interpreter.address <
         python->interpreter.size;
}

/* With -X perf, the interpreter is called from a copy of a few instructions for each function. Some
 * versions save the frame pointer there. The others only move the stack pointer by as much. */
static enum runtime_step leave_trampoline(struct stack_walk *walk) {
#if defined(__x86_64__)
  uint64_t sp = walk->registers.values[REGISTER_SP], return_address;
  bool saves_fp = stack_walk_knows(walk, REGISTER_FP) && walk->registers.values[REGISTER_FP] == sp;
  if (saves_fp || !stack_walk_read(walk, sp + 8, &return_address))
    return RUNTIME_DECLINED;
  stack_walk_return(walk, return_address, sp + 16);
  return RUNTIME_STEPPED_NAMED;
#else
  (void)walk; /* here every version saves it */
  return RUNTIME_DECLINED;
#endif
}

static enum runtime_step weave(struct python *python, struct runtime_frame *frame) {
  const struct stack_walk *walk = frame->walk;
  /* The frames that held these were passed over, for want of an unwind table. */
  while (python->anchor >= walk->stack_address &&
         python->anchor < walk->registers.values[REGISTER_SP])
    push_stretch(python, frame);
  if (python->anchor && frame_holds(frame, python->anchor)) {
    python->callee_interprets = true;
    push_stretch(python, frame);
    return RUNTIME_REPLACED;
  }
  if (!python->anchor && python->position.chain->cut && python->callee_interprets) {
    push_stretch(python, frame);
    return RUNTIME_LOST;
  }
  return RUNTIME_DECLINED;
}

static enum runtime_step step(void *attached, struct runtime_frame *frame) {
  struct python *python = attached;
  struct stack_walk *walk = frame->walk;
  bool innermost = walk->interrupted && walk->registers.values[REGISTER_SP] == walk->stack_address;
  if ((innermost || !is_under_way(python, frame)) && begin_sample(python, frame) && frame->may_wait)
    return RUNTIME_WAIT;
  bool is_trampoline = python->callee_interprets && !frame->rule && !walk->interrupted;
  python->callee_interprets = runs_interpreter(python, walk);
  if (is_trampoline)
    return leave_trampoline(walk);
  if (python->callee_interprets)
    start_enrolling(python);
  return python->position.chain ? weave(python, frame) : RUNTIME_DECLINED;
}

/* The Python callers are known even where the native ones are not. */
static enum runtime_step finish(void *attached, struct runtime_frame *frame, bool cut) {
  struct python *python = attached;
  if (!cut || !*frame->memo || !is_under_way(python, frame))
    return RUNTIME_DECLINED;
  while (python->anchor)
    push_stretch(python, frame);
  if (python->position.chain->cut)
    push_stretch(python, frame);
  return RUNTIME_DECLINED;
}

/* What all processes share. */

static void destroy(void *shared) {
  struct pythons *pythons = shared;
  if (!pythons)
    return;
  copier_destroy(pythons->copier);
  late_names_deinit(&pythons->late_names);
  table_deinit(&pythons->by_pid);
  intern_deinit(&pythons->complaints);
  free(pythons);
}

static int create(struct jobs *jobs, size_t max_bytes, void **ret) {
  struct pythons *pythons = malloc(sizeof *pythons);
  if (!pythons)
    return -ENOMEM;
  *pythons = (struct pythons){.jobs = jobs, .late_names = {.jobs = jobs}};
  intern_init(&pythons->complaints, 0, COMPLAINTS_BYTES_MAX);
  int error = copier_create(max_bytes, &pythons->copier);
  if (error < 0)
    destroy(pythons);
  else
    *ret = pythons;
  return error;
}

static size_t bytes(const void *shared) {
  const struct pythons *pythons = shared;
  return copier_bytes(pythons->copier) + late_names_bytes(&pythons->late_names) +
         pythons->by_pid.count * sizeof(struct python);
}

static void begin_batch(void *shared) {
  late_names_expire(&((struct pythons *)shared)->late_names);
}

struct copier *python_copier(void *shared) {
  const struct pythons *pythons = shared;
  return pythons ? pythons->copier : NULL;
}

const struct runtime_kind python_runtime = {
    .file_glob = "@(python|python3*|libpython3*|platform-python*|uwsgi*)",
    .symbols = symbol_names,
    .create = create,
    .destroy = destroy,
    .bytes = bytes,
    .begin_batch = begin_batch,
    .attach = attach,
    .detach = detach,
    .step = step,
    .finish = finish,
    .forget = free,
};
