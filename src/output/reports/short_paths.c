#include "output/reports/short_paths.h"

/* Goes back from the start of one part of a path to that of the part before. */
static const char *one_part_more(const char *path, const char *tail) {
  if (tail > path)
    tail--;
  while (tail > path && tail[-1] != '/')
    tail--;
  return tail;
}

static bool ends_with_parts(const char *path, const char *tail) {
  size_t length = strlen(path), tail_length = strlen(tail);
  if (length < tail_length)
    return false;
  const char *end = path + length - tail_length;
  return strcmp(end, tail) == 0 && (end == path || end[-1] == '/');
}

void short_paths_set(struct chart *chart) {
  if (!chart->count)
    return;
  struct bar *end = chart->bars + chart->count;
  for (struct bar *bar = chart->bars; bar < end; bar++) {
    const char *tail = one_part_more(bar->file, one_part_more(bar->file, strchr(bar->file, '\0')));
    for (const struct bar *other = chart->bars; other < end; other++)
      while (other->file != bar->file && tail > bar->file && ends_with_parts(other->file, tail))
        tail = one_part_more(bar->file, tail);
    bar->short_file = tail;
  }
}
