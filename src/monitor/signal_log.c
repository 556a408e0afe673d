#include "monitor/signal_log.h"

#include "base/clock.h"
#include "base/log.h"

#include <stdio.h>
#include <string.h>

/* A reason that holds a changing figure must not fill the log. */
#define REWORDING_SPACING_NS (600 * NS_PER_S)

static bool same_diagnosis(const struct diagnosis *a, const struct diagnosis *b) {
  return a->state == b->state && strcmp(a->reason, b->reason) == 0 &&
         strcmp(a->remedy, b->remedy) == 0;
}

static void write_line(const char *names, const struct diagnosis *diagnosis) {
  const char *separator = diagnosis->remedy[0] ? ". Remedy: " : "";
  if (diagnosis->state == SIGNAL_WORKING)
    log_message(LOG_LEVEL_INFO, "%s: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
  else if (diagnosis->state == SIGNAL_UNSUPPORTED)
    log_message(LOG_LEVEL_NOTICE, "%s not available: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
  else if (diagnosis->state == SIGNAL_BROKEN)
    log_message(LOG_LEVEL_WARNING, "%s not working: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
}

/* Another signal may have met the same cause an interval earlier. */
static bool was_told(const struct signal_log *log, const struct diagnosis *news) {
  for (int signal = 0; signal < SIGNAL_COUNT; signal++)
    if (same_diagnosis(&log->logged[signal], news))
      return true;
  return false;
}

void signal_log_update(struct signal_log *log, const struct diagnosis signals[SIGNAL_COUNT]) {
  uint64_t now_ns = clock_monotonic_ns();
  for (int first = 0; first < SIGNAL_COUNT; first++) {
    const struct diagnosis *news = &signals[first];
    if (same_diagnosis(news, &log->logged[first]) ||
        (news->state == log->logged[first].state &&
         now_ns - log->logged_at_ns[first] < REWORDING_SPACING_NS))
      continue;
    char names[128] = "";
    bool told = was_told(log, news);
    for (int signal = first; signal < SIGNAL_COUNT; signal++) {
      if (!same_diagnosis(&signals[signal], news))
        continue;
      size_t used = strlen(names);
      snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", signal_name(signal));
      log->logged[signal] = *news;
      log->logged_at_ns[signal] = now_ns;
    }
    if (!told)
      write_line(names, news);
  }
}
