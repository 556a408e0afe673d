#include "stacks/stacks.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/drops.h"
#include "stacks/mapped_code.h"
#include "stacks/naming.h"
#include "stacks/profile_fill.h"
#include "stacks/refresh.h"
#include "stacks/waiting.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>

#define JOBS_MAX 1024
#define WAIT_MAX_NS (5 * NS_PER_S)
#define SYMBOLIZER_TIMEOUT_NS (10 * NS_PER_S)
#define COMMAND_SYMBOLIZER_TIMEOUT_NS (60 * NS_PER_S)
/* The rings are not drained while this thread waits, for names or for room in the queue. */
#define PAUSE_MAX_NS (200 * NS_PER_MS)
#define LOCATIONS_MAX_AGE_NS (3600 * NS_PER_S)
#define KEPT_STACKS_MAX 1024
/* A recorded capture has no intervals, so its stacks are named only when their table fills. */
#define RECORDED_COUNTS_MAX_BYTES (4 * MIB)

/* Of max_bytes, in 64ths. The runtimes' share is split between their kinds. */
enum {
  SYMBOLIZER_SHARE = 24,
  LOCATIONS_SHARE = 12,
  WAITING_SHARE = 6,
  PROCESSES_SHARE = 6,
  ROWS_SHARE = 6,
  COUNTS_SHARE = 4,
  RUNTIMES_SHARE = 4,
  UNUSED_FILES_SHARE = 2,
};

struct kept_stack {
  uint64_t key, generation;
  struct stack stack;
  char process[PROCESS_NAME_SIZE];
};

struct stacks {
  struct symbolizer *symbolizer;
  struct jobs file_jobs, memory_jobs;
  int epoll_fd;
  struct dsos dsos;
  struct mapped_files files;
  struct processes processes;
  struct locations locations;
  struct unwinder unwinder;
  struct waiting_samples waiting;
  struct captured_stacks counts;
  struct naming naming;
  struct profile_filler filler;
  struct kept_stack *kept[KEPT_STACKS_MAX]; /* by key, each slot holding the latest */
  size_t kept_count;

  uint64_t batch_ns;      /* when the batch in hand began */
  uint64_t pause_left_ns; /* in this batch */
  uint64_t emptied_ns;    /* when the locations last were */
  uint64_t closed_ns;     /* when files that nobody maps were last looked for */
  uint64_t starting_job;
};

static uint64_t update_clock(struct stacks *stacks) {
  stacks->dsos.now_ns = clock_monotonic_ns();
  return stacks->dsos.now_ns;
}

/* Counting. */

static void count_folded(const struct sample_labels *labels, struct profile *profile) {
  struct profile_stack stack = {.samples = 1, .weight = labels->weight};
  if (profile_add_event(profile, labels->event, labels->unit, &stack.labels.event) == 0)
    profile_add_stack(profile, &stack);
  else
    drops_add(DROP_FOLDED_STACKS, 1);
}

static void count_stack(struct stacks *stacks, const struct stack *stack, const char *process,
                        const struct sample_labels *labels, struct profile *profile) {
  struct label_texts texts = {.unit = labels->unit,
                              .event = labels->event,
                              .process = process,
                              .cgroup = labels->cgroup,
                              .task = labels->task,
                              .thread = labels->thread};
  struct counted_stack counted = {.cut = stack->cut,
                                  .leaf_is_older = stack->leaf_is_older,
                                  .locations = stack->locations,
                                  .depth = stack->depth,
                                  .count = {.samples = 1, .weight = labels->weight}};
  if (stack->cut)
    drops_add(DROP_TRUNCATED_STACKS, 1);
  if (!stack->depth || captured_stacks_add_labels(&stacks->counts, &texts, &counted.labels) < 0 ||
      captured_stacks_add(&stacks->counts, &counted) < 0)
    count_folded(labels, profile);
}

static void keep_stack(struct stacks *stacks, uint64_t key, const struct stack *stack,
                       const char *process) {
  struct kept_stack **slot = &stacks->kept[key % KEPT_STACKS_MAX];
  if (!*slot) {
    *slot = malloc(sizeof **slot);
    if (!*slot)
      return;
    stacks->kept_count++;
  }
  **slot =
      (struct kept_stack){.key = key, .generation = stacks->locations.generation, .stack = *stack};
  snprintf((*slot)->process, sizeof(*slot)->process, "%s", process);
}

/* `room` is for a name that has to be shortened. */
static const char *process_name(const struct pending_sample *pending, const struct stack *stack,
                                char room[PROCESS_NAME_SIZE]) {
  const struct process *process = pending->process;
  bool kernel_thread = !stack->has_user_frames && !pending->space;
  if (kernel_thread && !pending->sample.pid)
    return "swapper";
  if (!process || !process->name[0])
    return UNKNOWN_NAME;
  if (!kernel_thread || process->named_at_exec)
    return process->name;
  memcpy(room, process->name, PROCESS_NAME_SIZE);
  kernel_thread_name_shorten(room);
  return room;
}

/* Capturing. */

static void refresh_mappings(struct stacks *stacks, struct pending_sample *pending) {
  const struct sample *sample = &pending->sample;
  struct process *process = pending->process;
  bool in_user_mode = (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
  bool in_doubt = in_user_mode && sample->ip && !address_space_find(process->space, sample->ip);
  pending->needs_refresh =
      process_refresh(&stacks->processes, process, sample->tid, in_doubt) == -EAGAIN;
  pending->awaited_job = process->read_job;
}

/* Returns false, having counted nothing, if the sample may wait and has to. */
static bool capture(struct stacks *stacks, struct pending_sample *pending, bool may_wait,
                    struct profile *profile) {
  if (may_wait && pending->needs_refresh)
    return false;
  if (may_wait && pending->process && process_awaits_name(pending->process))
    return false;
  struct unwind_request request = {.sample = &pending->sample,
                                   .time_ns = pending->labels.time_ns,
                                   .innermost = pending->labels.innermost,
                                   .outermost = pending->labels.outermost,
                                   .process = pending->process,
                                   .space = pending->space,
                                   .runtime_memos = pending->runtime_memos,
                                   .may_wait = may_wait};
  struct stack stack;
  unwind_sample(&stacks->unwinder, &request, &stack);
  if (stack.incomplete && may_wait) {
    pending->awaited_job = stack.awaited_job;
    return false;
  }
  if (stack.incomplete || pending->needs_refresh)
    drops_add(DROP_UNWAITED_SAMPLES, 1);
  char room[PROCESS_NAME_SIZE];
  const char *process = process_name(pending, &stack, room);
  count_stack(stacks, &stack, process, &pending->labels, profile);
  /* One that was cut may have lacked a file or a runtime that is known by the next time. */
  if (pending->labels.keep_as && !stack.cut && !stack.incomplete && !pending->needs_refresh)
    keep_stack(stacks, pending->labels.keep_as, &stack, process);
  return true;
}

struct retrying {
  struct stacks *stacks;
  struct profile *profile;
  uint64_t give_up_ns; /* on samples that began to wait at or before this time */
};

static bool retry_sample(struct waiting_sample *waiting, void *context) {
  const struct retrying *retrying = context;
  struct stacks *stacks = retrying->stacks;
  struct pending_sample *pending = &waiting->pending;
  bool may_wait = waiting->since_ns > retrying->give_up_ns;
  if (may_wait && jobs_is_running(&stacks->file_jobs, pending->awaited_job))
    return false;
  if (pending->needs_refresh) {
    refresh_mappings(stacks, pending);
    struct address_space *old = pending->space;
    pending->space = address_space_share(pending->process->space);
    address_space_release(&stacks->processes.spaces, old);
  }
  return capture(stacks, pending, may_wait, retrying->profile);
}

static void retry_samples(struct stacks *stacks, struct profile *profile, uint64_t give_up_ns) {
  struct retrying retrying = {.stacks = stacks, .profile = profile, .give_up_ns = give_up_ns};
  waiting_samples_retry(&stacks->waiting, retry_sample, &retrying);
}

/* Whatever began at or before this time has waited long enough. */
static uint64_t overdue_ns(const struct stacks *stacks) {
  return stacks->dsos.now_ns > WAIT_MAX_NS ? stacks->dsos.now_ns - WAIT_MAX_NS : 0;
}

static void deliver_jobs(struct stacks *stacks, struct profile *profile) {
  update_clock(stacks);
  jobs_deliver(&stacks->file_jobs);
  jobs_deliver(&stacks->memory_jobs);
  retry_samples(stacks, profile, overdue_ns(stacks));
}

/* Returns false, without waiting, once the deadline has passed or no job is running. */
static bool wait_for_a_job(struct stacks *stacks, struct profile *profile, uint64_t deadline_ns) {
  uint64_t left_ns = clock_ns_until(deadline_ns);
  if (!left_ns || (!stacks->file_jobs.running.count && !stacks->memory_jobs.running.count))
    return false;
  poll(&(struct pollfd){.fd = stacks->epoll_fd, .events = POLLIN}, 1,
       (int)SMALLER(left_ns / NS_PER_MS + 1, 1000));
  deliver_jobs(stacks, profile);
  return true;
}

/* A burst of samples from new code can fill the queue before any job has had the time to run. */
static int enqueue(struct stacks *stacks, struct pending_sample *pending, struct profile *profile) {
  int error = waiting_samples_add(&stacks->waiting, pending, stacks->dsos.now_ns);
  if (error != -ENOSPC || !stacks->pause_left_ns)
    return error;
  /* A delivery may replace the space. */
  address_space_share(pending->space);
  uint64_t deadline_ns = update_clock(stacks) + stacks->pause_left_ns;
  while (stacks->waiting.bytes > stacks->waiting.max_bytes / 2 &&
         wait_for_a_job(stacks, profile, deadline_ns))
    continue;
  stacks->pause_left_ns = clock_ns_until(deadline_ns);
  error = waiting_samples_add(&stacks->waiting, pending, stacks->dsos.now_ns);
  struct address_space *old = pending->space;
  pending->space = pending->process ? pending->process->space : NULL;
  address_space_release(&stacks->processes.spaces, old);
  return error;
}

/* Naming. */

static bool locations_are_filling(const struct stacks *stacks) {
  return locations_bytes(&stacks->locations) > stacks->locations.max_bytes / 4 * 3;
}

static void fill_profile(struct stacks *stacks, struct profile *profile, uint64_t give_up_ns) {
  profile_fill(&stacks->filler, &stacks->counts, give_up_ns, profile);
  bool old = stacks->dsos.now_ns - stacks->emptied_ns > LOCATIONS_MAX_AGE_NS;
  if ((old || locations_are_filling(stacks)) && !stacks->counts.stacks.count) {
    locations_deinit(&stacks->locations);
    stacks->emptied_ns = stacks->dsos.now_ns;
  }
}

/* Names stacks before the end of the interval, rather than have no room for more. */
static void flush_if_filling(struct stacks *stacks, struct profile *profile) {
  bool filling = captured_stacks_are_half_full(&stacks->counts) || locations_are_filling(stacks);
  if (filling && !stacks->file_jobs.worker) {
    stacks_flush(stacks, profile, PAUSE_MAX_NS);
  } else if (filling && stacks->pause_left_ns) {
    stacks->pause_left_ns = 0;
    stacks_flush(stacks, profile, PAUSE_MAX_NS);
  }
}

/* A job that is older than this may be stuck, and is not waited for again in every interval. */
static bool awaits_fresh_job(const struct stacks *stacks, uint64_t since_ns) {
  return jobs_are_running_since(&stacks->file_jobs, since_ns) ||
         jobs_are_running_since(&stacks->memory_jobs, since_ns);
}

void stacks_flush(struct stacks *stacks, struct profile *profile, uint64_t timeout_ns) {
  uint64_t started_ns = update_clock(stacks);
  uint64_t since_ns = started_ns > timeout_ns ? started_ns - timeout_ns : 0;
  /* Samples that are counted while we wait have locations of their own to be named. */
  size_t requested = SIZE_MAX;
  do {
    if (requested != stacks->counts.stacks.count)
      naming_request(&stacks->naming, &stacks->counts, false);
    requested = stacks->counts.stacks.count;
  } while (awaits_fresh_job(stacks, since_ns) &&
           wait_for_a_job(stacks, profile, started_ns + timeout_ns));
  fill_profile(stacks, profile, overdue_ns(stacks));
}

void stacks_finish(struct stacks *stacks, struct profile *profile, uint64_t timeout_ns) {
  uint64_t deadline_ns = update_clock(stacks) + timeout_ns;
  retry_samples(stacks, profile, overdue_ns(stacks));
  while (stacks->waiting.count && wait_for_a_job(stacks, profile, deadline_ns))
    continue;
  retry_samples(stacks, profile, UINT64_MAX);
  naming_request(&stacks->naming, &stacks->counts, false);
  /* Names get their time even if some sample has used up the first. */
  deadline_ns = update_clock(stacks) + timeout_ns;
  while (stacks->naming.running_jobs && wait_for_a_job(stacks, profile, deadline_ns))
    continue;
  fill_profile(stacks, profile, UINT64_MAX);
}

/* An open file keeps its mount busy. So once nobody maps one, its last locations are named at once,
 * and then it is closed. */
static void close_unmapped_files(struct stacks *stacks) {
  struct dsos *dsos = &stacks->dsos;
  if (!dsos->some_unmapped || dsos->now_ns - stacks->closed_ns < NS_PER_S)
    return;
  stacks->closed_ns = dsos->now_ns;
  dsos->some_unmapped = false;
  naming_request(&stacks->naming, &stacks->counts, true);
  size_t position = 0;
  struct dso *dso = table_next(&dsos->by_key, &position);
  for (; dso; dso = table_next(&dsos->by_key, &position))
    if (dso->must_be_closed && !dso->mappers && !dso->running_jobs)
      dso_close(dsos, dso);
}

/* The calls of a live thread. */

void stacks_begin_batch(struct stacks *stacks) {
  if (!stacks->processes.recorded)
    processes_note_time(&stacks->processes, stacks->batch_ns);
  stacks->batch_ns = update_clock(stacks);
  stacks->pause_left_ns = PAUSE_MAX_NS;
  stacks->files.batch++;
  for (size_t i = 0; runtime_kinds[i]; i++)
    if (stacks->processes.runtimes[i] && runtime_kinds[i]->begin_batch)
      runtime_kinds[i]->begin_batch(stacks->processes.runtimes[i]);
}

void stacks_note(struct stacks *stacks, const struct record *record) {
  processes_note(&stacks->processes, record);
}

void stacks_note_gap(struct stacks *stacks) {
  processes_note_gap(&stacks->processes);
}

void stacks_add(struct stacks *stacks, const struct sample *sample,
                const struct sample_labels *labels, struct profile *profile) {
  flush_if_filling(stacks, profile);
  if (labels->keep_as && stacks->kept[labels->keep_as % KEPT_STACKS_MAX])
    stacks->kept[labels->keep_as % KEPT_STACKS_MAX]->key = 0;
  struct pending_sample pending = {.sample = *sample,
                                   .labels = *labels,
                                   .process = processes_get(&stacks->processes, sample->pid)};
  if (pending.process) {
    refresh_mappings(stacks, &pending);
    pending.space = pending.process->space;
  }
  bool counted = capture(stacks, &pending, true, profile);
  if (!counted && enqueue(stacks, &pending, profile) == 0)
    return;
  if (!counted)
    capture(stacks, &pending, false, profile);
  pending_sample_forget_memos(&pending);
}

int stacks_add_weight(struct stacks *stacks, const struct sample_labels *labels,
                      struct profile *profile) {
  flush_if_filling(stacks, profile);
  const struct kept_stack *kept = stacks->kept[labels->keep_as % KEPT_STACKS_MAX];
  if (!kept || kept->key != labels->keep_as || kept->generation != stacks->locations.generation)
    return -ENOENT;
  count_stack(stacks, &kept->stack, kept->process, labels, profile);
  return 0;
}

void stacks_service(struct stacks *stacks, struct profile *profile) {
  deliver_jobs(stacks, profile);
  mapped_code_meet_newcomers(&stacks->processes);
  naming_open_lists(&stacks->naming);
  close_unmapped_files(stacks);
  mapped_files_trim(&stacks->files);
}

/* Health. */

static void run_ping(struct job *base) {
  symbolizer_start(((struct dso_job *)base)->symbolizer);
}

static void start_symbolizer(struct stacks *stacks) {
  if (jobs_is_running(&stacks->file_jobs, stacks->starting_job))
    return;
  struct dso_job *job = dso_job_create(&stacks->dsos, &(struct dso_file){.path = ""}, sizeof *job);
  if (!job)
    return;
  job->base.job.run = run_ping;
  jobs_start(&stacks->file_jobs, &job->base, &stacks->starting_job);
}

void stacks_check_health(struct stacks *stacks, struct stacks_health *ret) {
  struct profile_filler *filler = &stacks->filler;
  *ret = (struct stacks_health){.bytes = stacks_bytes(stacks), .named_frames_percent = NAN};
  if (!symbolizer_diagnose(stacks->symbolizer, &ret->symbolizer))
    start_symbolizer(stacks);
  if (stacks->file_jobs.worker)
    ret->longest_job_ns = worker_busy_ns(stacks->file_jobs.worker);
  if (filler->sampled_frames)
    ret->named_frames_percent = 100 * (double)filler->named_frames / (double)filler->sampled_frames;
  filler->sampled_frames = 0;
  filler->named_frames = 0;
}

size_t stacks_bytes(const struct stacks *stacks) {
  size_t bytes = sizeof *stacks + symbolizer_bytes(stacks->symbolizer) + stacks->dsos.bytes +
                 stacks->dsos.page_bytes + mapped_files_unused_bytes(&stacks->files) +
                 processes_bytes(&stacks->processes) + locations_bytes(&stacks->locations) +
                 stacks->waiting.bytes + captured_stacks_bytes(&stacks->counts) +
                 stacks->kept_count * sizeof(struct kept_stack);
  for (size_t i = 0; runtime_kinds[i]; i++)
    if (stacks->processes.runtimes[i])
      bytes += runtime_kinds[i]->bytes(stacks->processes.runtimes[i]);
  return bytes;
}

uint64_t stacks_cpu_ns(const struct stacks *stacks) {
  uint64_t cpu_ns = symbolizer_cpu_ns(stacks->symbolizer);
  if (stacks->file_jobs.worker)
    cpu_ns += worker_cpu_ns(stacks->file_jobs.worker);
  if (stacks->memory_jobs.worker)
    cpu_ns += worker_cpu_ns(stacks->memory_jobs.worker);
  return cpu_ns;
}

struct symbolizer *stacks_symbolizer(const struct stacks *stacks) {
  return stacks->symbolizer;
}

void *stacks_runtime(const struct stacks *stacks, const struct runtime_kind *kind) {
  for (size_t i = 0; runtime_kinds[i]; i++)
    if (runtime_kinds[i] == kind)
      return stacks->processes.runtimes[i];
  return NULL;
}

int stacks_fd(const struct stacks *stacks) {
  return stacks->epoll_fd;
}

uint64_t stacks_register_mask(void) {
  return architecture_register_mask();
}

/* Creating. */

static int add_workers(struct stacks *stacks, const char *thread_name, struct jobs *jobs) {
  int error = worker_create_pool(thread_name, JOBS_MAX, &jobs->worker);
  if (error < 0)
    return error;
  struct epoll_event interest = {.events = EPOLLIN};
  if (epoll_ctl(stacks->epoll_fd, EPOLL_CTL_ADD, worker_fd(jobs->worker), &interest) < 0)
    return negative_errno();
  return 0;
}

static int start_workers(struct stacks *stacks, bool read_runtimes) {
  stacks->epoll_fd = descriptor_move_high(epoll_create1(EPOLL_CLOEXEC));
  if (stacks->epoll_fd < 0)
    return stacks->epoll_fd;
  int error = add_workers(stacks, "cpustall-files", &stacks->file_jobs);
  if (error == 0 && read_runtimes && runtime_kinds[0])
    error = add_workers(stacks, "cpustall-memory", &stacks->memory_jobs);
  return error;
}

static int init(struct stacks *stacks, const struct stacks_options *options) {
  size_t share = options->max_bytes / 64;
  bool is_command = options->recorded || options->own_processes;
  int error = symbolizer_create(SYMBOLIZER_SHARE * share,
                                is_command ? COMMAND_SYMBOLIZER_TIMEOUT_NS : SYMBOLIZER_TIMEOUT_NS,
                                &stacks->symbolizer);
  dsos_init(&stacks->dsos, stacks->symbolizer, &stacks->file_jobs, ROWS_SHARE * share);
  mapped_files_init(&stacks->files, &stacks->dsos, options->recorded, UNUSED_FILES_SHARE * share);
  locations_init(&stacks->locations, &stacks->dsos, LOCATIONS_SHARE * share);
  waiting_samples_init(&stacks->waiting, &stacks->processes, WAITING_SHARE * share);
  size_t counts_bytes = COUNTS_SHARE * share;
  if (options->recorded)
    counts_bytes = SMALLER(counts_bytes, RECORDED_COUNTS_MAX_BYTES);
  captured_stacks_init(&stacks->counts, counts_bytes);
  naming_init(&stacks->naming, &stacks->locations);
  stacks->filler.locations = &stacks->locations;
  stacks->unwinder = (struct unwinder){.processes = &stacks->processes,
                                       .locations = &stacks->locations,
                                       .foreign_architecture = options->foreign_architecture};
  stacks->emptied_ns = update_clock(stacks);
  if (error == 0)
    error = processes_init(&stacks->processes, &stacks->files, options->own_processes,
                           PROCESSES_SHARE * share);
  stacks->processes.may_read_jit_listing = options->may_read_jit_listing;
  stacks->processes.context = options->context;
  if (error == 0 && options->use_workers)
    error = start_workers(stacks, options->read_runtimes);
  for (size_t i = 0; error == 0 && options->read_runtimes && runtime_kinds[i]; i++)
    error =
        runtime_kinds[i]->create(&stacks->memory_jobs, RUNTIMES_SHARE * share / RUNTIME_KINDS_MAX,
                                 &stacks->processes.runtimes[i]);
  return error;
}

int stacks_create(const struct stacks_options *options, struct stacks **ret) {
  struct stacks *stacks = calloc(1, sizeof *stacks);
  if (!stacks)
    return -ENOMEM;
  stacks->epoll_fd = -1;
  int error = init(stacks, options);
  if (error < 0)
    stacks_destroy(stacks, 0);
  else
    *ret = stacks;
  return error;
}

void stacks_destroy(struct stacks *stacks, uint64_t timeout_ns) {
  if (!stacks)
    return;
  uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
  if (stacks->symbolizer)
    symbolizer_stop(stacks->symbolizer);
  waiting_samples_deinit(&stacks->waiting);
  processes_deinit(&stacks->processes);
  for (size_t i = 0; runtime_kinds[i]; i++)
    if (stacks->processes.runtimes[i])
      runtime_kinds[i]->destroy(stacks->processes.runtimes[i]);
  jobs_deinit(&stacks->memory_jobs, clock_ns_until(deadline_ns));
  jobs_deinit(&stacks->file_jobs, clock_ns_until(deadline_ns));
  for (size_t i = 0; i < KEPT_STACKS_MAX; i++)
    free(stacks->kept[i]);
  profile_filler_deinit(&stacks->filler);
  captured_stacks_deinit(&stacks->counts);
  locations_deinit(&stacks->locations);
  mapped_files_deinit(&stacks->files);
  dsos_deinit(&stacks->dsos);
  symbolizer_release(stacks->symbolizer);
  cleanup_close(&stacks->epoll_fd);
  free(stacks);
}
