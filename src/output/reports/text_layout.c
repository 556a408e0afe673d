#include "output/reports/text_layout.h"

#include "output/reports/names.h"

#include <math.h>

const char *plural_ending(uint64_t count) {
  return count == 1 ? "" : "s";
}

void print_bar(const struct report *report, double fraction, int columns, bool padded) {
  static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  long left = fraction > 0 ? LARGER(lround(fmin(fraction, 1) * columns * 8), 1) : 0;
  for (int column = 0; column < columns && (padded || left > 0); column++, left -= 8) {
    if (report->options.unicode)
      fputs(eighths[LARGER(SMALLER(left, 8), 0)], report->out);
    else
      fputc(left >= 4 || (left > 0 && !column) ? '#' : ' ', report->out);
  }
}

void print_padded(FILE *out, const char *name, size_t columns) {
  fprintf(out, "%*s", (int)(columns - name_print_within(out, name, columns)), "");
}

void print_last_name(const struct report *report, const char *name, size_t used) {
  size_t columns = report->options.columns;
  size_t room = columns > used + NAME_COLUMNS_MIN ? columns - used : NAME_COLUMNS_MIN;
  name_print_within(report->out, name, columns ? room : SIZE_MAX);
  fputc('\n', report->out);
}

struct figure duration_figure(double ns) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  size_t unit = 0;
  ns = round(ns);
  for (; unit < ARRAY_LENGTH(units) - 1 && ns >= 999.5; unit++)
    ns /= 1000;
  struct figure figure;
  int decimals = 0;
  if (unit && ns < 99.95)
    decimals = ns < 9.995 ? 2 : 1;
  snprintf(figure.text, sizeof figure.text, "%.*f %s", decimals, ns, units[unit]);
  return figure;
}

void print_time(FILE *out, const char *preposition, uint64_t ns) {
  char text[64];
  struct tm parts;
  localtime_r(&(time_t){(time_t)(ns / NS_PER_S)}, &parts);
  strftime(text, sizeof text, "%F %T %Z", &parts);
  fprintf(out, "%s %s", preposition, text);
}
