#include "stacks/binaries.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "base/log.h"
#include "stacks/file_job.h"

#include <errno.h>
#include <string.h>

#define USE_RESOLUTION_NS (100 * NS_PER_MS)
#define IDLE_MAX_NS (3600 * NS_PER_S)
/* An object that is evicted while in use stays out this long, or it would be read over and over. */
#define EVICTION_REST_NS (30 * NS_PER_S)
#define PACKAGED_CHECK_NS (10 * NS_PER_S)
#define JIT_RELOAD_NS (500 * NS_PER_MS)
#define KERNEL_RELOAD_NS (300 * NS_PER_S)
/* Reading a JIT's list again takes at most this fraction of a CPU. */
#define RELOAD_COST_FACTOR 1000
#define RETRY_DOUBLINGS_MAX 8

struct loaded {
  struct object object;
  struct binary *binary;
  uint64_t owner_key;
  bool loading;
  unsigned failures;
  struct file_stamp stamp;
  uint64_t checked_batch; /* mappings up to this batch are of the file that was loaded */
  uint64_t next_load_ns, resting_until_ns, used_ns;
  LIST_ENTRY(loaded) sibling;
  TAILQ_ENTRY(loaded) use;
};

struct load_job {
  struct file_job job;
  struct image_request request;
  struct file_stamp stamp;
  struct image *image;
  int error;
  uint64_t cpu_ns, batch;
  struct binaries *binaries; /* these two are not for the worker */
  struct loaded *loaded;
  char path[];
};

void binaries_init(struct binaries *binaries, struct worker *worker, bool recorded,
                   size_t max_bytes) {
  *binaries = (struct binaries){.worker = worker, .recorded = recorded, .max_bytes = max_bytes};
  TAILQ_INIT(&binaries->by_use);
}

static size_t binary_size(const char *path) {
  return sizeof(struct binary) + strlen(path) + 1;
}

static bool is_packaged(const char *path) {
  return starts_with(path, "/lib/") || starts_with(path, "/lib64/") ||
         (starts_with(path, "/usr/") && !starts_with(path, "/usr/local/"));
}

struct binary *binaries_get(struct binaries *binaries, enum image_kind kind, const char *path,
                            const struct file_identity *identity) {
  /* The hash is seeded and 64 bits wide, so it stands for the whole. */
  uint64_t parts[] = {kind,
                      hash_bytes(path, strlen(path)),
                      hash_bytes(identity->build_id, identity->build_id_size),
                      (uint64_t)identity->major << 32 | identity->minor,
                      identity->inode,
                      identity->generation};
  uint64_t key = hash_bytes(parts, sizeof parts);
  struct binary *binary = table_get(&binaries->by_key, key);
  if (!binary) {
    binary = malloc(binary_size(path));
    if (!binary || table_put(&binaries->by_key, key, binary) < 0) {
      free(binary);
      return NULL;
    }
    *binary = (struct binary){
        .key = key, .kind = kind, .packaged = is_packaged(path), .identity = *identity};
    memcpy(binary->path, path, strlen(path) + 1);
    binaries->loaded_bytes += binary_size(path);
  }
  if (!binary->references++) {
    binaries->loaded_bytes -= binary_size(path);
    binaries->mapped_bytes += binary_size(path);
  }
  return binary;
}

static void free_if_unused(struct binaries *binaries, struct binary *binary) {
  if (binary->references || !LIST_EMPTY(&binary->loaded))
    return;
  table_remove(&binaries->by_key, binary->key);
  binaries->loaded_bytes -= binary_size(binary->path);
  free(binary);
}

static void discard(struct binaries *binaries, struct loaded *loaded) {
  LIST_REMOVE(loaded, sibling);
  TAILQ_REMOVE(&binaries->by_use, loaded, use);
  object_deinit(&loaded->object);
  binaries->loaded_bytes -= sizeof *loaded;
  free_if_unused(binaries, loaded->binary);
  free(loaded);
}

void binaries_release(struct binaries *binaries, struct binary *binary) {
  if (!binary || --binary->references)
    return;
  binaries->mapped_bytes -= binary_size(binary->path);
  binaries->loaded_bytes += binary_size(binary->path);
  /* A file may run again, but a JIT's code ends with its process. */
  struct loaded *loaded = binary->kind == IMAGE_JIT ? LIST_FIRST(&binary->loaded) : NULL;
  free_if_unused(binaries, binary);
  for (struct loaded *next; loaded; loaded = next) {
    next = LIST_NEXT(loaded, sibling);
    if (!loaded->loading)
      discard(binaries, loaded);
  }
}

void binaries_deinit(struct binaries *binaries) {
  for (struct loaded *loaded = TAILQ_FIRST(&binaries->by_use), *next; loaded; loaded = next) {
    next = TAILQ_NEXT(loaded, use);
    discard(binaries, loaded);
  }
  table_deinit(&binaries->by_key);
}

static void run_load(struct job *base) {
  struct load_job *job = (struct load_job *)base;
  uint64_t started_ns = clock_thread_cpu_ns();
  job->error = image_load(&job->request, &job->stamp, &job->image);
  job->cpu_ns = clock_thread_cpu_ns() - started_ns;
}

static void destroy_load(struct job *base) {
  struct load_job *job = (struct load_job *)base;
  image_destroy(job->image);
  free(job);
}

static uint64_t pause_after(const struct load_job *job) {
  if (job->request.kind == IMAGE_KERNEL)
    return KERNEL_RELOAD_NS;
  unsigned doublings_max = job->request.kind == IMAGE_JIT ? 2 : RETRY_DOUBLINGS_MAX;
  if (job->loaded->failures)
    return NS_PER_S << SMALLER(job->loaded->failures - 1, doublings_max);
  return job->request.kind == IMAGE_JIT ? LARGER(JIT_RELOAD_NS, job->cpu_ns * RELOAD_COST_FACTOR)
                                        : PACKAGED_CHECK_NS;
}

static void report_failure(const struct load_job *job) {
  enum image_kind kind = job->request.kind;
  if (kind == IMAGE_MODULE || (kind == IMAGE_JIT && job->error == -ENOENT))
    return;
  drops_add(DROP_UNREADABLE_FILES, 1);
  if (kind == IMAGE_KERNEL && job->error == -EPERM)
    log_message(LOG_LEVEL_WARNING, "stacks: /proc/kallsyms hides its addresses, so kernel frames "
                                   "get no names; grant CAP_SYSLOG, with kernel.kptr_restrict "
                                   "below 2");
}

/* A file that can no longer be found keeps its old image: nothing says that it has changed. */
static void deliver_load(struct file_job *base) {
  struct load_job *job = (struct load_job *)base;
  struct loaded *loaded = job->loaded;
  if (!job->image && !loaded->object.image && !loaded->failures)
    report_failure(job);
  if (job->image) {
    drops_add(DROP_UNREADABLE_FILES, job->image->damaged);
    object_set_image(&loaded->object, job->image);
    loaded->stamp = job->stamp;
  }
  loaded->loading = false;
  loaded->failures = loaded->object.image ? 0 : loaded->failures + 1;
  loaded->checked_batch = job->batch;
  loaded->next_load_ns = job->binaries->now_ns + pause_after(job);
  free(job);
}

static int start_load(struct binaries *binaries, const struct binary_use *use,
                      struct loaded *loaded) {
  const struct binary *binary = use->binary;
  size_t path_size = strlen(binary->path) + 1;
  struct load_job *job = malloc(sizeof *job + path_size);
  if (!job)
    return -ENOMEM;
  *job = (struct load_job){
      .job = {.job = {.run = run_load, .destroy = destroy_load}, .deliver = deliver_load},
      .request = {.kind = binary->kind,
                  .path = job->path,
                  .identity = binary->identity,
                  .recorded = binaries->recorded,
                  .owner = *use->owner,
                  .pid = use->pid,
                  .roots = {use->pid, use->ancestor_pid == use->pid ? 0 : use->ancestor_pid},
                  .start = use->start,
                  .end = use->end,
                  .kernel_anchor = use->kernel_anchor,
                  .max_bytes = binaries->max_bytes / 4 * 3},
      .stamp = loaded->stamp,
      .batch = binaries->batch,
      .binaries = binaries,
      .loaded = loaded,
  };
  memcpy(job->path, binary->path, path_size);
  loaded->loading = true;
  int error = file_job_start(&job->job, binaries->worker);
  if (error < 0)
    loaded->loading = false;
  return error;
}

static struct loaded *find_or_add(struct binaries *binaries, struct binary *binary,
                                  uint64_t owner_key) {
  struct loaded *loaded;
  LIST_FOREACH(loaded, &binary->loaded, sibling) {
    if (loaded->owner_key == owner_key)
      return loaded;
  }
  loaded = malloc(sizeof *loaded);
  if (!loaded)
    return NULL;
  *loaded = (struct loaded){.binary = binary, .owner_key = owner_key};
  object_init(&loaded->object, binary->kind, binary->path, binaries->recorded,
              binaries->max_bytes / 4, &binaries->loaded_bytes);
  binaries->loaded_bytes += sizeof *loaded;
  LIST_INSERT_HEAD(&binary->loaded, loaded, sibling);
  TAILQ_INSERT_TAIL(&binaries->by_use, loaded, use);
  return loaded;
}

/* Every short-lived process maps the C library. Its samples do not wait to hear that it is still
 * the same, and we seldom ask. */
static bool is_trusted(const struct loaded *loaded) {
  return loaded->binary->packaged && loaded->object.image;
}

static bool is_due(const struct binaries *binaries, const struct binary_use *use,
                   const struct loaded *loaded) {
  if (!loaded->next_load_ns)
    return true;
  if (binaries->recorded || binaries->now_ns < loaded->resting_until_ns)
    return false;
  /* A file can be rewritten under the same inode between one run and the next. */
  if (use->binary->kind == IMAGE_FILE && use->batch > loaded->checked_batch)
    return !is_trusted(loaded) || binaries->now_ns >= loaded->next_load_ns;
  return (!loaded->object.image || use->may_have_changed) &&
         binaries->now_ns >= loaded->next_load_ns;
}

int binaries_open(struct binaries *binaries, const struct binary_use *use, struct object **ret) {
  bool shared = use->binary->kind == IMAGE_VDSO || use->binary->kind == IMAGE_KERNEL;
  struct loaded *loaded = find_or_add(binaries, use->binary, shared ? 0 : use->owner->key);
  *ret = loaded ? &loaded->object : NULL;
  if (!loaded)
    return -ENOMEM;
  if (binaries->now_ns - loaded->used_ns > USE_RESOLUTION_NS) {
    loaded->used_ns = binaries->now_ns;
    TAILQ_REMOVE(&binaries->by_use, loaded, use);
    TAILQ_INSERT_TAIL(&binaries->by_use, loaded, use);
  }
  if (!is_due(binaries, use, loaded))
    return 0;
  int error = loaded->loading ? 0 : start_load(binaries, use, loaded);
  return loaded->loading && !is_trusted(loaded) ? -EAGAIN : error;
}

static void rest(struct binaries *binaries, struct loaded *loaded) {
  object_set_image(&loaded->object, NULL);
  loaded->stamp = (struct file_stamp){0};
  loaded->next_load_ns = loaded->resting_until_ns = binaries->now_ns + EVICTION_REST_NS;
}

void binaries_trim(struct binaries *binaries) {
  for (struct loaded *loaded = TAILQ_FIRST(&binaries->by_use), *next; loaded; loaded = next) {
    next = TAILQ_NEXT(loaded, use);
    uint64_t idle_ns = binaries->now_ns - loaded->used_ns;
    bool over = binaries->loaded_bytes > binaries->max_bytes;
    if (!over && idle_ns < IDLE_MAX_NS)
      return;
    if (loaded->loading)
      continue;
    bool has_image = loaded->object.image;
    drops_add(DROP_EVICTED_FILES, over && has_image);
    if (!binaries->recorded && idle_ns < NS_PER_S && loaded->binary->references && has_image)
      rest(binaries, loaded);
    else if (!loaded->binary->references || binaries->now_ns >= loaded->resting_until_ns)
      discard(binaries, loaded);
  }
}
