#include "monitor/feature_log.h"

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
  if (diagnosis->state == FEATURE_WORKING)
    log_message(LOG_LEVEL_INFO, "%s: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
  else if (diagnosis->state == FEATURE_UNSUPPORTED)
    log_message(LOG_LEVEL_NOTICE, "%s not available: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
  else if (diagnosis->state == FEATURE_BROKEN)
    log_message(LOG_LEVEL_WARNING, "%s not working: %s%s%s", names, diagnosis->reason, separator,
                diagnosis->remedy);
}

/* Another feature may have met the same cause an interval earlier. */
static bool was_told(const struct feature_log *log, const struct diagnosis *diagnosis) {
  for (int feature = 0; feature < FEATURE_COUNT; feature++)
    if (same_diagnosis(&log->logged[feature], diagnosis))
      return true;
  return false;
}

void feature_log_update(struct feature_log *log, const struct diagnosis features[FEATURE_COUNT]) {
  uint64_t now_ns = clock_monotonic_ns();
  for (int first = 0; first < FEATURE_COUNT; first++) {
    const struct diagnosis *diagnosis = &features[first];
    bool same_state = diagnosis->state == log->logged[first].state;
    bool logged_lately = now_ns - log->logged_at_ns[first] < REWORDING_SPACING_NS;
    if (same_diagnosis(diagnosis, &log->logged[first]) || (same_state && logged_lately))
      continue;
    char names[128] = "";
    bool told = was_told(log, diagnosis);
    for (int feature = first; feature < FEATURE_COUNT; feature++) {
      if (!same_diagnosis(&features[feature], diagnosis))
        continue;
      size_t used = strlen(names);
      snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", feature_name(feature));
      log->logged[feature] = *diagnosis;
      log->logged_at_ns[feature] = now_ns;
    }
    if (!told)
      write_line(names, diagnosis);
  }
}
