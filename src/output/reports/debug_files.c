#include "output/reports/debug_files.h"

#include "base/clock.h"
#include "dso/build_id_cache.h"
#include "dso/dso_file.h"
#include "dso/replies.h"
#include "output/reports/debuginfod.h"
#include "output/reports/roots.h"
#include "samples/build_id.h"

#include <limits.h>
#include <stdio.h>

#define DEBUG_ROOT "/usr/lib/debug"
/* It bounds the symbolizer's address space too, which has to hold whole debug files. */
#define CACHE_BYTES (4096 * MIB)
#define TIMEOUT_NS (120 * NS_PER_S)
/* So many addresses with the most frames and the longest names still fit a reply. */
#define ADDRESSES_PER_REQUEST 120

struct debug_files {
  struct symbolizer *symbolizer;
  struct roots roots;
  struct debuginfod debuginfod;
  uint64_t last_key;
};

/* How near a search has come; later ones are nearer. */
enum progress { SAW_NOTHING, SAW_FORBIDDEN, SAW_OTHER_BUILD, SAW_BUILD };

struct search {
  struct debug_files *files;
  const char *mapped_path, *build_id;
  bool is_supplement; /* which holds no code of its own */
  char debug_link[NAME_MAX + 1];
  enum progress progress;
  enum source_state obstacle;
  int symbolizer_error, debuginfod_error;

  /* Of the file that was found. */
  int fd;
  uint64_t key;
  struct source_description source;
  char path[PATH_MAX];
};

int debug_files_create(struct debug_files **ret) {
  struct debug_files *files = calloc(1, sizeof *files);
  if (!files || symbolizer_create(CACHE_BYTES, TIMEOUT_NS, &files->symbolizer) < 0) {
    free(files);
    return -ENOMEM;
  }
  *ret = files;
  return 0;
}

void debug_files_destroy(struct debug_files *files) {
  symbolizer_stop(files->symbolizer);
  symbolizer_release(files->symbolizer);
  roots_deinit(&files->roots);
  debuginfod_deinit(&files->debuginfod);
  free(files);
}

static int tell(struct debug_files *files, enum request_kind kind, uint64_t key, int fd) {
  struct symbolizer_reply reply;
  int error = symbolizer_request(files->symbolizer, &(struct request){.kind = kind, .file = key},
                                 NULL, fd, &reply);
  free(reply.bytes);
  return error;
}

static int check_build(struct search *search, uint64_t key, int fd) {
  struct request request = {.kind = REQUEST_OPEN, .file = key, .argument = FORMAT_ELF};
  struct symbolizer_reply reply;
  struct file_description description;
  int error = symbolizer_request(search->files->symbolizer, &request, NULL, fd, &reply);
  if (error == 0)
    error = reply_read_description(reply.bytes, reply.size, &description);
  free(reply.bytes);
  if (error < 0)
    return error;
  char build_id[BUILD_ID_TEXT_SIZE];
  build_id_format(&description.identity, build_id);
  /* Only the start of a long build-id is kept. */
  if (strncmp(build_id, search->build_id, sizeof build_id - 1) != 0)
    return -ESTALE;
  if (!search->debug_link[0])
    memcpy(search->debug_link, description.debug_link, sizeof search->debug_link);
  return 0;
}

static int check_source(struct search *search, uint64_t key) {
  struct request request = {.kind = REQUEST_DESCRIBE_SOURCE, .file = key};
  struct symbolizer_reply reply;
  int error = symbolizer_request(search->files->symbolizer, &request, NULL, -1, &reply);
  if (error == 0)
    error = reply_read_source_description(reply.bytes, reply.size, &search->source);
  free(reply.bytes);
  if (error < 0 || search->source.is_go || search->source.state == SOURCE_PRESENT)
    return error;
  if (search->source.state != SOURCE_NONE)
    search->obstacle = search->source.state;
  return -ENODATA;
}

static void note_progress(struct search *search, enum progress progress) {
  search->progress = LARGER(search->progress, progress);
}

/* Takes `fd`, which may be an error. */
static bool try_file(struct search *search, int fd) {
  if (fd == -EACCES)
    note_progress(search, SAW_FORBIDDEN);
  if (fd < 0)
    return false;
  uint64_t key = ++search->files->last_key;
  int error = check_build(search, key, fd);
  note_progress(search, error == 0 ? SAW_BUILD : SAW_OTHER_BUILD);
  if (error == 0 && !search->is_supplement)
    error = check_source(search, key);
  if (error < 0 && error != -ESTALE && error != -ENOEXEC && error != -ENODATA)
    search->symbolizer_error = error;
  if (error < 0 || search->is_supplement)
    tell(search->files, REQUEST_CLOSE, key, -1);
  if (error < 0) {
    close(fd);
    return false;
  }
  search->fd = fd;
  search->key = key;
  return true;
}

/* The places are those of the GDB manual, "Debugging Information in Separate Files". */
static bool search_root(struct search *search, size_t root, const char *path) {
  static const char *const around_directory[][2] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_ROOT, "/"}};
  struct roots *roots = &search->files->roots;
  char *candidate = search->path;
  snprintf(candidate, PATH_MAX, "%s", path);
  if (try_file(search, roots_open(roots, root, candidate)))
    return true;
  snprintf(candidate, PATH_MAX, DEBUG_ROOT "/.build-id/%.2s/%s.debug", search->build_id,
           search->build_id + 2);
  if (try_file(search, roots_open(roots, root, candidate)))
    return true;
  int directory = (int)(strrchr(path, '/') - path);
  for (size_t i = 0; search->debug_link[0] && i < ARRAY_LENGTH(around_directory); i++) {
    snprintf(candidate, PATH_MAX, "%s%.*s%s%s", around_directory[i][0], directory, path,
             around_directory[i][1], search->debug_link);
    if (try_file(search, roots_open(roots, root, candidate)))
      return true;
  }
  return false;
}

static bool search_perf_cache(struct search *search, enum cached_part part) {
  return build_id_cache_find(search->build_id, part, search->path) &&
         try_file(search, roots_open(&search->files->roots, 0, search->path));
}

/* `path` is absolute. On success the caller closes search->fd. */
static bool search_everywhere(struct search *search, const char *path) {
  const char *id = search->build_id;
  if (strlen(id) < 4 || id[strspn(id, "0123456789abcdef")])
    return false;
  size_t root = 0;
  do {
    if (search_root(search, root, path))
      return true;
  } while (roots_next(&search->files->roots, search->mapped_path, &root));
  if (search_perf_cache(search, CACHED_ELF) || search_perf_cache(search, CACHED_DEBUG))
    return true;
  if (!debuginfod_is_wanted())
    return false;
  int fd = debuginfod_open(&search->files->debuginfod, id);
  search->debuginfod_error = fd < 0 ? fd : -ENOENT;
  enum progress before = search->progress;
  bool found = try_file(search, fd);
  search->progress = before;
  return found;
}

/* Without it, lines are still found, and the inlined calls whose names it holds are not. */
static void add_supplement(const struct search *found) {
  char build_id[BUILD_ID_TEXT_SIZE], path[2 * PATH_MAX];
  const char *link = found->source.supplement_path;
  int directory = link[0] == '/' ? 0 : (int)(strrchr(found->path, '/') + 1 - found->path);
  build_id_format(&found->source.supplement, build_id);
  snprintf(path, sizeof path, "%.*s%s", directory, found->path, link);
  struct search search = {.files = found->files,
                          .mapped_path = found->mapped_path,
                          .build_id = build_id,
                          .is_supplement = true};
  if (!search_everywhere(&search, path))
    return;
  tell(found->files, REQUEST_ADD_SUPPLEMENT, found->key, search.fd);
  close(search.fd);
}

static const char *what_was_seen(const struct search *search) {
  if (search->obstacle == SOURCE_ZSTD)
    return "its debug sections are compressed with zstd, which this system's libelf cannot read";
  if (search->obstacle == SOURCE_DAMAGED)
    return "its debug information is damaged";
  switch (search->progress) {
  case SAW_BUILD:
    return "it has no debug information";
  case SAW_OTHER_BUILD:
    return "the file there is another build";
  case SAW_FORBIDDEN:
    return "you may not read it";
  default:
    return "it is not on this machine";
  }
}

static void explain(const struct search *search, char *ret, size_t size) {
  const char *seen = what_was_seen(search);
  int error = search->debuginfod_error;
  if (search->symbolizer_error)
    snprintf(ret, size, "%s", dso_file_explain(search->symbolizer_error));
  else if (search->obstacle == SOURCE_ZSTD)
    snprintf(ret, size, "%s; use objcopy --compress-debug-sections=zlib", seen);
  else if (!error)
    snprintf(ret, size, "%s; install its debug file, or set DEBUGINFOD_URLS", seen);
  else if (error == -ENOENT)
    snprintf(ret, size, "%s, and debuginfod has none", seen);
  else if (error == -ELIBACC)
    snprintf(ret, size, "%s, and debuginfod needs libdebuginfod.so.1", seen);
  else
    snprintf(ret, size, "%s, and debuginfod failed: %s", seen, strerror(-error));
}

void debug_files_find(struct debug_files *files, const char *path, const char *build_id,
                      struct debug_file *ret) {
  struct search search = {.files = files, .mapped_path = path, .build_id = build_id};
  *ret = (struct debug_file){.path = path, .build_id = build_id};
  if (!search_everywhere(&search, path)) {
    explain(&search, ret->reason, sizeof ret->reason);
    return;
  }
  close(search.fd);
  ret->key = search.key;
  ret->is_go = search.source.is_go;
  if (search.source.supplement.build_id_size)
    add_supplement(&search);
}

static int hand_on(const struct symbolizer_reply *reply, const uint64_t *addresses, size_t count,
                   debug_answer_handler *handle, void *context) {
  struct cursor rest = cursor_over(reply->bytes, reply->size);
  int error = 0;
  for (size_t i = 0; error == 0 && i < count; i++) {
    struct named_address named;
    struct source_frame frames[FRAMES_PER_ADDRESS_MAX];
    error = reply_read_name(&rest, &named);
    if (error < 0)
      break;
    for (size_t level = 0; level < named.header.frame_count; level++) {
      const struct named_frame *frame = &named.frames[level];
      const char *function = strcmp(frame->function, NO_SYMBOL) == 0 ? "" : frame->function;
      frames[level] = (struct source_frame){function, frame->source_file, frame->line};
    }
    error = handle(
        &(struct debug_answer){addresses[i], frames, named.header.frame_count, named.header.is_go},
        context);
  }
  return error;
}

static int ask_once(struct debug_files *files, const struct debug_file *file,
                    const uint64_t *addresses, size_t count, debug_answer_handler *handle,
                    void *context) {
  struct request request = {
      .kind = REQUEST_SOURCE, .file = file->key, .size = (uint32_t)(count * sizeof *addresses)};
  struct symbolizer_reply reply;
  int error = symbolizer_request(files->symbolizer, &request, addresses, -1, &reply);
  if (error == 0)
    error = hand_on(&reply, addresses, count, handle, context);
  free(reply.bytes);
  return error;
}

int debug_files_ask(struct debug_files *files, struct debug_file *file, const uint64_t *addresses,
                    size_t count, debug_answer_handler *handle, void *context) {
  for (size_t done = 0; file->key && done < count; done += ADDRESSES_PER_REQUEST) {
    size_t part = SMALLER(count - done, (size_t)ADDRESSES_PER_REQUEST);
    int error = ask_once(files, file, addresses + done, part, handle, context);
    if (error == -ENOKEY) {
      debug_files_find(files, file->path, file->build_id, file);
      error = file->key ? ask_once(files, file, addresses + done, part, handle, context) : 0;
    }
    if (error == -ENOMEM)
      return error;
    if (error < 0) {
      file->key = 0;
      snprintf(file->reason, sizeof file->reason, "%s", dso_file_explain(error));
    }
  }
  return 0;
}
