#include "output/reports/names.h"

#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

#define ELLIPSIS "..."

/* One character as it is shown. */
struct glyph {
  char text[MB_LEN_MAX];
  size_t size, columns;
};

static locale_t utf8;

static void load_utf8(void) {
  utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* These are printable, but they reorder the text around them (Unicode's Bidi_Control). */
static bool changes_direction(wchar_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x202a && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

/* False unless `text` starts with a printable character. */
static bool measure_multibyte(const char *text, struct glyph *ret) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_utf8);
  locale_t before = uselocale(utf8);
  wchar_t code;
  ret->size = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
  int columns = ret->size > 4 || changes_direction(code) ? -1 : wcwidth(code);
  uselocale(before);
  ret->columns = (size_t)columns;
  return columns >= 0;
}

/* A name that spells out an escape must not read the same as one that needs it. */
static bool is_plain_ascii(const char *text, char separator) {
  return *text >= ' ' && *text <= '~' && *text != separator && (*text != '\\' || text[1] != 'x');
}

static struct glyph take_glyph(const char **name, char separator) {
  const char *text = *name;
  unsigned char byte = (unsigned char)text[0];
  struct glyph glyph = {.size = 1, .columns = 1};
  bool plain = byte >= 0x80 ? measure_multibyte(text, &glyph) : is_plain_ascii(text, separator);
  *name += plain ? glyph.size : 1;
  if (plain)
    memcpy(glyph.text, text, glyph.size);
  else
    glyph.size = glyph.columns = (size_t)sprintf(glyph.text, "\\x%02x", byte);
  return glyph;
}

void name_print(FILE *out, const char *name, char separator) {
  for (;;) {
    const char *run = name;
    while (is_plain_ascii(name, separator))
      name++;
    fwrite_unlocked(run, 1, (size_t)(name - run), out);
    if (!*name)
      return;
    struct glyph glyph = take_glyph(&name, separator);
    fwrite_unlocked(glyph.text, 1, glyph.size, out);
  }
}

size_t name_columns(const char *name) {
  size_t columns = 0;
  while (*name)
    columns += take_glyph(&name, '\0').columns;
  return columns;
}

size_t name_print_within(FILE *out, const char *name, size_t columns) {
  const char *ending = name_columns(name) > columns ? ELLIPSIS : "";
  size_t used = strlen(ending);
  while (*name) {
    struct glyph glyph = take_glyph(&name, '\0');
    if (used + glyph.columns > columns)
      break;
    used += glyph.columns;
    fwrite(glyph.text, 1, glyph.size, out);
  }
  fputs(ending, out);
  return used;
}

void name_escape(const char *name, char *ret, size_t size) {
  size_t used = 0;
  while (*name) {
    struct glyph glyph = take_glyph(&name, '\0');
    if (used + glyph.size >= size)
      break;
    memcpy(ret + used, glyph.text, glyph.size);
    used += glyph.size;
  }
  ret[used] = '\0';
}
