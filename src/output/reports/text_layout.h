/* What the parts of the text report have in common. */
#pragma once

#include "output/reports/formats.h"

#define BAR_COLUMNS 16
#define LABEL_COLUMNS_MAX 40
#define NAME_COLUMNS_MIN 24

struct figure {
  char text[32];
};

struct figure duration_figure(double ns);
/* "s", or nothing for a count of 1. */
const char *plural_ending(uint64_t count);
/* With `padded`, it takes all its columns. */
void print_bar(const struct report *report, double fraction, int columns, bool padded);
void print_padded(FILE *out, const char *name, size_t columns);
/* Prints the last name of a row that has `used` columns already. */
void print_last_name(const struct report *report, const char *name, size_t used);
void print_time(FILE *out, const char *preposition, uint64_t ns);
