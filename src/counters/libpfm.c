#include "counters/libpfm.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* libpfm4 encodes for a PMU that it did not detect only if it finds a variable set as it starts.
 * setenv would race with other threads' getenv and pass to child processes, so libpfm4 is lent a
 * copy of the environment. The copy is kept, since another thread may still be reading it. */
static void start_library(void) {
  static char setting[] = "LIBPFM_ENCODE_INACTIVE=1", **lent;
  if (lent)
    return;
  char **original = environ;
  size_t count = 0, kept = 0;
  while (original && original[count])
    count++;
  lent = calloc(count + 2, sizeof *lent);
  if (!lent)
    return;
  lent[kept++] = setting;
  for (size_t i = 0; i < count; i++)
    if (!starts_with(original[i], "LIBPFM_"))
      lent[kept++] = original[i];
  environ = lent;
  pfm_initialize();
  environ = original;
}

static void enter(void) {
  pthread_mutex_lock(&lock);
  start_library();
}

static void leave(void) {
  pthread_mutex_unlock(&lock);
}

/* Start `*position` at 0. */
static bool next_table(int *position, pfm_pmu_info_t *ret) {
  while (*position < PFM_PMU_MAX) {
    *ret = (pfm_pmu_info_t){.size = sizeof *ret};
    if (pfm_get_pmu_info((pfm_pmu_t)(*position)++, ret) == PFM_SUCCESS)
      return true;
  }
  return false;
}

static bool find_table(const char *table, pfm_pmu_info_t *ret) {
  for (int position = 0; next_table(&position, ret);)
    if (strcasecmp(ret->name, table) == 0)
      return true;
  return false;
}

bool libpfm_has_table(const char *table) {
  pfm_pmu_info_t info;
  enter();
  bool found = find_table(table, &info);
  leave();
  return found;
}

const char *libpfm_detected_table(void) {
  const char *name = NULL;
  pfm_pmu_info_t info;
  enter();
  /* The table of Intel's few architectural events is present beside a model's own. */
  for (int position = 0; next_table(&position, &info);)
    if (info.is_present && info.type == PFM_PMU_TYPE_CORE &&
        (!name || strcmp(name, "ix86arch") == 0))
      name = info.name;
  leave();
  return name;
}

/* Intel's first dot starts the unit mask, and libpfm4 spells the later ones as underscores. */
static void respell(char *name) {
  char separator = ':';
  for (char *dot = strchr(name, '.'); dot; dot = strchr(dot, '.')) {
    *dot = separator;
    separator = '_';
  }
}

/* libpfm4 spells an event in full as PMU::EVENT:MASK:modifier=value. */
static void copy_plain_name(const char *full, char *ret, size_t size) {
  const char *start = strstr(full, "::"), *name = start ? start + 2 : full;
  const char *equals = strchr(name, '=');
  const char *end = equals ? memrchr(name, ':', equals - name) : NULL;
  snprintf(ret, size, "%.*s", (int)(end ? (size_t)(end - name) : strlen(name)), name);
}

static int encode(const char *table, const char *name, struct libpfm_event *ret) {
  char spelling[2 * EVENT_NAME_MAX + 3];
  CLEANUP_FREE char *full = NULL;
  struct perf_event_attr attr = {.size = sizeof attr};
  pfm_perf_encode_arg_t argument = {.attr = &attr, .fstr = &full, .size = sizeof argument};
  snprintf(spelling, sizeof spelling, "%s::%s", table, name);
  respell(spelling);
  int status =
      pfm_get_os_event_encoding(spelling, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
  if (status != PFM_SUCCESS)
    return status == PFM_ERR_NOMEM ? -ENOMEM : -ENOENT;
  ret->code = (struct event_code){.type = attr.type,
                                  .config = attr.config,
                                  .config1 = attr.config1,
                                  .config2 = attr.config2,
                                  .exclude_user = attr.exclude_user,
                                  .exclude_kernel = attr.exclude_kernel};
  copy_plain_name(full ? full : name, ret->name, sizeof ret->name);
  return 0;
}

int libpfm_encode(const char *table, const char *name, struct libpfm_event *ret) {
  enter();
  int error = encode(table, name, ret);
  leave();
  return error;
}

bool libpfm_knows(const char *name) {
  bool known = false;
  struct libpfm_event event;
  pfm_pmu_info_t info;
  enter();
  for (int position = 0; !known && next_table(&position, &info);)
    known = info.type == PFM_PMU_TYPE_CORE && encode(info.name, name, &event) == 0;
  leave();
  return known;
}

static void offer_event(int index, struct nearest *nearest) {
  pfm_event_info_t event = {.size = sizeof event};
  if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
    return;
  bool has_masks = false;
  for (int i = 0; i < event.nattrs; i++) {
    char name[EVENT_NAME_MAX + 1];
    pfm_event_attr_info_t mask = {.size = sizeof mask};
    if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
        mask.type != PFM_ATTR_UMASK)
      continue;
    has_masks = true;
    snprintf(name, sizeof name, "%s.%s", event.name, mask.name);
    nearest_offer(nearest, name);
  }
  if (!has_masks || event.equiv)
    nearest_offer(nearest, event.name);
}

void libpfm_offer_names(const char *table, struct nearest *nearest) {
  pfm_pmu_info_t info;
  enter();
  if (find_table(table, &info))
    for (int index = info.first_event; index != -1; index = pfm_get_event_next(index))
      offer_event(index, nearest);
  leave();
}
