#include "bandwidth/controllers.h"

#include "base/file.h"
#include "kernel/pmu.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

/* Codes, because sysfs names no events on AMD, nor on Granite Rapids in all kernels. Intel's are
 * UNC_M_CAS_COUNT in its uncore lists, and AMD's are umc_cas_cmd in perf's. */
static const struct controller_kind kinds[] = {
    /* Ice Lake-SP and -D */
    {.cpus = "GenuineIntel-6-6[AC]-*",
     .pmu = "uncore_imc",
     .module = "intel_uncore",
     .event_count = 2,
     .events = {{DIRECTION_READ, 0x0f04}, {DIRECTION_WRITE, 0x3004}}},
    /* Sapphire and Emerald Rapids */
    {.cpus = "GenuineIntel-6-[8C]F-*",
     .pmu = "uncore_imc",
     .module = "intel_uncore",
     .event_count = 2,
     .events = {{DIRECTION_READ, 0xcf05}, {DIRECTION_WRITE, 0xf005}}},
    /* Granite Rapids counts the two halves of a DDR5 channel apart. */
    {.cpus = "GenuineIntel-6-A[DE]-*",
     .pmu = "uncore_imc",
     .module = "intel_uncore",
     .event_count = 4,
     .events = {{DIRECTION_READ, 0xcf05},
                {DIRECTION_READ, 0xcf06},
                {DIRECTION_WRITE, 0xf005},
                {DIRECTION_WRITE, 0xf006}}},
    /* Zen 4 and 5 */
    {.cpus = "AuthenticAMD-@(25-[16-9A]?|26-?|26-[12467]?)-*",
     .pmu = "amd_umc",
     .module = "amd_uncore",
     .event_count = 2,
     .events = {{DIRECTION_READ, 0x10a}, {DIRECTION_WRITE, 0x20a}}},
};

const struct controller_kind *controller_kind_of(const struct cpu_id *cpu) {
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
    if (fnmatch(kinds[i].cpus, cpu->signature, FNM_EXTMATCH) == 0)
      return &kinds[i];
  return NULL;
}

/* Only a number may follow: uncore_imc_free_running_N has other events. */
static bool is_channel(const struct controller_kind *kind, const char *name) {
  if (!starts_with(name, kind->pmu))
    return false;
  const char *rest = name + strlen(kind->pmu);
  return rest[0] == '\0' || (rest[0] == '_' && rest[1 + strspn(rest + 1, "0123456789")] == '\0');
}

static int describe(const char *name, struct controller_pmu *ret) {
  int64_t type;
  int error = file_read_integer(&type, PMU_DEVICES "/%s/type", name);
  if (error < 0)
    return error;
  ret->type = (uint32_t)type;
  char path[PATH_MAX];
  snprintf(path, sizeof path, PMU_DEVICES "/%s/cpumask", name);
  return cpu_list_read(path, &ret->cpus);
}

int controllers_visit(const struct controller_kind *kind, controller_visitor *visit,
                      void *context) {
  DIR *directory = opendir(PMU_DEVICES);
  if (!directory)
    return errno == ENOENT ? 0 : negative_errno();
  int error = 0;
  for (struct dirent *entry = readdir(directory); entry && error == 0; entry = readdir(directory)) {
    struct controller_pmu pmu;
    if (!is_channel(kind, entry->d_name))
      continue;
    error = describe(entry->d_name, &pmu);
    if (error == 0)
      error = visit(&pmu, context);
  }
  closedir(directory);
  return error;
}

static int stop_at_first(const struct controller_pmu *pmu, void *context) {
  (void)pmu;
  (void)context;
  return -EEXIST;
}

bool controllers_are_absent(const struct controller_kind *kind) {
  return controllers_visit(kind, stop_at_first, NULL) == 0;
}
