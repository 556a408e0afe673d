#include "symbolizer/demangle.h"

#include "base/util.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#define PACK_SUBSTITUTIONS_MAX 32
#define CONVERSIONS_MAX 8
#define BINDER_DIGITS_MAX 2

struct output {
  char *text;
  size_t length;
  jmp_buf full;
};

/* A short name can expand to gigabytes. These demanglers keep their state on the stack, and a
 * jump is the only way to stop them. */
static void append(const char *text, size_t length, void *context) {
  struct output *output = context;
  if (!length)
    return;
  size_t taken = SMALLER(length, SYMBOL_NAME_MAX - 1 - output->length);
  memcpy(output->text + output->length, text, taken);
  output->length += taken;
  output->text[output->length] = '\0';
  if (taken < length)
    longjmp(output->full, 1);
}

/* libiberty takes exponential time, and prints nothing meanwhile, to search a parameter pack
 * through nested substitutions or to backtrack over nested conversion operators. So the name is
 * cut where either could begin to matter, which is nearly always among the unread parameters. */
static size_t affordable_cplus_length(const char *name) {
  size_t substitutions = 0, conversions = 0, length = 0;
  bool pack = false;
  for (const char *at = name; *at; at++, length++) {
    pack |= !strncmp(at, "Dp", 2) || !strncmp(at, "sp", 2) || !strncmp(at, "sZ", 2) ||
            !strncmp(at, "sP", 2);
    conversions += !strncmp(at, "cv", 2);
    substitutions += at[0] == 'S' && (at[1] == '_' || isdigit((unsigned char)at[1]) ||
                                      isupper((unsigned char)at[1]));
    if (conversions > CONVERSIONS_MAX || (pack && substitutions > PACK_SUBSTITUTIONS_MAX))
      break;
  }
  return length;
}

/* It also counts up to the number of lifetimes that a Rust binder claims, however great. */
static bool has_huge_binder(const char *name) {
  for (const char *at = name; (at = strchr(at + 1, 'G'));) {
    size_t digits = 0;
    while (isalnum((unsigned char)at[1 + digits]))
      digits++;
    if ((at[-1] == 'F' || at[-1] == 'D') && digits > BINDER_DIGITS_MAX && at[1 + digits] == '_')
      return true;
  }
  return false;
}

static bool run_demanglers(const char *name, struct output *output) {
  if (name[1] == 'R')
    return !has_huge_binder(name) && rust_demangle_callback(name, 0, append, output);
  /* Rust's older scheme is valid C++ too, so it goes first. */
  if (rust_demangle_callback(name, 0, append, output))
    return true;
  char affordable[SYMBOL_NAME_MAX];
  snprintf(affordable, sizeof affordable, "%.*s", (int)affordable_cplus_length(name), name);
  output->length = 0;
  return cplus_demangle_v3_callback(affordable, 0, append, output);
}

void demangle(const char *name, char ret[SYMBOL_NAME_MAX]) {
  struct output output = {.text = ret};
  if (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')) {
    if (setjmp(output.full))
      return;
    if (run_demanglers(name, &output) && output.length)
      return;
  }
  snprintf(ret, SYMBOL_NAME_MAX, "%s", name);
}
