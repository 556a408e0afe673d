#include "dso/mapped_file.h"

#include "base/clock.h"
#include "base/hash.h"
#include "runtimes/runtime.h"

#include <fnmatch.h>

#define UNUSED_MAX_NS (3600 * NS_PER_S)
#define PACKAGED_CHECK_NS (10 * NS_PER_S)
#define RETRY_DOUBLINGS_MAX 8
#define ACCESSES_MAX 64
/* With its dso and a path of the usual length. */
#define TYPICAL_FILE_BYTES (sizeof(struct mapped_file) + sizeof(struct dso) + 256)

struct file_access {
  uint64_t user_key;
  struct opened_file opened;
  unsigned failures;
  uint64_t checked_batch; /* mappings up to this batch are of the file that was opened */
  uint64_t next_open_ns;  /* 0 before the first result */
  LIST_ENTRY(file_access) sibling;
};

void mapped_files_init(struct mapped_files *files, struct dsos *dsos, bool recorded,
                       size_t max_unused_bytes) {
  *files = (struct mapped_files){
      .dsos = dsos, .recorded = recorded, .max_unused = max_unused_bytes / TYPICAL_FILE_BYTES};
  TAILQ_INIT(&files->unused);
}

static size_t file_size(const char *path) {
  return sizeof(struct mapped_file) + strlen(path) + 1;
}

static bool free_file(void *value, void *context) {
  struct mapped_file *file = value;
  struct mapped_files *files = context;
  for (struct file_access *access = LIST_FIRST(&file->accesses), *next; access; access = next) {
    next = LIST_NEXT(access, sibling);
    dso_release(files->dsos, access->opened.dso);
    free(access);
  }
  dso_release(files->dsos, file->unread);
  free(file);
  return true;
}

void mapped_files_deinit(struct mapped_files *files) {
  table_remove_if(&files->by_key, free_file, files);
  table_deinit(&files->by_key);
}

size_t mapped_files_unused_bytes(const struct mapped_files *files) {
  return files->unused_count * (TYPICAL_FILE_BYTES - sizeof(struct dso));
}

static void forget(struct mapped_files *files, struct mapped_file *file) {
  TAILQ_REMOVE(&files->unused, file, unused);
  files->unused_count--;
  table_remove(&files->by_key, file->key);
  free_file(file, files);
}

void mapped_files_trim(struct mapped_files *files) {
  struct mapped_file *oldest = TAILQ_FIRST(&files->unused);
  while (oldest && (files->unused_count > files->max_unused ||
                    files->dsos->now_ns - oldest->released_ns > UNUSED_MAX_NS)) {
    struct mapped_file *next = TAILQ_NEXT(oldest, unused);
    forget(files, oldest);
    oldest = next;
  }
}

static bool is_packaged(const char *path) {
  return starts_with(path, "/lib/") || starts_with(path, "/lib64/") ||
         (starts_with(path, "/usr/") && !starts_with(path, "/usr/local/"));
}

struct mapped_file *mapped_files_get(struct mapped_files *files, enum dso_kind kind,
                                     const char *path, const struct file_identity *identity) {
  /* The hash is seeded and 64 bits wide, so it stands for the whole. */
  uint64_t parts[] = {kind,
                      hash_bytes(path, strlen(path)),
                      hash_bytes(identity->build_id, identity->build_id_size),
                      (uint64_t)identity->major << 32 | identity->minor,
                      identity->inode,
                      identity->generation};
  uint64_t key = hash_bytes(parts, sizeof parts);
  struct mapped_file *file = table_get(&files->by_key, key);
  if (file) {
    mapped_file_hold(files, file);
    return file;
  }
  file = malloc(file_size(path));
  if (!file || table_put(&files->by_key, key, file) < 0) {
    free(file);
    return NULL;
  }
  *file = (struct mapped_file){.key = key,
                               .references = 1,
                               .kind = kind,
                               .identity = *identity,
                               .packaged = is_packaged(path),
                               .is_jitdump = fnmatch("*/jit-*.dump", path, 0) == 0,
                               .runtime = files->recorded ? -1 : runtime_of_path(path)};
  memcpy(file->path, path, strlen(path) + 1);
  files->used_bytes += file_size(path);
  return file;
}

static void remove_mapper(struct dsos *dsos, struct dso *dso) {
  if (dso && --dso->mappers == 0 && dso->must_be_closed)
    dsos->some_unmapped = true;
}

void mapped_file_hold(struct mapped_files *files, struct mapped_file *file) {
  if (!file || file->references++)
    return;
  TAILQ_REMOVE(&files->unused, file, unused);
  files->unused_count--;
  files->used_bytes += file_size(file->path);
  struct file_access *access;
  LIST_FOREACH(access, &file->accesses, sibling) {
    if (access->opened.dso)
      access->opened.dso->mappers++;
  }
}

void mapped_file_release(struct mapped_files *files, struct mapped_file *file) {
  if (!file || --file->references)
    return;
  files->used_bytes -= file_size(file->path);
  file->released_ns = files->dsos->now_ns;
  TAILQ_INSERT_TAIL(&files->unused, file, unused);
  files->unused_count++;
  struct file_access *access;
  LIST_FOREACH(access, &file->accesses, sibling) {
    remove_mapper(files->dsos, access->opened.dso);
  }
  if (LIST_EMPTY(&file->accesses))
    forget(files, file);
}

static struct dso_file describe(const struct mapped_files *files, const struct mapped_file *file) {
  return (struct dso_file){
      .kind = file->kind,
      .path = file->path,
      .identity = file->identity,
      .recorded = files->recorded,
      .wanted_symbols = file->runtime < 0 ? NULL : runtime_kinds[file->runtime]->symbols,
  };
}

struct dso *mapped_file_unread(struct mapped_files *files, struct mapped_file *file) {
  if (!file->unread) {
    struct dso_file unread = describe(files, file);
    file->unread = dsos_get(files->dsos, &unread, 0);
  }
  return file->unread;
}

static struct file_access *find_access(const struct mapped_file *file, uint64_t user_key) {
  struct file_access *access;
  LIST_FOREACH(access, &file->accesses, sibling) {
    if (access->user_key == user_key)
      return access;
  }
  return NULL;
}

/* Every short-lived process maps the C library. Its samples do not wait to hear that it is still
 * the same, and we seldom ask. */
static bool is_trusted(const struct mapped_file *file, const struct file_access *access) {
  return file->packaged && access->opened.dso;
}

static bool is_due(const struct mapped_files *files, const struct mapped_file *file,
                   const struct file_access *access, uint64_t batch) {
  if (!access->next_open_ns)
    return true;
  if (files->recorded)
    return false;
  bool rested = files->dsos->now_ns >= access->next_open_ns;
  /* A file can be rewritten under the same inode between one run and the next. */
  if (file->kind == DSO_FILE && batch > access->checked_batch)
    return rested || !is_trusted(file, access);
  return rested && !access->opened.dso;
}

static struct opened_file result_of(const struct mapped_file *file,
                                    const struct file_access *access) {
  struct opened_file result = access->opened;
  if (is_trusted(file, access))
    result.opening = false;
  return result;
}

bool mapped_file_look_up(const struct mapped_files *files, const struct mapped_file *file,
                         uint64_t user_key, uint64_t batch, struct opened_file *ret) {
  const struct file_access *access = find_access(file, user_key);
  if (!access)
    return false;
  *ret = result_of(file, access);
  if (is_due(files, file, access, batch))
    return access->opened.opening;
  ret->opening = false;
  return true;
}

struct open_job {
  struct dso_job base;
  uint64_t known_key; /* of the file as it was last opened */
  uint64_t batch;
  struct mapped_files *files; /* these three are not for the worker */
  struct mapped_file *file;
  struct file_access *access;
};

static void run_open(struct job *base) {
  struct open_job *job = (struct open_job *)base;
  struct dso_file *file = &job->base.file;
  file->key = job->known_key;
  /* The usual answer. It shows nobody anything that we do not hold. */
  if (file->key && dso_file_is_current(file)) {
    job->base.error = -EALREADY;
    return;
  }
  file->key = 0;
  job->base.error = dso_file_open(job->base.symbolizer, file);
}

static void adopt_dso(struct dsos *dsos, struct file_access *access, const struct dso_file *file) {
  struct dso *dso = dsos_get(dsos, file, 0);
  if (!dso)
    return;
  dso->file.place = file->place;
  dso->must_be_closed = file->kind == DSO_FILE && !file->on_root_mount;
  dso->mappers++;
  remove_mapper(dsos, access->opened.dso);
  dso_release(dsos, access->opened.dso);
  access->opened.dso = dso;
}

/* Being refused as anyone is no failure yet, and a module's file is never read. */
static void report_failure(const struct open_job *job) {
  const struct dso_file *file = &job->base.file;
  if ((file->refused && file->user.uid == credentials_anyone.uid) || file->kind == DSO_MODULE)
    return;
  struct dso *unread = mapped_file_unread(job->files, job->file);
  if (unread)
    dso_report_unreadable(unread, job->base.error);
}

/* A file that can no longer be found keeps its dso: nothing says that it has changed. */
static void deliver_open(struct delivered_job *base) {
  struct open_job *job = (struct open_job *)base;
  struct file_access *access = job->access;
  struct dsos *dsos = job->files->dsos;
  if (job->base.error == 0)
    adopt_dso(dsos, access, &job->base.file);
  if (job->base.error == 0 || !access->opened.dso)
    access->opened.refused = job->base.file.refused;
  uint64_t pause_ns = PACKAGED_CHECK_NS;
  if (!access->opened.dso) {
    report_failure(job);
    pause_ns = NS_PER_S << SMALLER(access->failures, RETRY_DOUBLINGS_MAX);
    access->failures++;
  }
  access->opened.opening = false;
  access->checked_batch = job->batch;
  access->next_open_ns = dsos->now_ns + pause_ns;
  mapped_file_release(job->files, job->file);
}

static struct file_access *add_access(struct mapped_file *file, uint64_t user_key) {
  size_t count = 0;
  struct file_access *access;
  LIST_FOREACH(access, &file->accesses, sibling) {
    count++;
  }
  access = count < ACCESSES_MAX ? malloc(sizeof *access) : NULL;
  if (!access)
    return NULL;
  *access = (struct file_access){.user_key = user_key};
  LIST_INSERT_HEAD(&file->accesses, access, sibling);
  return access;
}

void mapped_file_open(struct mapped_files *files, struct mapped_file *file,
                      const struct credentials *user, const struct mapping_place *place,
                      struct opened_file *ret) {
  *ret = (struct opened_file){0};
  uint64_t user_key = credentials_key(user);
  struct file_access *access = find_access(file, user_key);
  if (!access)
    access = add_access(file, user_key);
  struct dso_file wanted = describe(files, file);
  wanted.user = *user;
  wanted.place = *place;
  struct open_job *job = access ? dso_job_create(files->dsos, &wanted, sizeof *job) : NULL;
  if (!job)
    return;
  job->base.base.job.run = run_open;
  job->base.base.deliver = deliver_open;
  job->known_key = access->opened.dso ? access->opened.dso->file.key : 0;
  job->batch = files->batch;
  job->files = files;
  job->file = file;
  job->access = access;
  file->references++;
  int error = jobs_start(files->dsos->jobs, &job->base.base, &access->opened.job);
  access->opened.opening = error == -EINPROGRESS;
  if (error < 0 && error != -EINPROGRESS)
    file->references--;
  *ret = result_of(file, access);
  /* The queue of jobs is full, and will not be for long. */
  if (error == -EAGAIN && !is_trusted(file, access))
    ret->opening = true;
}
