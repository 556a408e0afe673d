#include "counters/troubles.h"

#include "base/log.h"

void troubles_log(const struct diagnosis *trouble) {
  log_message(LOG_LEVEL_WARNING, "%s%s%s", trouble->reason, *trouble->remedy ? ". Remedy: " : "",
              trouble->remedy);
}

void troubles_add(struct troubles *troubles, const char *setting, const char *value,
                  const struct diagnosis *why) {
  if (!troubles)
    return;
  struct diagnosis trouble;
  diagnosis_set(&trouble, SIGNAL_BROKEN, "%s \"%s\" is left out: %s", setting, value, why->reason);
  diagnosis_set_remedy(&trouble, "%s", why->remedy);
  if (troubles->any)
    troubles_log(&trouble);
  else
    *troubles = (struct troubles){.any = true, .first = trouble};
}
