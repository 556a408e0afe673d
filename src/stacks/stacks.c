#include "stacks/stacks.h"

#include "base/clock.h"
#include "base/drops.h"
#include "stacks/file_job.h"
#include "stacks/refresh.h"
#include "stacks/trace.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define WAIT_MAX_NS (5 * NS_PER_S)

/* A sample and all that it refers to, as they were when it was taken. */
struct waiting {
  STAILQ_ENTRY(waiting) next;
  struct sample sample;
  struct sample_tally tally;
  struct process *process;
  struct address_space *space;
  bool needs_survey; /* and so takes the process's space when that is in */
  uint64_t since_ns;
  size_t size;
  uint64_t copies[];
};

struct stacks {
  struct binaries binaries;
  struct processes processes;
  struct tracer tracer;
  STAILQ_HEAD(, waiting) waiting;
  size_t waiting_count, waiting_bytes, waiting_max_bytes;
};

int stacks_create(const struct stacks_options *options, struct stacks **ret) {
  struct stacks *stacks = calloc(1, sizeof *stacks);
  if (!stacks)
    return -ENOMEM;
  size_t eighth = options->max_bytes / 8;
  STAILQ_INIT(&stacks->waiting);
  stacks->waiting_max_bytes = options->worker ? eighth : 0;
  stacks->tracer = (struct tracer){.processes = &stacks->processes,
                                   .foreign_architecture = options->foreign_architecture};
  binaries_init(&stacks->binaries, options->worker, options->recorded,
                7 * eighth - stacks->waiting_max_bytes);
  if (processes_init(&stacks->processes, &stacks->binaries, options->own_processes, eighth) < 0 ||
      unwinder_create(&stacks->tracer.unwinder) < 0) {
    stacks_destroy(stacks);
    return -ENOMEM;
  }
  *ret = stacks;
  return 0;
}

static void release_waiting(struct stacks *stacks, struct waiting *waiting) {
  stacks->waiting_count--;
  stacks->waiting_bytes -= waiting->size;
  address_space_release(&stacks->processes.spaces, waiting->space);
  process_release(&stacks->processes, waiting->process);
  free(waiting);
}

void stacks_destroy(struct stacks *stacks) {
  if (!stacks)
    return;
  for (struct waiting *waiting = STAILQ_FIRST(&stacks->waiting), *next; waiting; waiting = next) {
    next = STAILQ_NEXT(waiting, next);
    release_waiting(stacks, waiting);
  }
  processes_deinit(&stacks->processes);
  binaries_deinit(&stacks->binaries);
  unwinder_destroy(stacks->tracer.unwinder);
  free(stacks);
}

uint64_t stacks_register_mask(void) {
  return architecture_register_mask();
}

void stacks_begin_batch(struct stacks *stacks) {
  stacks->binaries.batch++;
}

void stacks_note(struct stacks *stacks, const struct record *record) {
  processes_note(&stacks->processes, record);
}

void stacks_note_gap(struct stacks *stacks) {
  processes_note_gap(&stacks->processes);
}

size_t stacks_waiting(const struct stacks *stacks) {
  return stacks->waiting_count;
}

size_t stacks_bytes(const struct stacks *stacks) {
  return sizeof *stacks + stacks->binaries.loaded_bytes + processes_bytes(&stacks->processes) +
         stacks->waiting_bytes;
}

/* "kworker/3:1-events" is "kworker", and "kswapd0" is "kswapd". */
static void drop_numbers(char *name) {
  size_t length = strcspn(name, "/");
  while (length > 1 && strchr("0123456789-_:.", name[length - 1]))
    length--;
  name[length] = '\0';
}

static int add_process_name(const struct trace_request *request, const struct trace *trace,
                            uint32_t *ret) {
  const struct process *process = request->process;
  bool kernel_thread = !trace->has_user_frames && !request->space;
  if (kernel_thread && !request->sample->pid)
    return profile_add_text(request->profile, "swapper", ret);
  if (!process || !process->name[0])
    return profile_add_text(request->profile, UNKNOWN_NAME, ret);
  if (!kernel_thread)
    return profile_add_text(request->profile, process->name, ret);
  char name[PROCESS_NAME_SIZE];
  drop_numbers(memcpy(name, process->name, sizeof name));
  return profile_add_text(request->profile, name, ret);
}

/* Returns false, having counted nothing, if the sample is patient and must wait. */
static bool count_sample(struct stacks *stacks, const struct trace_request *request,
                         const struct sample_tally *tally, bool surveying) {
  if (surveying && request->patient)
    return false;
  struct trace trace;
  trace_sample(&stacks->tracer, request, &trace);
  if (trace.incomplete && request->patient)
    return false;
  if (trace.incomplete || surveying)
    drops_add(DROP_UNWAITED_SAMPLES, 1);
  if (trace.cut)
    drops_add(DROP_TRUNCATED_STACKS, 1);
  struct profile *profile = request->profile;
  struct profile_stack stack = {.labels = {.cut = trace.cut},
                                .frames = trace.frames,
                                .depth = trace.depth,
                                .samples = 1,
                                .weight = tally->weight};
  if (profile_add_event(profile, tally->event, tally->unit, &stack.labels.event) < 0) {
    drops_add(DROP_FOLDED_STACKS, 1);
    return true;
  }
  if (add_process_name(request, &trace, &stack.labels.process) < 0 ||
      (tally->cgroup && profile_add_text(profile, tally->cgroup, &stack.labels.cgroup) < 0) ||
      (tally->task && profile_add_text(profile, tally->task, &stack.labels.task) < 0))
    stack.depth = 0;
  profile_add_stack(profile, &stack);
  return true;
}

static size_t text_size(const char *text) {
  return text ? strlen(text) + 1 : 0;
}

static const void *copy_to(uint8_t **at, const void *bytes, size_t size) {
  if (!bytes)
    return NULL;
  *at = mempcpy(*at, bytes, size);
  return *at - size;
}

static bool enqueue(struct stacks *stacks, const struct trace_request *request,
                    const struct sample_tally *tally, bool surveying) {
  const struct sample *sample = request->sample;
  size_t chain_size = sample->chain_length * sizeof(uint64_t);
  size_t registers_size = (size_t)__builtin_popcountll(sample->registers_mask) * sizeof(uint64_t);
  size_t size = sizeof(struct waiting) + chain_size + registers_size + sample->stack_size +
                text_size(tally->event) + text_size(tally->cgroup) + text_size(tally->task);
  struct waiting *waiting =
      stacks->waiting_bytes + size <= stacks->waiting_max_bytes ? malloc(size) : NULL;
  if (!waiting)
    return false;
  struct process *process = request->process;
  *waiting = (struct waiting){.sample = *sample,
                              .tally = *tally,
                              .process = process ? process_hold(process) : NULL,
                              .space = process ? address_space_share(process->space) : NULL,
                              .needs_survey = surveying,
                              .since_ns = stacks->binaries.now_ns,
                              .size = size};
  uint8_t *at = (uint8_t *)waiting->copies;
  waiting->sample.chain = copy_to(&at, sample->chain, chain_size);
  waiting->sample.registers = copy_to(&at, sample->registers, registers_size);
  waiting->sample.stack = copy_to(&at, sample->stack, sample->stack_size);
  waiting->tally.event = copy_to(&at, tally->event, text_size(tally->event));
  waiting->tally.cgroup = copy_to(&at, tally->cgroup, text_size(tally->cgroup));
  waiting->tally.task = copy_to(&at, tally->task, text_size(tally->task));
  STAILQ_INSERT_TAIL(&stacks->waiting, waiting, next);
  stacks->waiting_count++;
  stacks->waiting_bytes += size;
  return true;
}

/* Returns whether the process's mappings are still being read. */
static bool refresh(struct stacks *stacks, struct process *process, const struct sample *sample) {
  uint64_t address = trace_user_address(sample);
  if (!process)
    return false;
  bool in_doubt = address && !address_space_find(process->space, address);
  return process_refresh(&stacks->processes, process, sample->tid, in_doubt) == -EAGAIN;
}

void stacks_add(struct stacks *stacks, const struct sample *sample,
                const struct sample_tally *tally, struct profile *profile) {
  stacks->binaries.now_ns = clock_monotonic_ns();
  binaries_trim(&stacks->binaries);
  struct process *process = processes_get(&stacks->processes, sample->pid);
  bool surveying = refresh(stacks, process, sample);
  struct trace_request request = {.sample = sample,
                                  .process = process,
                                  .space = process ? process->space : NULL,
                                  .profile = profile,
                                  .patient = true};
  if (count_sample(stacks, &request, tally, surveying) ||
      enqueue(stacks, &request, tally, surveying))
    return;
  request.patient = false;
  count_sample(stacks, &request, tally, surveying);
}

static bool retry(struct stacks *stacks, struct waiting *waiting, struct profile *profile,
                  bool finish) {
  struct process *process = waiting->process;
  if (waiting->needs_survey && !refresh(stacks, process, &waiting->sample)) {
    waiting->needs_survey = false;
    address_space_release(&stacks->processes.spaces, waiting->space);
    waiting->space = address_space_share(process->space);
  }
  struct trace_request request = {
      .sample = &waiting->sample,
      .process = process,
      .space = waiting->space,
      .profile = profile,
      .patient = !finish && stacks->binaries.now_ns - waiting->since_ns < WAIT_MAX_NS,
  };
  return count_sample(stacks, &request, &waiting->tally, waiting->needs_survey);
}

void stacks_service(struct stacks *stacks, struct profile *profile, bool finish) {
  struct worker *worker = stacks->binaries.worker;
  stacks->binaries.now_ns = clock_monotonic_ns();
  for (struct file_job *job; worker && (job = (struct file_job *)worker_collect(worker));)
    job->deliver(job);
  struct waiting *waiting = STAILQ_FIRST(&stacks->waiting);
  STAILQ_INIT(&stacks->waiting);
  for (struct waiting *next; waiting; waiting = next) {
    next = STAILQ_NEXT(waiting, next);
    if (retry(stacks, waiting, profile, finish))
      release_waiting(stacks, waiting);
    else
      STAILQ_INSERT_TAIL(&stacks->waiting, waiting, next);
  }
  binaries_trim(&stacks->binaries);
}
