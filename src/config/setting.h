/* A configuration as a tree, whether collectd parsed it or we did. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Far more than any plugin's blocks need. It bounds every recursion over the tree. */
#define SETTING_DEPTH_MAX 64

struct setting_value {
  char *text;
  bool is_string; /* rather than a number or boolean that collectd's syntax made of it */
};

/* An option, or with children a block. It owns everything that it points to. All zero is empty. */
struct setting {
  char *key;
  struct setting_value *values;
  size_t value_count, value_capacity;
  struct setting *children;
  size_t child_count, child_capacity;
  /* Only our own parser knows these. */
  unsigned line;
  char stray; /* a character among the values that collectd skips, or NUL */
};

void setting_deinit(struct setting *setting);

/* NULL for want of memory. The pointer lasts until `parent` gets another child. */
struct setting *setting_add_child(struct setting *parent, const char *key);
int setting_add_string(struct setting *setting, const char *text);
int setting_add_number(struct setting *setting, double number);
int setting_add_boolean(struct setting *setting, bool boolean);

/* Keys ignore letter case. */
bool setting_is(const struct setting *setting, const char *key);
/* The key and values as one would write them, cut to fit. */
void setting_describe(const struct setting *setting, char *ret, size_t size);
