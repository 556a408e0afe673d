#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static void log_to_standard_error(enum log_level level, const char *message) {
  if (level != LOG_LEVEL_INFO)
    fprintf(stderr, "cpustall: %s\n", message);
}

static log_sink *current_sink = log_to_standard_error;
static bool debug_enabled;

void log_set_sink(log_sink *sink) {
  current_sink = sink;
}

void log_enable_debug(void) {
  debug_enabled = true;
}

void log_message(enum log_level level, const char *format, ...) {
  if (level == LOG_LEVEL_DEBUG && !debug_enabled)
    return;
  char message[1000];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  for (char *at = message; *at; at++)
    if ((unsigned char)*at < ' ' || *at == 0x7f)
      *at = '?';
  current_sink(level, message);
}
