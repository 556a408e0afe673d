/* Messages go to standard error until the plugin routes them to collectd. Any thread may log. */
#pragma once

#include "base/util.h"

enum log_level {
  LOG_LEVEL_ERROR,
  LOG_LEVEL_WARNING,
  LOG_LEVEL_NOTICE,
  LOG_LEVEL_INFO,
  LOG_LEVEL_DEBUG,
};

typedef void log_sink(enum log_level level, const char *message);

/* Call these two before any thread starts. */
void log_set_sink(log_sink *sink);
/* Without it, messages of LOG_LEVEL_DEBUG are dropped. */
void log_enable_debug(void);
/* Control characters become '?', so a name from outside cannot forge a line. */
void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
