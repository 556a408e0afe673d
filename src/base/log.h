/* Messages go to standard error until the plugin routes them to collectd. Any thread may log. */
#pragma once

#include "base/util.h"

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARNING, LOG_LEVEL_NOTICE, LOG_LEVEL_INFO };

typedef void log_sink(enum log_level level, const char *message);

/* Call before any thread starts. */
void log_set_sink(log_sink *sink);
/* Control characters become '?', so a name from outside cannot forge a line. */
void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
