#include "dso/dso.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "base/log.h"
#include "dso/replies.h"

#define ROWS_RETRY_NS (2 * NS_PER_S)

struct rows_page {
  struct dso *dso;
  uint64_t address;
  bool compiling;
  uint64_t job, next_try_ns;
  void *reply; /* NULL until it is in */
  size_t size;
  struct rows rows;
  TAILQ_ENTRY(rows_page) use;
};

void dsos_init(struct dsos *dsos, struct symbolizer *symbolizer, struct jobs *jobs,
               size_t max_page_bytes) {
  *dsos = (struct dsos){.symbolizer = symbolizer, .jobs = jobs, .max_page_bytes = max_page_bytes};
  TAILQ_INIT(&dsos->pages_by_use);
}

static size_t dso_size(const char *path) {
  return sizeof(struct dso) + strlen(path) + 1;
}

static void free_page(struct dsos *dsos, struct rows_page *page) {
  TAILQ_REMOVE(&dsos->pages_by_use, page, use);
  dsos->page_bytes -= sizeof *page + page->size;
  free(page->reply);
  free(page);
}

static bool drop_page(void *page, void *dsos) {
  free_page(dsos, page);
  return true;
}

static bool drop_dso(void *value, void *context) {
  struct dso *dso = value;
  struct dsos *dsos = context;
  table_remove_if(&dso->pages, drop_page, dsos);
  table_deinit(&dso->pages);
  dsos->bytes -= dso_size(dso->path);
  free(dso->file.jitdump);
  free(dso->unnamed);
  free(dso);
  return true;
}

void dsos_deinit(struct dsos *dsos) {
  table_remove_if(&dsos->by_key, drop_dso, dsos);
  table_deinit(&dsos->by_key);
}

struct dso *dsos_get(struct dsos *dsos, const struct dso_file *file, uint64_t serial) {
  size_t path_size = strlen(file->path) + 1;
  /* The hash is seeded and 64 bits wide, so it stands for the whole. */
  uint64_t parts[] = {file->kind, hash_bytes(file->path, path_size), file->key, file->debug_key,
                      serial};
  uint64_t key = hash_bytes(parts, sizeof parts);
  struct dso *dso = table_get(&dsos->by_key, key);
  if (dso)
    return dso_hold(dso);
  dso = malloc(dso_size(file->path));
  if (!dso || table_put(&dsos->by_key, key, dso) < 0) {
    free(dso);
    return NULL;
  }
  *dso = (struct dso){.key = key, .references = 1, .file = *file};
  dso->file.path = memcpy(dso->path, file->path, path_size);
  dsos->bytes += dso_size(dso->path);
  return dso;
}

struct dso *dso_hold(struct dso *dso) {
  dso->references++;
  return dso;
}

void dso_release(struct dsos *dsos, struct dso *dso) {
  if (!dso || --dso->references)
    return;
  table_remove(&dsos->by_key, dso->key);
  drop_dso(dso, dsos);
}

void dso_report_unreadable(struct dso *dso, int error) {
  if (dso->reported)
    return;
  dso->reported = true;
  drops_add(DROP_UNREADABLE_FILES, 1);
  if (dso->file.kind == DSO_JIT)
    log_message(LOG_LEVEL_DEBUG, "stacks: cannot read the perf map of process %u: %s",
                dso->file.place.pid, dso_file_explain(error));
  else
    log_message(LOG_LEVEL_DEBUG, "stacks: cannot read %s: %s", dso->path, dso_file_explain(error));
}

static void deliver_nothing(struct delivered_job *job) {
  (void)job;
}

void *dso_job_create(struct dsos *dsos, const struct dso_file *file, size_t size) {
  size_t path_size = strlen(file->path) + 1;
  struct dso_job *job = calloc(1, size + path_size);
  if (!job)
    return NULL;
  job->base.job.destroy = dso_job_destroy;
  job->base.deliver = deliver_nothing;
  job->base.job.group = (uint64_t)file->identity.major << 32 | file->identity.minor;
  job->symbolizer = symbolizer_hold(dsos->symbolizer);
  job->file = *file;
  job->file.path = memcpy((char *)job + size, file->path, path_size);
  job->file.jitdump = file->jitdump ? malloc(sizeof *file->jitdump) : NULL;
  if (job->file.jitdump)
    *job->file.jitdump = *file->jitdump;
  return job;
}

void dso_job_destroy(struct job *job) {
  symbolizer_release(((struct dso_job *)job)->symbolizer);
  free(((struct dso_job *)job)->file.jitdump);
  free(job);
}

int dso_job_start(struct dsos *dsos, struct dso *dso, struct dso_job *job, uint64_t *ret_number) {
  dso->references++;
  dso->running_jobs++;
  int error = jobs_start(dsos->jobs, &job->base, ret_number);
  if (error < 0 && error != -EINPROGRESS) {
    dso->references--;
    dso->running_jobs--;
  }
  return error;
}

void dso_job_finish(struct dsos *dsos, struct dso *dso, const struct dso_job *job) {
  if (job->damaged)
    dso_report_unreadable(dso, -EBADMSG);
  dso->file.key = job->file.key;
  dso->file.debug_key = job->file.debug_key;
  dso->file.description = job->file.description;
  /* The job may have opened it again. */
  if (dso->file.kind == DSO_FILE && !dso->file.on_root_mount) {
    dso->must_be_closed = true;
    dsos->some_unmapped |= !dso->mappers;
  }
  dso->running_jobs--;
  dso_release(dsos, dso);
}

struct rows_job {
  struct dso_job base;
  uint64_t address;
  struct symbolizer_reply reply;
  struct rows rows;
  struct dsos *dsos; /* these two are not for the worker */
  struct rows_page *page;
};

static void run_rows(struct job *base) {
  struct rows_job *job = (struct rows_job *)base;
  struct request request = {.kind = REQUEST_ROWS, .argument = job->address};
  int error = dso_file_request(job->base.symbolizer, &job->base.file, request, NULL, &job->reply);
  if (error == 0)
    error = reply_read_rows(job->reply.bytes, job->reply.size, &job->rows);
  job->base.error = error;
  job->base.damaged = job->reply.damaged;
}

static void destroy_rows(struct job *base) {
  free(((struct rows_job *)base)->reply.bytes);
  dso_job_destroy(base);
}

static void evict_pages(struct dsos *dsos, const struct rows_page *kept) {
  struct rows_page *page = TAILQ_FIRST(&dsos->pages_by_use);
  while (page && dsos->page_bytes > dsos->max_page_bytes) {
    struct rows_page *next = TAILQ_NEXT(page, use);
    if (page != kept && !page->compiling) {
      drops_add(DROP_EVICTED_FILES, 1);
      table_remove(&page->dso->pages, page->address);
      free_page(dsos, page);
    }
    page = next;
  }
}

static void deliver_rows(struct delivered_job *base) {
  struct rows_job *job = (struct rows_job *)base;
  struct rows_page *page = job->page;
  page->compiling = false;
  if (job->base.error < 0) {
    page->next_try_ns = job->dsos->now_ns + ROWS_RETRY_NS;
    dso_report_unreadable(page->dso, job->base.error);
  } else {
    page->reply = job->reply.bytes;
    page->size = job->reply.size;
    page->rows = job->rows;
    job->reply.bytes = NULL;
    job->dsos->page_bytes += page->size;
  }
  evict_pages(job->dsos, page);
  dso_job_finish(job->dsos, page->dso, &job->base);
}

static int compile_page(struct dsos *dsos, struct rows_page *page) {
  struct rows_job *job = dso_job_create(dsos, &page->dso->file, sizeof *job);
  if (!job)
    return -ENOMEM;
  job->base.base.job.run = run_rows;
  job->base.base.job.destroy = destroy_rows;
  job->base.base.deliver = deliver_rows;
  job->address = page->address;
  job->dsos = dsos;
  job->page = page;
  int error = dso_job_start(dsos, page->dso, &job->base, &page->job);
  page->compiling = error == -EINPROGRESS;
  return page->compiling ? 0 : error;
}

/* Also makes it the most recently used. */
static struct rows_page *find_or_add_page(struct dsos *dsos, struct dso *dso, uint64_t address) {
  struct rows_page *page = table_get(&dso->pages, address);
  if (page) {
    TAILQ_REMOVE(&dsos->pages_by_use, page, use);
  } else {
    page = malloc(sizeof *page);
    if (!page || table_put(&dso->pages, address, page) < 0) {
      free(page);
      return NULL;
    }
    *page = (struct rows_page){.dso = dso, .address = address};
    dsos->page_bytes += sizeof *page;
  }
  TAILQ_INSERT_TAIL(&dsos->pages_by_use, page, use);
  return page;
}

int dso_find_rule(struct dsos *dsos, struct dso *dso, uint64_t position, const struct rule **ret,
                  uint64_t *ret_job) {
  static const struct rule frame_pointer = {.kind = RULE_FRAME_POINTER};
  uint64_t address;
  bool is_elf = dso->file.kind == DSO_FILE || dso->file.kind == DSO_VDSO;
  if (!is_elf || !dso_file_address_of(&dso->file, position, &address)) {
    *ret = &frame_pointer;
    return 0;
  }
  uint16_t offset = address % ROWS_PAGE_BYTES;
  struct rows_page *page = find_or_add_page(dsos, dso, address - offset);
  if (!page)
    return -ENOMEM;
  if (!page->reply && !page->compiling && dsos->now_ns >= page->next_try_ns) {
    int error = compile_page(dsos, page);
    if (error < 0)
      return error;
  }
  if (page->compiling) {
    *ret_job = page->job;
    return -EAGAIN;
  }
  if (!page->reply)
    return -ENODATA;
  *ret = rows_find(&page->rows, offset);
  return 0;
}

static void run_close(struct job *base) {
  struct dso_job *job = (struct dso_job *)base;
  struct request request = {
      .kind = REQUEST_CLOSE, .file = job->file.key, .debug_file = job->file.debug_key};
  symbolizer_tell(job->symbolizer, &request);
}

void dso_close(struct dsos *dsos, struct dso *dso) {
  struct dso_job *job = dso_job_create(dsos, &dso->file, sizeof *job);
  if (!job)
    return;
  job->base.job.run = run_close;
  uint64_t number;
  jobs_start(dsos->jobs, &job->base, &number);
  dso->must_be_closed = false;
}
