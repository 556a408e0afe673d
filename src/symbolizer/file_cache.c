#include "symbolizer/file_cache.h"

#include "base/clock.h"
#include "base/util.h"

#include <errno.h>
#include <sys/stat.h>

#define FILES_MAX 900 /* within the 1,024 descriptors of the sandbox */
#define SEARCH_PERIOD_NS (10 * NS_PER_S)
/* An open file keeps its mount busy, and its space if it was deleted. */
#define IDLE_MAX_NS (600 * NS_PER_S)

void file_cache_init(struct file_cache *cache, size_t max_bytes) {
  *cache = (struct file_cache){.mutex = PTHREAD_MUTEX_INITIALIZER, .max_bytes = max_bytes};
}

bool cached_file_is_elf(const struct cached_file *file) {
  return file->format == FORMAT_ELF || file->format == FORMAT_VDSO;
}

static void destroy_file(struct cached_file *file) {
  if (cached_file_is_elf(file))
    elf_tables_deinit(&file->elf);
  else
    symbol_list_deinit(&file->list);
  pthread_mutex_destroy(&file->mutex);
  free(file);
}

void file_cache_deinit(struct file_cache *cache) {
  for (struct cached_file *file = LIST_FIRST(&cache->files), *next; file; file = next) {
    next = LIST_NEXT(file, link);
    destroy_file(file);
  }
  table_deinit(&cache->by_key);
}

static struct file_stamp stamp_of(const struct stat *status) {
  return (struct file_stamp){status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
}

/* Its indexes would then lead to the names and rows of another program. */
static bool was_rewritten(const struct cached_file *file) {
  struct stat status;
  if (file->format != FORMAT_ELF || fstat(file->elf.file.fd, &status) < 0)
    return false;
  struct file_stamp stamp = stamp_of(&status);
  return memcmp(&stamp, &file->stamp, sizeof stamp) != 0;
}

static int create_file(uint64_t key, enum file_format format, int fd, size_t max_bytes,
                       struct cached_file **ret) {
  struct cached_file *file = malloc(sizeof *file);
  if (!file) {
    cleanup_close(&fd);
    return -ENOMEM;
  }
  *file = (struct cached_file){.key = key,
                               .format = format,
                               .mutex = PTHREAD_MUTEX_INITIALIZER,
                               .elf = {.max_bytes = max_bytes}};
  struct stat status;
  if (format == FORMAT_ELF && fstat(fd, &status) == 0)
    file->stamp = stamp_of(&status);
  int error;
  if (format == FORMAT_VDSO)
    error = elf_file_open_vdso(&file->elf.file);
  else if (format == FORMAT_ELF)
    error = elf_file_open(&file->elf.file, fd);
  else
    error = symbol_list_init(&file->list, format, fd, max_bytes);
  if (error < 0)
    destroy_file(file);
  else
    *ret = file;
  return error;
}

/* With the cache locked. */
static struct cached_file *find(struct file_cache *cache, uint64_t key) {
  struct cached_file *file = table_get(&cache->by_key, key);
  if (file) {
    file->users++;
    file->unwanted = false;
  }
  return file;
}

/* With the cache locked. Another file may have taken over its key. */
static void remove_key(struct file_cache *cache, const struct cached_file *file) {
  if (table_get(&cache->by_key, file->key) == file)
    table_remove(&cache->by_key, file->key);
}

struct cached_file *file_cache_get(struct file_cache *cache, uint64_t key) {
  pthread_mutex_lock(&cache->mutex);
  struct cached_file *file = find(cache, key);
  pthread_mutex_unlock(&cache->mutex);
  if (!file || !was_rewritten(file))
    return file;
  pthread_mutex_lock(&cache->mutex);
  remove_key(cache, file);
  pthread_mutex_unlock(&cache->mutex);
  file_cache_put(cache, file, true);
  return NULL;
}

int file_cache_open(struct file_cache *cache, uint64_t key, enum file_format format, int fd,
                    struct cached_file **ret) {
  *ret = file_cache_get(cache, key);
  if (*ret) {
    cleanup_close(&fd);
    return 0;
  }
  struct cached_file *created;
  int error = create_file(key, format, fd, cache->max_bytes / 4 * 3, &created);
  if (error < 0)
    return error;
  pthread_mutex_lock(&cache->mutex);
  struct cached_file *rival = find(cache, key);
  error = rival ? 0 : table_put(&cache->by_key, key, created);
  if (!rival && error == 0) {
    created->users = 1;
    LIST_INSERT_HEAD(&cache->files, created, link);
    cache->count++;
  }
  pthread_mutex_unlock(&cache->mutex);
  *ret = rival ? rival : created;
  if (rival || error < 0)
    destroy_file(created);
  return error;
}

void file_cache_put(struct file_cache *cache, struct cached_file *file, bool close) {
  if (!file)
    return;
  pthread_mutex_lock(&cache->mutex);
  file->used_ns = clock_monotonic_ns();
  file->unwanted |= close;
  /* With no user left, nothing can be changing its tables. */
  if (--file->users == 0) {
    cache->bytes -= file->bytes;
    file->bytes = sizeof *file + (cached_file_is_elf(file) ? elf_tables_bytes(&file->elf)
                                                           : symbol_list_bytes(&file->list));
    cache->bytes += file->bytes;
    cache->some_unwanted |= file->unwanted;
  }
  pthread_mutex_unlock(&cache->mutex);
}

/* With the cache locked. */
static struct cached_file *choose_victim(struct file_cache *cache) {
  uint64_t now_ns = clock_monotonic_ns();
  bool over = cache->bytes > cache->max_bytes || cache->count > FILES_MAX;
  if (!over && !cache->some_unwanted && now_ns - cache->searched_ns < SEARCH_PERIOD_NS)
    return NULL;
  struct cached_file *file, *victim = NULL;
  double worst = -1;
  LIST_FOREACH(file, &cache->files, link) {
    if (file->users)
      continue;
    uint64_t idle_ns = now_ns - file->used_ns;
    if (file->unwanted || (idle_ns > IDLE_MAX_NS && file->format != FORMAT_KALLSYMS))
      return file;
    double waste = (double)file->bytes * (double)idle_ns;
    if (over && waste > worst) {
      worst = waste;
      victim = file;
    }
  }
  cache->some_unwanted = false;
  cache->searched_ns = now_ns;
  return victim;
}

size_t file_cache_trim(struct file_cache *cache) {
  for (;;) {
    pthread_mutex_lock(&cache->mutex);
    struct cached_file *victim = choose_victim(cache);
    if (victim) {
      LIST_REMOVE(victim, link);
      remove_key(cache, victim);
      cache->bytes -= victim->bytes;
      cache->count--;
    }
    size_t bytes = cache->bytes;
    pthread_mutex_unlock(&cache->mutex);
    if (!victim)
      return bytes;
    destroy_file(victim); /* closing can block, so the cache is not locked */
  }
}
