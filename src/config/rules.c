#include "config/rules.h"

#include "config/keys.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define DESCRIPTION_SIZE 300

/* Keys that people bring along from intel_pmu or from collectd itself. */
static const struct {
  const char *key, *advice;
} foreign_keys[] = {
    {"HardwareEvents", "that is intel_pmu's key; here it is Event, inside <Counters>"},
    {"Cores", "that is intel_pmu's key; here it is Cpus, with ReportByCpu true"},
    {"ReportHardwareCacheEvents",
     "that is intel_pmu's key; here, name each with Event inside <Counters>"},
    {"ReportKernelPMUEvents", "that is intel_pmu's key; here cycles and instructions are always "
                              "counted, and Event inside <Counters> adds others"},
    {"ReportSoftwareEvents", "that is intel_pmu's key; here context switches, migrations and page "
                             "faults are always counted, and Event inside <Counters> adds others"},
    {"DispatchMultiPmu",
     "that is intel_pmu's key; only core events are counted here, so remove it"},
    {"Interval", "collectd takes that inside <LoadPlugin cpustall>"},
    {"Include", "collectd follows that only outside blocks"},
};

static const struct key *find_key(const struct key *keys, const struct setting *setting) {
  for (; keys->name; keys++)
    if (setting_is(setting, keys->name))
      return keys;
  return NULL;
}

static void append_key(char *list, size_t size, const struct key *key, bool as_block) {
  size_t used = strlen(list);
  snprintf(list + used, size - used, "%s%s%s%s", used ? ", " : "", as_block ? "<" : "", key->name,
           as_block ? ">" : "");
}

/* Leaves `ret` empty when the key means nothing anywhere. */
static void advise(const struct setting *setting, char *ret, size_t size) {
  char homes[DESCRIPTION_SIZE] = "";
  for (const struct key *block = plugin_keys; block->name; block++)
    if (block->keys && find_key(block->keys, setting))
      append_key(homes, sizeof homes, block, true);
  *ret = '\0';
  if (*homes)
    snprintf(ret, size, "it belongs inside %s; ", homes);
  else if (find_key(plugin_keys, setting))
    snprintf(ret, size, "it belongs directly inside <Plugin cpustall>; ");
  for (size_t i = 0; i < ARRAY_LENGTH(foreign_keys); i++)
    if (setting_is(setting, foreign_keys[i].key))
      snprintf(ret, size, "%s; ", foreign_keys[i].advice);
}

static int refuse_key(const struct key *keys, const struct setting *setting, struct problem *why) {
  char advice[DESCRIPTION_SIZE], accepted[DESCRIPTION_SIZE] = "";
  advise(setting, advice, sizeof advice);
  for (; keys->name; keys++)
    append_key(accepted, sizeof accepted, keys, keys->keys);
  return problem_set(why, -EINVAL, "unknown key; %sexpected one of %s", advice, accepted);
}

/* Everything but a block's contents. */
static int assign(const struct assignment *assignment) {
  const struct key *key = assignment->key;
  if (key->keys && assignment->setting->value_count)
    return problem_set(assignment->why, -EINVAL,
                       "expected a block with no value: <%s>, its keys, then </%s>", key->name,
                       key->name);
  if (!key->keys && assignment->setting->child_count)
    return problem_set(assignment->why, -EINVAL, "expected a value on one line, not a block");
  return key->assign ? key->assign(assignment) : 0;
}

static int apply_block(const struct setting *block, const char *name, const struct key *keys,
                       struct options *options, struct config_error *ret_error) {
  for (size_t i = 0; i < block->child_count; i++) {
    const struct setting *setting = &block->children[i];
    const struct key *key = find_key(keys, setting);
    struct problem why;
    int error = key ? assign(&(struct assignment){key, setting, options, &why})
                    : refuse_key(keys, setting, &why);
    if (error < 0) {
      char written[DESCRIPTION_SIZE];
      setting_describe(setting, written, sizeof written);
      ret_error->line = setting->line;
      return problem_set(&ret_error->problem, error, "%s in <%s>: %s", written, name,
                         error == -EINVAL ? why.text : strerror(-error));
    }
    if (key && key->keys)
      error = apply_block(setting, key->name, key->keys, options, ret_error);
    if (error < 0)
      return error;
  }
  return 0;
}

int config_apply(const struct setting *block, struct options *options, struct config_error *error) {
  return apply_block(block, "Plugin cpustall", plugin_keys, options, error);
}
