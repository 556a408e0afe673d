#include "counters/ignored_settings.h"

#include "base/log.h"

void diagnosis_warn(const struct diagnosis *diagnosis) {
  log_message(LOG_LEVEL_WARNING, "%s%s%s", diagnosis->reason,
              *diagnosis->remedy ? ". Remedy: " : "", diagnosis->remedy);
}

void ignored_settings_add(struct ignored_settings *ignored, const char *setting, const char *value,
                          const struct diagnosis *why) {
  if (!ignored)
    return;
  struct diagnosis diagnosis;
  diagnosis_set(&diagnosis, FEATURE_BROKEN, "%s \"%s\" is left out: %s", setting, value,
                why->reason);
  diagnosis_set_remedy(&diagnosis, "%s", why->remedy);
  if (ignored->any)
    diagnosis_warn(&diagnosis);
  else
    *ignored = (struct ignored_settings){.any = true, .first = diagnosis};
}
