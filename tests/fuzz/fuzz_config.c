/* The input is a collectd.conf and, after form feeds, the files that it may include. Every block at
 * the top level of each is put to the plugin's rules, and then the whole to `cpustall check`. */
#include "config/check.h"
#include "config/parser.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const names[] = {"main", "other", "conf.d/a.conf", "conf.d/b.bak"};
static char folder[] = "/tmp/cpustall-fuzz-XXXXXX";
static int folder_fd = -1, files[ARRAY_LENGTH(names)];

static void remove_folder(void) {
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
    unlinkat(folder_fd, names[i], 0);
  unlinkat(folder_fd, "fifo", 0);
  unlinkat(folder_fd, "conf.d", AT_REMOVEDIR);
  rmdir(folder);
}

static void make_folder(void) {
  if (!mkdtemp(folder) || (folder_fd = open(folder, O_DIRECTORY)) < 0 ||
      mkdirat(folder_fd, "conf.d", 0700) < 0 || mkfifoat(folder_fd, "fifo", 0600) < 0)
    abort();
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
    if ((files[i] = openat(folder_fd, names[i], O_WRONLY | O_CREAT, 0600)) < 0)
      abort();
  atexit(remove_folder);
}

/* Globs are its only expansions, and no word or component of it starts with a slash or a dot. */
static bool stays_in_folder(const char *pattern) {
  bool starts = true;
  for (const char *at = pattern; *at; at++) {
    if (!isalnum((unsigned char)*at) && !strchr(starts ? "*?[]| " : "*?[]| ./", *at))
      return false;
    starts = strchr("| /", *at);
  }
  return true;
}

static bool includes_stay_in_folder(const struct setting *root) {
  for (size_t i = 0; i < root->child_count; i++) {
    const struct setting *setting = &root->children[i];
    if (setting_is(setting, "Include") && setting->value_count &&
        !stays_in_folder(setting->values[0].text))
      return false;
  }
  return true;
}

static void apply_blocks(const struct setting *root) {
  struct options options;
  if (options_init(&options) < 0)
    abort();
  for (size_t i = 0; i < root->child_count; i++) {
    struct config_error error = {0};
    if (config_apply(&root->children[i], &options, &error) < 0 &&
        (!error.line || !error.problem.text[0]))
      abort();
  }
  options_deinit(&options);
}

/* Returns whether the text may be given to the checker. */
static bool parse_and_apply(const char *text) {
  struct setting root = {0};
  struct config_error error = {0};
  if (config_parse(text, &root, &error) == 0)
    apply_blocks(&root);
  else if (!error.line || !error.problem.text[0])
    abort();
  bool confined = includes_stay_in_folder(&root);
  setting_deinit(&root);
  return confined;
}

static void check_folder(void) {
  struct options options;
  struct config_findings findings;
  struct problem problem = {""};
  int before = open(".", O_DIRECTORY);
  if (before < 0 || fchdir(folder_fd) < 0 || options_init(&options) < 0)
    abort();
  if (config_check_file(names[0], &options, &findings, &problem) < 0 && !problem.text[0])
    abort();
  config_findings_deinit(&findings);
  options_deinit(&options);
  if (fchdir(before) < 0 || close(before) < 0)
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_FREE char *input = strndup((const char *)data, size);
  char *rest = input;
  bool confined = true;
  if (folder_fd < 0)
    make_folder();
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
    const char *text = rest ? strsep(&rest, "\f") : "";
    ssize_t length = (ssize_t)strlen(text);
    confined &= parse_and_apply(text);
    if (pwrite(files[i], text, length, 0) != length || ftruncate(files[i], length) < 0)
      abort();
  }
  if (confined)
    check_folder();
  return 0;
}
