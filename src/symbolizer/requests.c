#include "symbolizer/requests.h"

#include "base/util.h"
#include "symbolizer/elf_names.h"
#include "symbolizer/elf_rows.h"
#include "symbolizer/elf_source.h"

#include <errno.h>

static int answer_open(struct file_cache *cache, const struct request *request, const char *names,
                       int fd, struct answer *answer) {
  bool needs_fd = request->argument != FORMAT_VDSO;
  if (request->argument > FORMAT_JITDUMP || needs_fd != (fd >= 0) ||
      (request->size && names[request->size - 1])) {
    cleanup_close(&fd);
    return -EINVAL;
  }
  struct cached_file *file;
  int error = file_cache_open(cache, request->file, (enum file_format)request->argument, fd, &file);
  if (error < 0)
    return error;
  struct file_description description = {0};
  pthread_mutex_lock(&file->mutex);
  if (cached_file_is_elf(file)) {
    elf_tables_describe(&file->elf, &description);
    elf_symbols_look_up(&file->elf.file, names, request->size, description.symbols);
  } else {
    description.kernel_text = file->list.kernel_text;
  }
  pthread_mutex_unlock(&file->mutex);
  file_cache_put(cache, file, false);
  answer_add(answer, &description, sizeof description);
  return 0;
}

static int answer_checksum(const struct elf_tables *tables, struct answer *answer) {
  uint32_t checksum = 0;
  int error = elf_tables_checksum(tables, &checksum);
  answer_add(answer, &checksum, sizeof checksum);
  return error;
}

static int answer_supplement(struct file_cache *cache, const struct request *request, int fd) {
  struct cached_file *file = file_cache_get(cache, request->file);
  int error = file ? -EINVAL : -ENOKEY;
  if (file && file->format == FORMAT_ELF && fd >= 0) {
    pthread_mutex_lock(&file->mutex);
    error = dwarf_file_add_supplement(elf_tables_dwarf(&file->elf), fd);
    pthread_mutex_unlock(&file->mutex);
  } else {
    cleanup_close(&fd);
  }
  file_cache_put(cache, file, false);
  return error;
}

static int answer_about_elf(struct elf_pair pair, const struct request *request,
                            const uint64_t *addresses, struct answer *answer) {
  size_t count = request->size / sizeof *addresses;
  int error = 0;
  switch (request->kind) {
  case REQUEST_CHECKSUM:
    error = answer_checksum(pair.code, answer);
    break;
  case REQUEST_ROWS:
    error = elf_rows_write(pair, request->argument, answer);
    break;
  case REQUEST_NAMES:
    elf_names_write(pair, addresses, count, answer);
    break;
  case REQUEST_DESCRIBE_SOURCE:
    elf_source_describe(pair.code, answer);
    break;
  case REQUEST_SOURCE:
    for (size_t i = 0; i < count; i++)
      elf_source_write(pair.code, addresses[i], answer);
    break;
  case REQUEST_DESCRIBE_FOR_BOLT:
    bolt_functions_describe(&pair.code->file, answer);
    break;
  case REQUEST_BOLT_NAMES:
    error = bolt_functions_load(&pair.code->bolt, &pair.code->file, pair.code->max_bytes);
    bolt_functions_write(&pair.code->bolt, addresses, count, answer);
    break;
  default:
    error = -EINVAL;
  }
  answer->damaged = pair.code->damaged || (pair.debug && pair.debug->damaged);
  return error;
}

static int answer_about_list(struct symbol_list *list, const struct request *request,
                             const uint64_t *addresses, struct answer *answer) {
  if (request->kind != REQUEST_NAMES)
    return -EINVAL;
  symbol_list_write_names(list, addresses, request->size / sizeof *addresses, answer);
  answer->damaged = list->damaged;
  return 0;
}

/* `debug` may be NULL. Two files are always locked in the order of their keys. */
static int answer_about_file(struct cached_file *file, struct cached_file *debug,
                             const struct request *request, const void *bytes,
                             struct answer *answer) {
  if (debug && (debug == file || debug->format != FORMAT_ELF))
    return -EINVAL;
  if (debug && debug->key < file->key)
    pthread_mutex_lock(&debug->mutex);
  pthread_mutex_lock(&file->mutex);
  if (debug && debug->key > file->key)
    pthread_mutex_lock(&debug->mutex);
  struct elf_pair pair = {.code = &file->elf, .debug = debug ? &debug->elf : NULL};
  int error = cached_file_is_elf(file) ? answer_about_elf(pair, request, bytes, answer)
                                       : answer_about_list(&file->list, request, bytes, answer);
  if (debug)
    pthread_mutex_unlock(&debug->mutex);
  pthread_mutex_unlock(&file->mutex);
  return error;
}

static int dispatch(struct file_cache *cache, const struct request *request, const void *bytes,
                    struct answer *answer) {
  if (request->kind == REQUEST_PING)
    return 0;
  struct cached_file *file = file_cache_get(cache, request->file);
  struct cached_file *debug =
      request->debug_file ? file_cache_get(cache, request->debug_file) : NULL;
  bool close = request->kind == REQUEST_CLOSE;
  int error = 0;
  if (!close && (!file || (request->debug_file && !debug)))
    error = -ENOKEY;
  else if (!close)
    error = answer_about_file(file, debug, request, bytes, answer);
  file_cache_put(cache, debug, close);
  file_cache_put(cache, file, close);
  return error;
}

int request_answer(struct file_cache *cache, const struct request *request, const void *bytes,
                   int fd, struct answer *answer) {
  int error;
  if (request->kind == REQUEST_OPEN) {
    error = answer_open(cache, request, bytes, fd, answer);
  } else if (request->kind == REQUEST_ADD_SUPPLEMENT) {
    error = answer_supplement(cache, request, fd);
  } else {
    cleanup_close(&fd);
    error = dispatch(cache, request, bytes, answer);
  }
  return error < 0 ? error : answer->error;
}
