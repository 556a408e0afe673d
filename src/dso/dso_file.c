#include "dso/dso_file.h"

#include "base/clock.h"
#include "base/hash.h"
#include "dso/build_id_cache.h"
#include "dso/replies.h"
#include "samples/build_id.h"

#include <fcntl.h>
#include <stdio.h>

#define DEBUG_ROOT "/usr/lib/debug"
/* Keys of files are hashes, which are not this small. */
enum { KEY_VDSO = 1, KEY_KERNEL, KEY_CACHED_KERNEL };

static uint64_t nanoseconds(struct timespec time) {
  return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* The same for whoever opens the file by whatever path, until it changes. */
static uint64_t key_of(const struct stat *status) {
  uint64_t parts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                      nanoseconds(status->st_ctim)};
  return hash_bytes(parts, sizeof parts);
}

static int hand_over(struct symbolizer *symbolizer, uint64_t key, enum file_format format, int fd,
                     const char *const *wanted_symbols, struct file_description *ret) {
  char names[REQUEST_MAX_BYTES];
  struct request request = {.kind = REQUEST_OPEN, .file = key, .argument = format};
  for (size_t i = 0; wanted_symbols && wanted_symbols[i] && i < LOOKED_UP_SYMBOLS_MAX; i++)
    request.size += (uint32_t)sprintf(names + request.size, "%.100s", wanted_symbols[i]) + 1;
  struct symbolizer_reply reply;
  int error = symbolizer_request(symbolizer, &request, names, fd, &reply);
  if (error == 0)
    error = reply_read_description(reply.bytes, reply.size, ret);
  free(reply.bytes);
  return error;
}

static void take_back(struct symbolizer *symbolizer, uint64_t key) {
  symbolizer_tell(symbolizer, &(struct request){.kind = REQUEST_CLOSE, .file = key});
}

static bool has_checksum(struct symbolizer *symbolizer, uint64_t key, uint32_t wanted) {
  struct symbolizer_reply reply;
  struct request request = {.kind = REQUEST_CHECKSUM, .file = key};
  bool has = symbolizer_request(symbolizer, &request, NULL, -1, &reply) == 0 &&
             reply.size == sizeof wanted && !memcmp(reply.bytes, &wanted, sizeof wanted);
  free(reply.bytes);
  return has;
}

/* It must belong to the program: by build-id, or without one by checksum. */
static bool try_debug_file(struct symbolizer *symbolizer, struct dso_file *file, uid_t owner,
                           uint32_t root_pid, const char *path) {
  struct stat status;
  CLEANUP_CLOSE int fd = opener_open_path(&file->user, root_pid, path, &status);
  /* A stranger's file could give others' processes false names. */
  bool planted = fd >= 0 && status.st_uid != 0 && status.st_uid != owner &&
                 status.st_uid != file->user.uid && !file->user.keep_ours;
  if (fd == -EACCES || planted)
    file->refused = true;
  if (fd < 0 || planted || key_of(&status) == file->key)
    return false;
  uint64_t key = key_of(&status);
  struct file_description found;
  if (hand_over(symbolizer, key, FORMAT_ELF, fd, NULL, &found) < 0)
    return false;
  const struct file_description *program = &file->description;
  bool belongs = program->identity.build_id_size
                     ? build_ids_agree(&program->identity, &found.identity)
                     : has_checksum(symbolizer, key, program->debug_link_checksum);
  if (belongs)
    file->debug_key = key;
  else
    take_back(symbolizer, key);
  return belongs;
}

static bool search_roots(struct symbolizer *symbolizer, struct dso_file *file, uid_t owner,
                         const char *path) {
  uint32_t roots[ROOTS_MAX];
  size_t count = mapping_place_roots(&file->place, roots);
  for (size_t i = 0; i < count; i++)
    if (try_debug_file(symbolizer, file, owner, roots[i], path))
      return true;
  return false;
}

static bool find_in_cache(const struct dso_file *file, enum cached_part part, char ret[PATH_MAX]) {
  char hex[BUILD_ID_TEXT_SIZE];
  build_id_format(&file->identity, hex);
  return file->recorded && build_id_cache_find(hex, part, ret);
}

/* The places are those of the GDB manual, "Debugging Information in Separate Files". */
static bool find_debug_file(struct symbolizer *symbolizer, struct dso_file *file, uid_t owner) {
  static const struct {
    const char *before, *after;
  } places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
  char hex[BUILD_ID_TEXT_SIZE], path[PATH_MAX];
  if (file->description.identity.build_id_size) {
    build_id_format(&file->description.identity, hex);
    snprintf(path, sizeof path, DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2);
    if (search_roots(symbolizer, file, owner, path))
      return true;
  }
  const char *link = file->description.debug_link, *last_slash = strrchr(file->path, '/');
  for (size_t i = 0; link[0] && last_slash && i < ARRAY_LENGTH(places); i++) {
    snprintf(path, sizeof path, "%s%.*s%s/%s", places[i].before, (int)(last_slash - file->path),
             file->path, places[i].after, link);
    if (search_roots(symbolizer, file, owner, path))
      return true;
  }
  return find_in_cache(file, CACHED_DEBUG, path) && search_roots(symbolizer, file, owner, path);
}

/* Deleting a file changes its key, and touching it its time, but neither changes its contents. */
static bool is_as_before(const struct dso_file *file, const struct stat *status,
                         const struct file_description *found) {
  return file->size == (uint64_t)status->st_size &&
         (file->modified_ns == nanoseconds(status->st_mtim) ||
          build_ids_agree(&file->description.identity, &found->identity));
}

static int open_elf_at(struct symbolizer *symbolizer, struct dso_file *file, const char *path) {
  if (file->recorded && !file->identity.build_id_size)
    return -ESTALE;
  struct stat status, root;
  CLEANUP_CLOSE int fd =
      opener_open_mapped(&file->user, &file->place, path, &file->identity, &status);
  file->refused = fd == -EACCES;
  if (fd < 0)
    return fd;
  if (file->key && file->size != (uint64_t)status.st_size)
    return -ESTALE;
  uint64_t key = file->key ? file->key : key_of(&status);
  struct file_description found = {0};
  int error = hand_over(symbolizer, key, FORMAT_ELF, fd, file->wanted_symbols, &found);
  if (error < 0)
    return error;
  if ((file->identity.build_id_size && !build_ids_agree(&file->identity, &found.identity)) ||
      (file->key && !is_as_before(file, &status, &found))) {
    take_back(symbolizer, key);
    return -ESTALE;
  }
  file->key = key;
  file->description = found;
  file->size = (uint64_t)status.st_size;
  file->modified_ns = nanoseconds(status.st_mtim);
  file->on_root_mount = stat("/", &root) == 0 && root.st_dev == status.st_dev;
  if (!found.has_symbol_table && find_debug_file(symbolizer, file, status.st_uid))
    file->refused = false;
  return 0;
}

static int open_vdso(struct symbolizer *symbolizer, struct dso_file *file) {
  int error = hand_over(symbolizer, KEY_VDSO, FORMAT_VDSO, -1, NULL, &file->description);
  if (error < 0)
    return error;
  if (file->recorded && !build_ids_agree(&file->identity, &file->description.identity))
    return -ESTALE;
  file->key = KEY_VDSO;
  if (!file->description.has_symbol_table)
    find_debug_file(symbolizer, file, 0);
  file->refused = false;
  return 0;
}

static int open_kallsyms(struct symbolizer *symbolizer, struct dso_file *file, const char *path,
                         uint64_t key, const struct file_identity *identity) {
  /* The kernel shows the addresses or not by who opened it. */
  CLEANUP_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return negative_errno();
  struct file_description found = {0};
  int error = hand_over(symbolizer, key, FORMAT_KALLSYMS, fd, NULL, &found);
  if (error < 0)
    return error;
  file->key = key;
  file->description = (struct file_description){.identity = *identity};
  /* Each boot puts the kernel somewhere else, and its modules in another order. */
  const struct kernel_text *text = &found.kernel_text;
  uint64_t anchor = file->kernel_anchor.is_stext ? text->code_start : text->start;
  if (!file->recorded)
    file->description.segments[0].size = UINT64_MAX;
  else if (anchor && anchor < text->end)
    file->description.segments[0] = (struct code_segment){
        .offset = file->kernel_anchor.address, .size = text->end - anchor, .address = anchor};
  return 0;
}

static int open_kernel(struct symbolizer *symbolizer, struct dso_file *file) {
  struct file_identity running = {0};
  build_id_of_kernel(&running);
  if (file->recorded && !build_ids_agree(&file->identity, &running))
    return -ESTALE;
  return open_kallsyms(symbolizer, file, "/proc/kallsyms", KEY_KERNEL, &running);
}

static int open_perf_map(const struct dso_file *file, struct stat *ret) {
  uint32_t pid = file->place.pid;
  if (!pid || !file->user.inner_pid)
    return -ENOENT;
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%u.map", file->user.inner_pid);
  int fd = file->recorded ? -ENOENT : opener_open_own(&file->user, pid, path, ret);
  if (fd == -ENOENT && file->user.inner_pid == pid)
    fd = opener_open_own(&file->user, 0, path, ret);
  return fd;
}

static int open_jitdump(const struct dso_file *file, struct stat *ret) {
  const struct jitdump_file *dump = file->jitdump;
  struct mapping_place place = {
      .pid = file->recorded ? 0 : file->place.pid, .start = dump->start, .end = dump->end};
  return opener_open_mapped(&file->user, &place, dump->path, &dump->identity, ret);
}

/* A runtime that writes both keeps its jitdump in a buffer for longer, so the map comes first. */
static int open_jit_listing(struct symbolizer *symbolizer, struct dso_file *file) {
  struct stat status;
  enum file_format format = FORMAT_PERF_MAP;
  CLEANUP_CLOSE int fd = open_perf_map(file, &status);
  if (fd < 0 && file->jitdump) {
    format = FORMAT_JITDUMP;
    fd = open_jitdump(file, &status);
  }
  if (fd < 0)
    return fd;
  /* The symbolizer follows its growth, so the key stays as it grows. */
  uint64_t parts[] = {status.st_dev, status.st_ino, format};
  uint64_t key = hash_bytes(parts, sizeof parts);
  struct file_description found;
  int error = hand_over(symbolizer, key, format, fd, NULL, &found);
  if (error < 0)
    return error;
  file->key = key;
  file->description.segments[0].size = UINT64_MAX;
  return 0;
}

static int open_original(struct symbolizer *symbolizer, struct dso_file *file) {
  switch (file->kind) {
  case DSO_FILE:
    return open_elf_at(symbolizer, file, file->path);
  case DSO_VDSO:
    return open_vdso(symbolizer, file);
  case DSO_KERNEL:
    return open_kernel(symbolizer, file);
  case DSO_JIT:
    return open_jit_listing(symbolizer, file);
  default:
    return -ENOENT;
  }
}

static int open_cached(struct symbolizer *symbolizer, struct dso_file *file) {
  char path[PATH_MAX];
  if (file->kind == DSO_FILE && file->path[0] == '/' && find_in_cache(file, CACHED_ELF, path))
    return open_elf_at(symbolizer, file, path);
  if (file->kind == DSO_VDSO && find_in_cache(file, CACHED_VDSO, path))
    return open_elf_at(symbolizer, file, path);
  if (file->kind == DSO_KERNEL && find_in_cache(file, CACHED_KALLSYMS, path))
    return open_kallsyms(symbolizer, file, path, KEY_CACHED_KERNEL, &file->identity);
  return -ENOENT;
}

int dso_file_open(struct symbolizer *symbolizer, struct dso_file *file) {
  file->debug_key = 0;
  int error = open_original(symbolizer, file);
  return error < 0 && open_cached(symbolizer, file) == 0 ? 0 : error;
}

bool dso_file_is_current(const struct dso_file *file) {
  struct stat status;
  return stat(file->path, &status) == 0 && key_of(&status) == file->key;
}

int dso_file_read_build_id(struct symbolizer *symbolizer, int fd, struct file_identity *ret) {
  struct stat status;
  if (fd >= 0 && fstat(fd, &status) < 0)
    return negative_errno();
  struct file_description found;
  int error = fd < 0 ? hand_over(symbolizer, KEY_VDSO, FORMAT_VDSO, fd, NULL, &found)
                     : hand_over(symbolizer, key_of(&status), FORMAT_ELF, fd, NULL, &found);
  if (error == 0)
    *ret = found.identity;
  return error;
}

static int request_by_keys(struct symbolizer *symbolizer, const struct dso_file *file,
                           struct request request, const void *bytes,
                           struct symbolizer_reply *ret) {
  request.file = file->key;
  request.debug_file = file->debug_key;
  return symbolizer_request(symbolizer, &request, bytes, -1, ret);
}

int dso_file_request(struct symbolizer *symbolizer, struct dso_file *file, struct request request,
                     const void *bytes, struct symbolizer_reply *ret) {
  int error = request_by_keys(symbolizer, file, request, bytes, ret);
  /* Twice, since another file may end the symbolizer between our two requests. */
  for (int tries = 0; error == -ENOKEY && tries < 2; tries++) {
    int open_error = dso_file_open(symbolizer, file);
    /* It may have forgotten only the debug file. */
    error = request_by_keys(symbolizer, file, request, bytes, ret);
    if (error == -ENOKEY && open_error < 0)
      return open_error;
  }
  if (error != -ENOKEY || !file->debug_key)
    return error;
  /* A debug file that keeps changing is done without. */
  file->debug_key = 0;
  return request_by_keys(symbolizer, file, request, bytes, ret);
}

bool dso_file_address_of(const struct dso_file *file, uint64_t position, uint64_t *ret) {
  for (size_t i = 0; file->key && i < CODE_SEGMENTS_MAX; i++) {
    const struct code_segment *segment = &file->description.segments[i];
    if (position - segment->offset < segment->size) {
      *ret = position - segment->offset + segment->address;
      return true;
    }
  }
  return false;
}

const char *dso_file_explain(int error) {
  switch (-error) {
  case ESTALE:
    return "the file that is there now is not the one that was mapped";
  case EACCES:
    return "the process's user may not read it, or the process ended before its user was known";
  case EPERM:
    return "it belongs to another user, or hides its contents from us";
  case ENODEV:
    return "it is not a regular file";
  case ENOEXEC:
    return "it is not an ELF file";
  case EBADMSG:
    return "part of it is corrupt, or larger than MaxMemoryMiB allows";
  case EOWNERDEAD:
    return "it made the symbolizer crash";
  case ETIMEDOUT:
    return "it made the symbolizer hang";
  case ECHILD:
  case EPIPE:
    return "the symbolizer is not running";
  default:
    return strerror(-error);
  }
}
