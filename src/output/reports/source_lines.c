#include "output/reports/source_lines.h"

#include "base/array.h"
#include "base/util.h"
#include "output/reports/debug_files.h"

/* Where a chain lies in `frames`. */
struct answer {
  uint32_t first, count;
  bool recorded_inlining;
};

struct address_key {
  uint64_t address;
  uint64_t build; /* its id in `builds` */
};

struct source_lines {
  struct debug_files *files;
  struct intern strings; /* from a text to a copy that does not move */
  struct intern builds;  /* from two of those, a path and a build-id, to a debug_file */
  struct intern answers; /* from an address_key */
  struct source_frame *frames;
  size_t frame_count, frame_capacity;
};

struct build_key {
  const char *path, *build_id;
};

int source_lines_create(struct source_lines **ret) {
  struct source_lines *lines = calloc(1, sizeof *lines);
  if (!lines || debug_files_create(&lines->files) < 0) {
    free(lines);
    return -ENOMEM;
  }
  intern_init(&lines->strings, sizeof(char *), SIZE_MAX);
  intern_init(&lines->builds, sizeof(struct debug_file), SIZE_MAX);
  intern_init(&lines->answers, sizeof(struct answer), SIZE_MAX);
  *ret = lines;
  return 0;
}

static char **string_slot(const struct source_lines *lines, uint32_t id) {
  return intern_value(&lines->strings, id);
}

void source_lines_destroy(struct source_lines *lines) {
  if (!lines)
    return;
  debug_files_destroy(lines->files);
  for (uint32_t id = 0; id < lines->strings.count; id++)
    free(*string_slot(lines, id));
  intern_deinit(&lines->strings);
  intern_deinit(&lines->builds);
  intern_deinit(&lines->answers);
  free(lines->frames);
  free(lines);
}

/* NULL for an empty text, or without memory. */
static const char *keep_string(struct source_lines *lines, const char *text) {
  uint32_t id;
  if (!text[0] || intern_add(&lines->strings, text, strlen(text), &id) < 0)
    return NULL;
  if (!*string_slot(lines, id))
    *string_slot(lines, id) = strdup(text);
  return *string_slot(lines, id);
}

static const char *kept_string(const struct source_lines *lines, const char *text) {
  uint32_t id;
  return intern_find(&lines->strings, text, strlen(text), &id) ? *string_slot(lines, id) : NULL;
}

static struct debug_file *build_at(const struct source_lines *lines, uint64_t id) {
  return intern_value(&lines->builds, (uint32_t)id);
}

/* A kernel's addresses are not those of its file: it is moved at each boot. */
static bool is_in_a_file(const struct profile *profile, struct profile_frame frame) {
  return frame.kind == FRAME_USER && frame.address && profile_text(profile, frame.file)[0] == '/';
}

static bool add_build(struct source_lines *lines, const struct profile *profile,
                      struct profile_frame frame, uint32_t *ret) {
  struct build_key key = {keep_string(lines, profile_text(profile, frame.file)),
                          keep_string(lines, profile_text(profile, frame.build_id))};
  int added =
      key.path && key.build_id ? intern_add(&lines->builds, &key, sizeof key, ret) : -ENOMEM;
  if (added > 0)
    debug_files_find(lines->files, key.path, key.build_id, build_at(lines, *ret));
  return added >= 0;
}

bool source_lines_may_have(struct source_lines *lines, const struct profile *profile,
                           struct profile_frame frame) {
  if (!lines || !is_in_a_file(profile, frame) || frame.build_id == PROFILE_NO_TEXT)
    return false;
  uint32_t build;
  return !add_build(lines, profile, frame, &build) || build_at(lines, build)->key;
}

static bool find_build(const struct source_lines *lines, const struct profile *profile,
                       struct profile_frame frame, uint32_t *ret) {
  struct build_key key = {kept_string(lines, profile_text(profile, frame.file)),
                          kept_string(lines, profile_text(profile, frame.build_id))};
  return intern_find(&lines->builds, &key, sizeof key, ret);
}

struct reception {
  struct source_lines *lines;
  uint64_t build;
};

static int receive(const struct debug_answer *found, void *context) {
  struct reception *reception = context;
  struct source_lines *lines = reception->lines;
  struct address_key key = {found->address, reception->build};
  uint32_t id;
  if (!intern_find(&lines->answers, &key, sizeof key, &id) ||
      array_reserve(&lines->frames, &lines->frame_capacity, lines->frame_count + found->count,
                    sizeof *lines->frames) < 0)
    return -ENOMEM;
  struct source_frame *frames = lines->frames + lines->frame_count;
  for (size_t i = 0; i < found->count; i++) {
    frames[i].function = keep_string(lines, found->frames[i].function);
    frames[i].file = keep_string(lines, found->frames[i].file);
    frames[i].line = frames[i].file ? found->frames[i].line : 0;
    if (!frames[i].function && i + 1 < found->count)
      return 0;
  }
  *(struct answer *)intern_value(&lines->answers, id) = (struct answer){
      (uint32_t)lines->frame_count, (uint32_t)found->count, found->recorded_inlining};
  lines->frame_count += found->count;
  return 0;
}

static int compare_keys(const void *left, const void *right) {
  const struct address_key *a = left, *b = right;
  if (a->build != b->build)
    return a->build < b->build ? -1 : 1;
  return (a->address > b->address) - (a->address < b->address);
}

/* Asks about the answers from `first` on, build by build. */
static int ask(struct source_lines *lines, size_t first) {
  size_t count = lines->answers.count - first;
  CLEANUP_FREE struct address_key *keys = calloc(count + 1, sizeof *keys);
  CLEANUP_FREE uint64_t *addresses = calloc(count + 1, sizeof *addresses);
  if (!keys || !addresses)
    return -ENOMEM;
  for (size_t i = 0; i < count; i++)
    keys[i] = *(const struct address_key *)intern_key(&lines->answers, (uint32_t)(first + i), NULL);
  qsort(keys, count, sizeof *keys, compare_keys);
  int error = 0;
  for (size_t start = 0, end = 0; error == 0 && start < count; start = end) {
    struct reception reception = {lines, keys[start].build};
    for (; end < count && keys[end].build == reception.build; end++)
      addresses[end] = keys[end].address;
    error = debug_files_ask(lines->files, build_at(lines, reception.build), addresses + start,
                            end - start, receive, &reception);
  }
  return error;
}

int source_lines_look_up(struct source_lines *lines, const struct profile *profile, uint32_t first,
                         const bool *wanted) {
  if (!lines)
    return 0;
  size_t answered = lines->answers.count;
  for (uint32_t id = first; id < profile->frames.count; id++) {
    struct profile_frame frame = profile_frame_at(profile, id);
    uint32_t build, answer;
    if ((wanted && !wanted[id]) || !is_in_a_file(profile, frame) ||
        frame.build_id == PROFILE_NO_TEXT)
      continue;
    if (!add_build(lines, profile, frame, &build))
      return -ENOMEM;
    struct address_key key = {frame.address, build};
    if (build_at(lines, build)->key && intern_add(&lines->answers, &key, sizeof key, &answer) < 0)
      return -ENOMEM;
  }
  return ask(lines, answered);
}

static struct answer answer_for(const struct source_lines *lines, const struct profile *profile,
                                uint32_t id) {
  struct profile_frame frame = profile_frame_at(profile, id);
  uint32_t build, answer;
  if (!lines || !is_in_a_file(profile, frame) || !find_build(lines, profile, frame, &build))
    return (struct answer){0};
  struct address_key key = {frame.address, build};
  if (!intern_find(&lines->answers, &key, sizeof key, &answer))
    return (struct answer){0};
  return *(struct answer *)intern_value(&lines->answers, answer);
}

struct source_chain source_lines_chain(const struct source_lines *lines,
                                       const struct profile *profile, uint32_t frame) {
  struct answer answer = answer_for(lines, profile, frame);
  if (!answer.count || answer.recorded_inlining)
    return (struct source_chain){0};
  return (struct source_chain){lines->frames + answer.first, answer.count};
}

struct source_frame source_lines_place(const struct source_lines *lines,
                                       const struct profile *profile, uint32_t frame) {
  struct answer answer = answer_for(lines, profile, frame);
  if (!answer.count)
    return (struct source_frame){0};
  const char *function = profile_text(profile, profile_frame_at(profile, frame).function);
  const struct source_frame *frames = lines->frames + answer.first;
  size_t level = 0;
  while (level + 1 < answer.count && strcmp(frames[level].function, function) != 0)
    level++;
  return frames[level];
}

const char *source_lines_why_not(const struct source_lines *lines, const struct profile *profile,
                                 uint32_t id) {
  struct profile_frame frame = profile_frame_at(profile, id);
  uint32_t build;
  if (!lines || !is_in_a_file(profile, frame))
    return NULL;
  if (frame.build_id == PROFILE_NO_TEXT)
    return "it has no build-id; link it with --build-id";
  if (!find_build(lines, profile, frame, &build))
    return NULL;
  const struct debug_file *file = build_at(lines, build);
  return file->key ? "its debug information has none for this code" : file->reason;
}

const char *source_lines_uneven_path(const struct source_lines *lines) {
  for (uint32_t found = 0; found < lines->builds.count; found++) {
    const struct debug_file *file = build_at(lines, found);
    for (uint32_t other = 0; file->key && !file->is_go && other < lines->builds.count; other++)
      if (!build_at(lines, other)->key && build_at(lines, other)->path == file->path)
        return file->path;
  }
  return NULL;
}
