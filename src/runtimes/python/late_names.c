#include "runtimes/python/late_names.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"
#include "runtimes/python/reader.h"

#define ENTRIES_MAX 2048
#define LIFETIME_NS (10 * NS_PER_S)

struct entry {
  bool awaited;
  uint64_t asked_ns;
  char label[CHAIN_LABEL_BYTES]; /* empty when it could not be read */
};

struct naming_job {
  struct delivered_job job;
  struct late_names *names; /* for delivery alone */
  struct python_process process;
  size_t count;
  struct link links[CHAIN_LINKS_MAX];
  struct chain *found[CHAIN_LINKS_MAX];
};

static uint64_t key_of(const struct python_process *process, const struct link *link) {
  uint64_t fields[] = {process->serial, link->address, link->stamp};
  return hash_bytes(fields, sizeof fields);
}

static bool free_if_older(void *value, void *time_ns) {
  if (((struct entry *)value)->asked_ns > *(uint64_t *)time_ns)
    return false;
  free(value);
  return true;
}

void late_names_deinit(struct late_names *names) {
  table_remove_if(&names->entries, free_if_older, &(uint64_t){UINT64_MAX});
  table_deinit(&names->entries);
}

void late_names_expire(struct late_names *names) {
  if (!names->entries.count)
    return;
  uint64_t now_ns = clock_monotonic_ns();
  if (now_ns < names->expiry_ns || now_ns < LIFETIME_NS)
    return;
  table_remove_if(&names->entries, free_if_older, &(uint64_t){now_ns - LIFETIME_NS});
  names->expiry_ns = now_ns + NS_PER_S;
}

size_t late_names_bytes(const struct late_names *names) {
  return names->entries.count * sizeof(struct entry);
}

static void run(struct job *base) {
  struct naming_job *job = (struct naming_job *)base;
  const struct python_process *process = &job->process;
  struct process_memory memory;
  if (process_memory_open_mapping(process->pid, process->mapping_start, process->inode, &memory) <
      0)
    return;
  memory.budget = READER_BUDGET;
  for (size_t i = 0; i < job->count; i++)
    reader_name_code(&memory, &process->layout, job->links[i].address, &job->found[i]);
  process_memory_close(&memory);
}

static void deliver(struct delivered_job *base) {
  struct naming_job *job = (struct naming_job *)base;
  for (size_t i = 0; i < job->count; i++) {
    const struct link *asked = &job->links[i];
    struct entry *entry = table_get(&job->names->entries, key_of(&job->process, asked));
    if (!entry)
      continue;
    entry->awaited = false;
    struct chain_cursor found = chain_begin(job->found[i]);
    if (job->found[i] && chain_next(&found) && found.link.kind == LINK_FUNCTION &&
        (!asked->stamp || asked->stamp == found.link.stamp))
      chain_label(&found, entry->label);
  }
}

static void destroy(struct job *base) {
  struct naming_job *job = (struct naming_job *)base;
  for (size_t i = 0; i < job->count; i++)
    free(job->found[i]);
  free(job);
}

static struct naming_job *create_job(struct late_names *names,
                                     const struct python_process *process) {
  struct naming_job *job = calloc(1, sizeof *job);
  if (!job)
    return NULL;
  job->job = (struct delivered_job){.job = {.run = run, .destroy = destroy, .group = process->pid},
                                    .deliver = deliver};
  job->names = names;
  job->process = *process;
  return job;
}

static void add_to_job(struct naming_job *job, const struct link *link) {
  struct table *entries = &job->names->entries;
  if (job->count == ARRAY_LENGTH(job->links) || entries->count >= ENTRIES_MAX)
    return;
  struct entry *entry = calloc(1, sizeof *entry);
  if (!entry || table_put(entries, key_of(&job->process, link), entry) < 0) {
    free(entry);
    return;
  }
  entry->asked_ns = clock_monotonic_ns();
  job->links[job->count++] = *link;
}

/* Returns whether a job is under way. If none can be, the names stay unknown until they expire. */
static bool ask_for_new(struct late_names *names, const struct python_process *process,
                        struct chain_cursor cursor) {
  struct naming_job *job = create_job(names, process);
  if (!job)
    return false;
  do {
    if (cursor.link.kind == LINK_UNREAD &&
        !table_get(&names->entries, key_of(process, &cursor.link)))
      add_to_job(job, &cursor.link);
  } while (chain_next(&cursor));
  size_t count = job->count;
  if (!count) {
    destroy(&job->job.job);
    return false;
  }
  uint64_t number;
  if (jobs_start(names->jobs, &job->job, &number) != -EINPROGRESS)
    return false;
  /* The job is running, but changes nothing except `found`. */
  for (size_t i = 0; i < count; i++) {
    struct entry *entry = table_get(&names->entries, key_of(process, &job->links[i]));
    entry->awaited = true;
  }
  return true;
}

bool late_names_fetch(struct late_names *names, const struct python_process *process,
                      const struct chain *chain) {
  bool awaited = false;
  for (struct chain_cursor cursor = chain_begin(chain); chain_next(&cursor);) {
    if (cursor.link.kind != LINK_UNREAD)
      continue;
    const struct entry *entry = table_get(&names->entries, key_of(process, &cursor.link));
    if (!entry)
      return ask_for_new(names, process, cursor) || awaited;
    awaited |= entry->awaited;
  }
  return awaited;
}

const char *late_names_find(const struct late_names *names, const struct python_process *process,
                            const struct link *link) {
  const struct entry *entry = table_get(&names->entries, key_of(process, link));
  return entry && entry->label[0] ? entry->label : NULL;
}
