/* docs/configuration.md lists exactly the real keys, with their real ranges and defaults. */
#include "base/file.h"
#include "config/keys.h"
#include "config/parser.h"
#include "config/values.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

struct row {
  char key[64], takes[200], preset[200];
};

static void apply(const char *text, struct options *options) {
  struct setting root = {0};
  struct config_error error = {0};
  if (config_parse(text, &root, &error) < 0 ||
      config_apply(&root.children[root.child_count - 1], options, &error) < 0)
    fail_msg("%s: %s", text, error.problem.text);
  setting_deinit(&root);
}

static void assert_is_default(const char *block, const struct row *row) {
  char text[500], value[200];
  assert_int_equal(sscanf(row->preset, "`%199[^`]", value), 1);
  if (block)
    snprintf(text, sizeof text, "<P>\n<%s>\n%s %s\n</%s>\n</P>\n", block, row->key, value, block);
  else
    snprintf(text, sizeof text, "<P>\n%s %s\n</P>\n", row->key, value);
  struct options before, after;
  assert_int_equal(options_init(&before), 0);
  assert_int_equal(options_init(&after), 0);
  apply(text, &after);
  assert_string_equal(after.snapshots.directory, before.snapshots.directory);
  assert_string_equal(after.tasks.socket, before.tasks.socket);
  struct options comparable;
  memcpy(&comparable, &after, sizeof after);
  comparable.snapshots.directory = before.snapshots.directory;
  comparable.tasks.socket = before.tasks.socket;
  comparable.tasks.enable = false;
  assert_memory_equal(&comparable, &before, sizeof before);
  options_deinit(&before);
  options_deinit(&after);
}

static void assert_row(const char *block, const struct key *key, const struct row *row) {
  assert_string_equal(row->key, key->name);
  if (key->most) {
    char range[64];
    int length = snprintf(range, sizeof range, "%.15g to %.15g", key->least, key->most);
    if (strncmp(row->takes, range, length) != 0 || !strchr(" ,", row->takes[length]))
      fail_msg("%s takes %s", key->name, range);
  }
  if (key->assign == assign_boolean)
    assert_string_equal(row->takes, "Boolean ");
  if (row->preset[0] == '`')
    assert_is_default(block, row);
}

/* Returns where the next section starts. */
static const char *assert_section(const char *at, const char *block, const struct key *keys) {
  const char *end = strstr(at + 1, "\n## ");
  assert_non_null(end);
  while ((at = strstr(at + 1, "\n| `")) && at < end) {
    struct row row;
    assert_int_equal(
        sscanf(at, "\n| `%63[^`]` | %199[^|]| %199[^|]", row.key, row.takes, row.preset), 3);
    if (!keys->name || keys->keys)
      fail_msg("%s is not a key", row.key);
    assert_row(block, keys++, &row);
  }
  if (keys->name && !keys->keys)
    fail_msg("%s is not in the manual", keys->name);
  return end;
}

UNIT_TEST(the_tables_are_the_real_keys) {
  CLEANUP_FREE char *manual = NULL;
  assert_int_equal(file_read(MANUAL_PATH, MIB, &manual, NULL), 0);
  const char *at = assert_section(strstr(manual, "\n## General keys"), NULL, plugin_keys);
  for (const struct key *block = plugin_keys; block->name; block++) {
    if (!block->keys)
      continue;
    char heading[64];
    assert_memory_equal(at, heading,
                        snprintf(heading, sizeof heading, "\n## The %s block\n", block->name));
    at = assert_section(at, block->name, block->keys);
  }
  assert_null(strstr(at, "\n| `"));
}

UNIT_TEST(the_example_is_accepted) {
  CLEANUP_FREE char *manual = NULL;
  assert_int_equal(file_read(MANUAL_PATH, MIB, &manual, NULL), 0);
  char *example = strstr(manual, "    <LoadPlugin");
  strstr(example, "\n\n")[1] = '\0';
  struct options options;
  assert_int_equal(options_init(&options), 0);
  apply(example, &options);
  assert_true(options.tasks.enable);
  options_deinit(&options);
}

UNIT_MAIN(cmocka_unit_test(the_tables_are_the_real_keys), cmocka_unit_test(the_example_is_accepted))
