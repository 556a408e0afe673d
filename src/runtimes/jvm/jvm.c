#include "runtimes/jvm/jvm.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/log.h"
#include "base/util.h"
#include "runtimes/jvm/query.h"

/* Each holds a descriptor. */
#define JVMS_MAX 256
/* Once a job has taken this long, its JVM's samples stop filling the queue that all others need. */
#define STUCK_NS (5 * NS_PER_S)

/* Each is logged for the first JVM that has it, since a host may start thousands. */
enum complaint { COMPLAINT_ARCHITECTURE, COMPLAINT_VERSION, COMPLAINT_RIGHTS, COMPLAINT_COUNT };

struct jvms {
  struct jobs *jobs;
  LIST_HEAD(, jvm) all;
  size_t count, bytes, max_bytes;
  bool logged[COMPLAINT_COUNT];
};

/* What a job takes with it. */
struct source {
  uint32_t pid;
  uint64_t mapping_start, inode;
  uint64_t symbols[JVM_SYMBOL_COUNT];
  struct jvm_reader reader;
  int error; /* that will not pass */
};

struct jvm {
  struct jvms *jvms;
  LIST_ENTRY(jvm) link;
  struct source *source; /* NULL while the job has it */
  struct walk_job *job;
  uint64_t job_started_ns;
  struct jvm_queries queue;
  size_t bytes; /* of its cache, when it was last here */
};

struct walk_job {
  struct delivered_job base;
  struct jvm *jvm; /* NULL once the process is forgotten */
  struct source *source;
  struct jvm_queries queries;
};

static void source_destroy(struct source *source) {
  if (source)
    jvm_reader_deinit(&source->reader);
  free(source);
}

static int prepare(struct source *source) {
  struct jvm_reader *reader = &source->reader;
  int error = 0;
  if (reader->memory.fd < 0)
    error = process_memory_open_mapping(source->pid, source->mapping_start, source->inode,
                                        &reader->memory);
  if (error == 0)
    error = jvm_reader_prepare(reader, source->symbols, clock_monotonic_ns());
  if (error == -ENOTSUP || error == -EACCES || error == -EPERM || error == -ESRCH) {
    source->error = error;
    process_memory_close(&reader->memory);
  }
  return error;
}

static void run_job(struct job *base) {
  struct walk_job *job = (struct walk_job *)base;
  struct jvm_query *query = TAILQ_FIRST(&job->queries);
  for (; query && prepare(job->source) == 0; query = TAILQ_NEXT(query, link))
    jvm_query_walk(query, &job->source->reader);
}

static void release_queries(struct jvm_queries *queries) {
  struct jvm_query *query = TAILQ_FIRST(queries);
  TAILQ_INIT(queries);
  while (query) {
    struct jvm_query *next = TAILQ_NEXT(query, link);
    query->state = JVM_QUERY_ANSWERED;
    if (query->abandoned)
      jvm_query_destroy(query);
    query = next;
  }
}

/* A job that still has its JVM was either delivered or refused, both on the sampler thread. */
static void destroy_job(struct job *base) {
  struct walk_job *job = (struct walk_job *)base;
  release_queries(&job->queries);
  if (job->jvm) {
    job->jvm->source = job->source;
    job->jvm->job = NULL;
  } else {
    source_destroy(job->source);
  }
  free(job);
}

static bool is_first(struct jvms *jvms, enum complaint complaint) {
  bool first = !jvms->logged[complaint];
  jvms->logged[complaint] = true;
  return first;
}

static void complain(struct jvms *jvms, const struct source *source) {
  if (source->error == -ENOTSUP && is_first(jvms, COMPLAINT_VERSION))
    log_message(LOG_LEVEL_NOTICE,
                "pid %u and others like it get no Java frames: it runs Java %u, and only the "
                "stock HotSpot of 17, 21 and 25 can be read",
                source->pid, source->reader.layout.version);
  if ((source->error == -EACCES || source->error == -EPERM) && is_first(jvms, COMPLAINT_RIGHTS))
    log_message(LOG_LEVEL_NOTICE, "pid %u and others like it get no Java frames: %s", source->pid,
                source->error == -EACCES ? "reading its memory needs CAP_SYS_PTRACE, and "
                                           "CAP_DAC_READ_SEARCH if it is another user's"
                                         : "it gained privileges when it started");
}

static void account(struct jvm *jvm, const struct source *source) {
  jvm->jvms->bytes -= jvm->bytes;
  jvm->bytes = sizeof *source + jvm_reader_bytes(&source->reader);
  jvm->jvms->bytes += jvm->bytes;
}

/* The largest cache gives way, so one JVM cannot keep the others' from filling. */
static void make_room(struct jvms *jvms) {
  struct jvm *largest = NULL;
  for (struct jvm *jvm = LIST_FIRST(&jvms->all); jvm; jvm = LIST_NEXT(jvm, link))
    if (jvm->source && (!largest || jvm->bytes > largest->bytes))
      largest = jvm;
  if (!largest)
    return;
  size_t excess = jvms->bytes - jvms->max_bytes;
  struct jvm_reader *reader = &largest->source->reader;
  jvm_reader_shrink(reader, jvm_reader_bytes(reader) - SMALLER(excess, jvm_reader_bytes(reader)));
  account(largest, largest->source);
}

static void start_job(struct jvm *jvm);

static void deliver_job(struct delivered_job *base) {
  struct walk_job *job = (struct walk_job *)base;
  struct jvm *jvm = job->jvm;
  if (!jvm)
    return;
  jvm->source = job->source;
  jvm->job = NULL;
  job->source = NULL;
  job->jvm = NULL;
  complain(jvm->jvms, jvm->source);
  account(jvm, jvm->source);
  if (jvm->jvms->bytes > jvm->jvms->max_bytes)
    make_room(jvm->jvms);
  if (!TAILQ_EMPTY(&jvm->queue))
    start_job(jvm);
}

/* Queries that get no job are answered with nothing. */
static void start_job(struct jvm *jvm) {
  struct walk_job *job = jvm->source->error ? NULL : malloc(sizeof *job);
  if (!job) {
    release_queries(&jvm->queue);
    return;
  }
  *job = (struct walk_job){
      .base = {.job = {.run = run_job, .destroy = destroy_job}, .deliver = deliver_job},
      .jvm = jvm,
      .source = jvm->source};
  TAILQ_INIT(&job->queries);
  TAILQ_CONCAT(&job->queries, &jvm->queue, link);
  struct jvm_query *query = TAILQ_FIRST(&job->queries);
  for (; query; query = TAILQ_NEXT(query, link))
    query->state = JVM_QUERY_RUNNING;
  job->base.job.group = jvm->source->pid;
  jvm->source = NULL;
  jvm->job = job;
  jvm->job_started_ns = clock_monotonic_ns();
  uint64_t number;
  jobs_start(jvm->jvms->jobs, &job->base, &number);
}

static struct jvm_query *find_query(const struct runtime_frame *frame) {
  const uint64_t *values = frame->walk->registers.values;
  for (struct jvm_query *query = *frame->memo; query; query = query->earlier)
    if (query->sample.registers.pc == values[REGISTER_PC] &&
        query->sample.registers.sp == values[REGISTER_SP])
      return query;
  return NULL;
}

static struct jvm_query *ask(struct jvm *jvm, struct runtime_frame *frame) {
  struct jvm_query *query = jvm_query_create(frame->walk, frame->time_ns);
  if (!query)
    return NULL;
  query->earlier = *frame->memo;
  *frame->memo = query;
  query->queue = &jvm->queue;
  TAILQ_INSERT_TAIL(&jvm->queue, query, link);
  if (jvm->source)
    start_job(jvm);
  return query;
}

static enum runtime_step apply_answer(const struct jvm_query *query, struct runtime_frame *frame) {
  struct stack_walk *walk = frame->walk;
  if (!query->walked)
    return RUNTIME_DECLINED;
  const char *name = query->names;
  for (size_t i = 0; i < query->depth; i++) {
    frame->push(frame, name);
    name += strlen(name) + 1;
  }
  /* Compiled code keeps no frame pointer, and following the register would skip callers. */
  walk->registers.known &= REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP);
  if (query->end == JVM_WALK_LOST && !query->depth)
    return RUNTIME_DECLINED;
  if (query->end != JVM_WALK_NATIVE)
    return RUNTIME_LOST;
  if (stack_walk_return(walk, query->caller.pc, query->caller.sp) != STEP_CALLER)
    return RUNTIME_LOST;
  if (query->caller.fp) {
    walk->registers.values[REGISTER_FP] = query->caller.fp;
    walk->registers.known |= REGISTER_BIT(REGISTER_FP);
  }
  return RUNTIME_STEPPED;
}

static enum runtime_step step(void *attached, struct runtime_frame *frame) {
  struct jvm *jvm = attached;
  if (frame->rule || (jvm->source && jvm->source->error))
    return RUNTIME_DECLINED;
  struct jvm_query *query = find_query(frame);
  if (!query && jvm->job && frame->time_ns > jvm->job_started_ns + STUCK_NS)
    return RUNTIME_DECLINED;
  if (!query && frame->may_wait)
    query = ask(jvm, frame);
  if (query && query->state == JVM_QUERY_ANSWERED)
    return apply_answer(query, frame);
  return query || !frame->may_wait ? RUNTIME_WAIT : RUNTIME_DECLINED;
}

static void forget(void *memo) {
  struct jvm_query *query = memo;
  while (query) {
    struct jvm_query *earlier = query->earlier;
    if (query->state == JVM_QUERY_QUEUED)
      TAILQ_REMOVE(query->queue, query, link);
    if (query->state == JVM_QUERY_RUNNING)
      query->abandoned = true;
    else
      jvm_query_destroy(query);
    query = earlier;
  }
}

static int attach(void *shared, const struct runtime_process *process, void **ret_attached) {
  struct jvms *jvms = shared;
  if (NATIVE_MACHINE != EM_X86_64) {
    if (is_first(jvms, COMPLAINT_ARCHITECTURE))
      log_message(LOG_LEVEL_NOTICE, "Java frames are read on x86-64 only");
    return -ENOTSUP;
  }
  if (jvms->count == JVMS_MAX) {
    drops_add(DROP_PROCESSES, 1);
    return -ENOSPC;
  }
  struct jvm *jvm = malloc(sizeof *jvm);
  struct source *source = malloc(sizeof *source);
  if (!jvm || !source) {
    free(jvm);
    free(source);
    return -ENOMEM;
  }
  *source = (struct source){
      .pid = process->pid, .mapping_start = process->mapping_start, .inode = process->inode};
  for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++)
    source->symbols[i] = process->symbols[i].address;
  jvm_reader_init(&source->reader, PROCESS_MEMORY_CLOSED, jvms->max_bytes);
  *jvm = (struct jvm){.jvms = jvms, .source = source};
  TAILQ_INIT(&jvm->queue);
  LIST_INSERT_HEAD(&jvms->all, jvm, link);
  jvms->count++;
  *ret_attached = jvm;
  return 0;
}

static void detach(void *shared, void *attached) {
  struct jvms *jvms = shared;
  struct jvm *jvm = attached;
  release_queries(&jvm->queue);
  if (jvm->job)
    jvm->job->jvm = NULL;
  source_destroy(jvm->source);
  LIST_REMOVE(jvm, link);
  jvms->count--;
  jvms->bytes -= jvm->bytes;
  free(jvm);
}

static int create(struct jobs *jobs, size_t max_bytes, void **ret_shared) {
  struct jvms *jvms = malloc(sizeof *jvms);
  if (!jvms)
    return -ENOMEM;
  *jvms = (struct jvms){.jobs = jobs, .max_bytes = max_bytes};
  *ret_shared = jvms;
  return 0;
}

static size_t bytes(const void *shared) {
  const struct jvms *jvms = shared;
  return jvms->bytes;
}

const struct runtime_kind jvm_runtime = {
    .file_glob = "libjvm.so*",
    .symbols = jvm_symbol_names,
    .create = create,
    .destroy = free,
    .bytes = bytes,
    .attach = attach,
    .detach = detach,
    .step = step,
    .forget = forget,
};
