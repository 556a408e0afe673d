/* Names from outside, made harmless: a byte that is not part of a printable UTF-8 character is
 * shown as \xNN. */
#pragma once

#include <stddef.h>
#include <stdio.h>

/* `separator`, unless it is NUL, is escaped as well. */
void name_print(FILE *out, const char *name, char separator);
/* Prints at most `columns` columns, at least 3, ending in "..." if it had to cut, and returns how
 * many it printed. */
size_t name_print_within(FILE *out, const char *name, size_t columns);
size_t name_columns(const char *name);
/* Cuts, at a whole character, what does not fit. */
void name_escape(const char *name, char *ret, size_t size);
