/* The files that the symbolizer has open, each once. Every file has a lock of its own, so one that
 * hangs holds up only the requests that are about it. Over the cap, the files that are largest and
 * have been idle longest are closed first. Any thread may call. */
#pragma once

#include "base/table.h"
#include "symbolizer/elf_tables.h"
#include "symbolizer/symbol_list.h"

#include <pthread.h>
#include <sys/queue.h>

struct file_stamp {
  int64_t size, modified_seconds, modified_nanoseconds;
};

struct cached_file {
  uint64_t key;
  enum file_format format;
  pthread_mutex_t mutex; /* for these two, of which the format says which is in use */
  struct elf_tables elf;
  struct symbol_list list;

  size_t users, bytes; /* the rest is the cache's */
  uint64_t used_ns;
  struct file_stamp stamp; /* of an ELF file, when it was opened */
  bool unwanted;
  LIST_ENTRY(cached_file) link;
};

struct file_cache {
  pthread_mutex_t mutex;
  size_t max_bytes, bytes, count;
  LIST_HEAD(, cached_file) files;
  struct table by_key; /* without those that were rewritten */
  bool some_unwanted;
  uint64_t searched_ns; /* when they were last searched to the end, for one to close */
};

void file_cache_init(struct file_cache *cache, size_t max_bytes);
void file_cache_deinit(struct file_cache *cache);

bool cached_file_is_elf(const struct cached_file *file);

/* Takes `fd`, even on failure, and uses it unless the key is known. Gives a file to put back. */
int file_cache_open(struct file_cache *cache, uint64_t key, enum file_format format, int fd,
                    struct cached_file **ret);
/* A file to put back, or NULL. An ELF file that has been written to is forgotten. */
struct cached_file *file_cache_get(struct file_cache *cache, uint64_t key);
/* Accepts NULL. With `close`, the file goes once no request is using it. */
void file_cache_put(struct file_cache *cache, struct cached_file *file, bool close);

/* Closes what is over the cap or has long been idle, and returns the bytes that are left. */
size_t file_cache_trim(struct file_cache *cache);
