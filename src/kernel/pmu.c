#include "kernel/pmu.h"

#include "base/file.h"
#include "kernel/cpus.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define TERMS_MAX 256

static bool has_file(const struct pmu *pmu, const char *folder, const char *name) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s/%s", pmu->directory, folder, name);
  return access(path, F_OK) == 0;
}

/* Uncore PMUs have a file "cpumask" in place of "cpus". */
static bool describe_core_pmu(const char *devices, const char *name, struct pmu *ret) {
  int64_t type;
  if (snprintf(ret->name, sizeof ret->name, "%s", name) >= (int)sizeof ret->name)
    return false;
  snprintf(ret->directory, sizeof ret->directory, "%s/%s", devices, name);
  if ((strcmp(name, "cpu") != 0 && !has_file(ret, ".", "cpus")) ||
      file_read_integer(&type, "%s/type", ret->directory) < 0)
    return false;
  ret->type = (uint32_t)type;
  return true;
}

/* The P-cores keep the type that "cpu" has elsewhere, which is the lowest. */
static int compare_types(const void *a, const void *b) {
  const struct pmu *left = a;
  const struct pmu *right = b;
  if (left->type == right->type)
    return 0;
  return left->type < right->type ? -1 : 1;
}

int pmus_find(const char *devices, struct pmu ret[PMUS_MAX]) {
  DIR *directory = opendir(devices);
  if (!directory)
    return errno == ENOMEM ? -ENOMEM : 0;
  int count = 0;
  for (struct dirent *entry = readdir(directory); entry && count < PMUS_MAX;
       entry = readdir(directory))
    if (entry->d_name[0] != '.' && describe_core_pmu(devices, entry->d_name, &ret[count]))
      count++;
  closedir(directory);
  qsort(ret, count, sizeof *ret, compare_types);
  return count;
}

bool pmu_has_cpu(const struct pmu *pmu, int cpu) {
  char path[PATH_MAX];
  struct cpu_list cpus;
  if (strcmp(pmu->name, "cpu") == 0)
    return true;
  snprintf(path, sizeof path, "%s/cpus", pmu->directory);
  return cpu_list_read(path, &cpus) == 0 && cpu_list_has(&cpus, cpu);
}

bool pmu_is_efficiency_core(const struct pmu *pmu) {
  return strcmp(pmu->name, "cpu_atom") == 0 || strcmp(pmu->name, "cpu_lowpower") == 0;
}

int pmu_max_precise(const struct pmu *pmu) {
  int64_t level;
  return file_read_integer(&level, "%s/caps/max_precise", pmu->directory) < 0 ? -1 : (int)level;
}

int pmu_rotation_interval_ms(const struct pmu *pmu) {
  int64_t interval_ms;
  if (file_read_integer(&interval_ms, "%s/" PMU_ROTATION_FILE, pmu->directory) < 0)
    return -1;
  return (int)interval_ms;
}

static bool is_file_name(const char *name) {
  return *name && !strpbrk(name, "./");
}

bool pmu_has_event(const struct pmu *pmu, const char *name) {
  return is_file_name(name) && has_file(pmu, "events", name);
}

static uint64_t *find_word(struct event_code *code, const char *name) {
  if (strcmp(name, "config") == 0)
    return &code->config;
  if (strcmp(name, "config1") == 0)
    return &code->config1;
  return strcmp(name, "config2") == 0 ? &code->config2 : NULL;
}

/* A format file reads "config:0-7,32-35": the bits that take the value, lowest first. */
static int set_field(const struct pmu *pmu, const char *field, uint64_t value,
                     struct event_code *code) {
  char format[128];
  struct cpu_list bits;
  uint64_t *word = find_word(code, field);
  if (word) {
    *word = value;
    return 0;
  }
  if (!is_file_name(field) ||
      file_read_line(format, sizeof format, "%s/format/%s", pmu->directory, field) < 0)
    return -ENOENT;
  char *ranges = format;
  word = find_word(code, strsep(&ranges, ":"));
  if (!word || !ranges || cpu_list_parse(ranges, &bits) < 0 || cpu_list_next(&bits, 64) >= 0)
    return -ENOENT;
  cpu_list_for_each (bit, &bits) {
    *word &= ~(UINT64_C(1) << bit);
    *word |= (value & 1) << bit;
    value >>= 1;
  }
  return value ? -EINVAL : 0;
}

static int set_term(const struct pmu *pmu, char *term, struct event_code *code) {
  const char *field = strsep(&term, "=");
  if (!term)
    return set_field(pmu, field, 1, code);
  char *end;
  errno = 0;
  uint64_t value = strtoull(term, &end, strncasecmp(term, "0x", 2) == 0 ? 16 : 10);
  if (end == term || *end || errno)
    return -EINVAL;
  return set_field(pmu, field, value, code);
}

static int set_named_event(const struct pmu *pmu, const char *name, struct event_code *code) {
  char terms[TERMS_MAX];
  int error = file_read_line(terms, sizeof terms, "%s/events/%s", pmu->directory, name);
  for (char *rest = terms; error == 0 && rest;)
    error = set_term(pmu, strsep(&rest, ","), code);
  return error;
}

int pmu_encode(const struct pmu *pmu, const char *terms, struct event_code *ret) {
  char copy[TERMS_MAX];
  struct event_code code = {.type = pmu->type};
  int error = snprintf(copy, sizeof copy, "%s", terms) < (int)sizeof copy ? 0 : -EINVAL;
  for (char *rest = copy; error == 0 && rest;) {
    char *term = strsep(&rest, ",");
    if (pmu_has_event(pmu, term))
      error = set_named_event(pmu, term, &code);
    else
      error = set_term(pmu, term, &code);
  }
  if (error == 0)
    *ret = code;
  return error;
}
