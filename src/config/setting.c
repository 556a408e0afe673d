#include "config/setting.h"

#include "base/array.h"
#include "base/util.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void setting_deinit(struct setting *setting) {
  for (size_t i = 0; i < setting->value_count; i++)
    free(setting->values[i].text);
  for (size_t i = 0; i < setting->child_count; i++)
    setting_deinit(&setting->children[i]);
  free(setting->key);
  free(setting->values);
  free(setting->children);
  *setting = (struct setting){0};
}

struct setting *setting_add_child(struct setting *parent, const char *key) {
  if (array_reserve(&parent->children, &parent->child_capacity, parent->child_count + 1,
                    sizeof *parent->children) < 0)
    return NULL;
  struct setting *child = &parent->children[parent->child_count];
  *child = (struct setting){.key = strdup(key)};
  if (!child->key)
    return NULL;
  parent->child_count++;
  return child;
}

static int add_value(struct setting *setting, const char *text, bool is_string) {
  if (array_reserve(&setting->values, &setting->value_capacity, setting->value_count + 1,
                    sizeof *setting->values) < 0)
    return -ENOMEM;
  char *copy = strdup(text);
  if (!copy)
    return -ENOMEM;
  setting->values[setting->value_count++] = (struct setting_value){copy, is_string};
  return 0;
}

int setting_add_string(struct setting *setting, const char *text) {
  return add_value(setting, text, true);
}

int setting_add_number(struct setting *setting, double number) {
  char text[32];
  snprintf(text, sizeof text, "%.15g", number);
  return add_value(setting, text, false);
}

int setting_add_boolean(struct setting *setting, bool boolean) {
  return add_value(setting, boolean ? "true" : "false", false);
}

bool setting_is(const struct setting *setting, const char *key) {
  return strcasecmp(setting->key, key) == 0;
}

void setting_describe(const struct setting *setting, char *ret, size_t size) {
  bool block = setting->child_count;
  size_t used = (size_t)snprintf(ret, size, "%s%s", block ? "<" : "", setting->key);
  for (size_t i = 0; i < setting->value_count && used < size; i++) {
    const char *quote = setting->values[i].is_string ? "\"" : "";
    used +=
        (size_t)snprintf(ret + used, size - used, " %s%s%s", quote, setting->values[i].text, quote);
  }
  if (block && used < size)
    snprintf(ret + used, size - used, ">");
}
