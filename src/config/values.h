/* Reading a setting's values as people write them: quoted or not, in any letter case, with stray
 * spaces. Each call fails with -EINVAL and says what is accepted, or with -ENOMEM. */
#pragma once

#include "config/keys.h"

/* These store the only value at the key's offset. */
int assign_boolean(const struct assignment *assignment);
int assign_integer(const struct assignment *assignment); /* uint64_t */
int assign_real(const struct assignment *assignment);    /* double */

int refuse(const struct assignment *assignment, const char *accepted);
/* The string at `index`, without the spaces around it. The caller frees `*ret`. */
int value_string(const struct assignment *assignment, size_t index, const char *accepted,
                 char **ret);
/* As value_string, for a key that takes one value. */
int value_only_string(const struct assignment *assignment, const char *accepted, char **ret);
/* For a key that takes one whole number within its range. */
int value_only_integer(const struct assignment *assignment, uint64_t *ret);

bool text_to_integer(const char *text, double least, double most, uint64_t *ret);
