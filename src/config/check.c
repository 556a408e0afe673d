#include "config/check.h"

#include "base/file.h"
#include "config/parser.h"
#include "counters/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <wordexp.h>

#define INCLUDE_DEPTH_MAX 8 /* collectd's own limit */
#define FILES_MAX 100000
#define FILE_MAX_MIB 16
#define WARNINGS_MAX 100

struct check {
  struct options *options;
  struct config_findings *findings;
  struct problem *problem;
  size_t files;
  bool auto_load;
};

struct place {
  const char *file;
  unsigned line;
};

/* An Include that is being followed. */
struct inclusion {
  struct place place;
  const char *filter; /* or NULL */
  unsigned depth;
  bool in_directory;
};

static int check_path(struct check *check, const char *path, const struct inclusion *inclusion);

void config_findings_deinit(struct config_findings *findings) {
  string_list_deinit(&findings->warnings);
  free(findings->base_dir);
  findings->base_dir = NULL;
}

static PRINTF_LIKE(3, 4) int warn(struct check *check, struct place place, const char *format,
                                  ...) {
  char what[500];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  struct problem warning;
  problem_set(&warning, 0, "%s:%u: %s", place.file, place.line, what);
  struct string_list *warnings = &check->findings->warnings;
  return warnings->count < WARNINGS_MAX ? string_list_add(warnings, warning.text) : 0;
}

static int fail(struct check *check, struct place place, int error, const char *what) {
  if (!place.line)
    return problem_set(check->problem, error, "%s: %s", place.file, what);
  return problem_set(check->problem, error, "%s:%u: %s", place.file, place.line, what);
}

static bool is_empty(const struct setting *setting) {
  return !setting->value_count && !setting->child_count;
}

/* Discards empty blocks, as collectd does before any plugin sees them. */
static int tidy_block(struct check *check, const char *file, struct setting *block) {
  size_t kept = 0;
  int error = 0;
  for (size_t i = 0; i < block->child_count; i++) {
    struct setting *child = &block->children[i];
    struct place place = {file, child->line};
    if (error == 0)
      error = tidy_block(check, file, child);
    if (error == 0 && child->stray)
      error =
          warn(check, place, "collectd skips punctuation outside quotes, so quote the value of %s",
               child->key);
    if (error == 0 && is_empty(child) && setting_is(child, "Tasks"))
      error = warn(check, place, "collectd discards an empty <Tasks>; put Enable true inside");
    if (is_empty(child))
      setting_deinit(child);
    else
      block->children[kept++] = *child;
  }
  block->child_count = kept;
  return error;
}

static int check_block(struct check *check, const char *file, struct setting *block) {
  check->findings->blocks++;
  check->findings->loaded |= check->auto_load;
  int error = tidy_block(check, file, block);
  if (error == 0 && !check->findings->loaded)
    error = warn(check, (struct place){file, block->line},
                 "collectd ignores this block unless LoadPlugin cpustall comes before it");
  struct config_error mistake;
  if (error == 0 && (error = config_apply(block, check->options, &mistake)) < 0)
    return fail(check, (struct place){file, mistake.line}, error, mistake.problem.text);
  return error;
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static int follow_include(struct check *check, const struct setting *include,
                          struct inclusion inclusion) {
  if (include->value_count != 1 || !include->values[0].is_string)
    return warn(check, inclusion.place,
                "collectd skips an Include without exactly one quoted path");
  if (inclusion.depth >= INCLUDE_DEPTH_MAX)
    return fail(check, inclusion.place, -ELOOP,
                "Include is nested more deeply than collectd allows");
  for (size_t i = 0; i < include->child_count; i++)
    if (setting_is(&include->children[i], "Filter") && include->children[i].value_count == 1)
      inclusion.filter = include->children[i].values[0].text;
  wordexp_t paths;
  if (wordexp(include->values[0].text, &paths, WRDE_NOCMD) != 0)
    return fail(check, inclusion.place, -EINVAL,
                "the path of Include is not a valid shell pattern");
  qsort(paths.we_wordv, paths.we_wordc, sizeof *paths.we_wordv, by_text);
  int error = 0;
  for (size_t i = 0; error == 0 && i < paths.we_wordc; i++)
    error = check_path(check, paths.we_wordv[i], &inclusion);
  wordfree(&paths);
  return error;
}

static void note_interval(struct check *check, const struct setting *setting) {
  /* A plugin keeps the interval that it was loaded with. */
  if (setting_is(setting, "Interval") && setting->value_count == 1 && !check->findings->loaded)
    check->findings->interval_s = strtod(setting->values[0].text, NULL);
}

static int note_base_dir(struct check *check, const char *path) {
  free(check->findings->base_dir);
  check->findings->base_dir = strdup(path);
  return check->findings->base_dir ? 0 : -ENOMEM;
}

static int check_setting(struct check *check, const char *file, struct setting *setting,
                         unsigned depth) {
  const char *value = setting->value_count ? setting->values[0].text : "";
  bool ours = strcasecmp(value, "cpustall") == 0;
  if (setting_is(setting, "Include"))
    return follow_include(check, setting,
                          (struct inclusion){.place = {file, setting->line}, .depth = depth + 1});
  if (ours && setting_is(setting, "Plugin"))
    return check_block(check, file, setting);
  if (setting_is(setting, "BaseDir") && value[0])
    return note_base_dir(check, value);
  note_interval(check, setting);
  if (ours && setting_is(setting, "LoadPlugin")) {
    for (size_t i = 0; i < setting->child_count; i++)
      note_interval(check, &setting->children[i]);
    check->findings->loaded = true;
  }
  if (setting_is(setting, "AutoLoadPlugin"))
    check->auto_load = text_is(value, "true") || text_is(value, "yes") || text_is(value, "on");
  return 0;
}

static int check_file(struct check *check, const char *path, unsigned depth) {
  CLEANUP_FREE char *text = NULL;
  size_t size;
  int error = file_read(path, FILE_MAX_MIB * MIB, &text, &size);
  if (error == -EFBIG)
    return problem_set(check->problem, error, "%s: longer than %d MiB", path, FILE_MAX_MIB);
  if (error < 0)
    return fail(check, (struct place){path, 0}, error, strerror(-error));
  if (strlen(text) != size)
    return fail(check, (struct place){path, 0}, -EINVAL,
                "holds NUL bytes; expected text in ASCII or UTF-8, not UTF-16");
  __attribute__((cleanup(setting_deinit))) struct setting root = {0};
  struct config_error mistake;
  error = config_parse(text, &root, &mistake);
  if (error < 0)
    return fail(check, (struct place){path, mistake.line}, error, mistake.problem.text);
  for (size_t i = 0; error == 0 && i < root.child_count; i++)
    error = check_setting(check, path, &root.children[i], depth);
  return error;
}

static int is_visible(const struct dirent *entry) {
  return entry->d_name[0] != '.';
}

static int by_name(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

static int check_directory(struct check *check, const char *path, struct inclusion inclusion) {
  inclusion.in_directory = true;
  CLEANUP_FREE struct dirent **entries = NULL;
  int count = scandir(path, &entries, is_visible, by_name);
  int error = count < 0 ? -errno : 0;
  if (error < 0)
    return fail(check, (struct place){path, 0}, error, strerror(-error));
  for (int i = 0; i < count; i++) {
    char *child;
    if (error == 0 && asprintf(&child, "%s/%s", path, entries[i]->d_name) < 0)
      error = -ENOMEM;
    if (error == 0) {
      error = check_path(check, child, &inclusion);
      free(child);
    }
    free(entries[i]);
  }
  return error;
}

static int check_path(struct check *check, const char *path, const struct inclusion *inclusion) {
  if (++check->files > FILES_MAX)
    return fail(check, inclusion->place, -ELOOP, "Include leads to too many files");
  struct stat status;
  if (stat(path, &status) < 0) {
    /* A pattern that matches nothing comes back as it was written, and is quite usual. */
    if (errno == ENOENT && strpbrk(path, "*?["))
      return 0;
    return warn(check, inclusion->place, "cannot include %s: %s", path, strerror(errno));
  }
  if (S_ISDIR(status.st_mode))
    return check_directory(check, path, *inclusion);
  if (!S_ISREG(status.st_mode))
    return warn(check, inclusion->place, "collectd skips %s, which is not a regular file", path);
  if (!inclusion->filter || fnmatch(inclusion->filter, basename(path), 0) == 0)
    return check_file(check, path, inclusion->depth);
  if (inclusion->in_directory)
    return 0;
  return problem_set(check->problem, -EINVAL,
                     "%s:%u: collectd fails on %s, which Include names and Filter refuses; include "
                     "its directory instead",
                     inclusion->place.file, inclusion->place.line, path);
}

int config_check_file(const char *path, struct options *options, struct config_findings *ret,
                      struct problem *problem) {
  *ret = (struct config_findings){0};
  struct check check = {.options = options, .findings = ret, .problem = problem};
  struct stat status;
  int error = stat(path, &status) == 0 && S_ISDIR(status.st_mode)
                  ? check_directory(&check, path, (struct inclusion){.place = {path, 0}})
                  : check_file(&check, path, 0);
  return error == -ENOMEM ? problem_set(problem, error, "%s: out of memory", path) : error;
}
