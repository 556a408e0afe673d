#include "output/reports/selection.h"

#include "output/reports/formats.h"
#include "output/reports/refusal.h"
#include "output/reports/services.h"

#include <fnmatch.h>

void selection_deinit(struct selection *selection) {
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++)
    string_list_deinit(&selection->globs[kind]);
}

bool selection_narrows(const struct selection *selection) {
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++)
    if (selection->globs[kind].count)
      return true;
  return false;
}

const char *label_kind_name(enum label_kind kind) {
  static const char *const names[LABEL_KINDS] = {
      [LABEL_CGROUP] = "cgroup", [LABEL_PROCESS] = "process", [LABEL_THREAD] = "thread"};
  return names[kind];
}

/* Whether the glob matches whole directories from the start of the path. systemd escapes with
 * backslashes, so here they are ordinary characters. */
static bool matches_start(const char *glob, const char *path) {
  return fnmatch(glob, path, FNM_PATHNAME | FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
}

static bool matches_anywhere(const char *glob, const char *path) {
  for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
    if (matches_start(glob, slash + 1))
      return true;
  return matches_start(glob, path);
}

static bool matches_cgroup(const char *glob, const char *cgroup) {
  if (strcmp(glob, PROFILE_ROOT_CGROUP) == 0)
    return strcmp(cgroup, PROFILE_ROOT_CGROUP) == 0;
  if (glob[0] == '/')
    return matches_start(glob + 1, cgroup);
  if (matches_anywhere(glob, cgroup))
    return true;
  char name[SERVICE_NAME_SIZE];
  service_name(cgroup, name);
  return matches_anywhere(glob, name);
}

static bool matches(enum label_kind kind, const char *glob, const char *label) {
  if (!label[0])
    return false;
  if (kind == LABEL_CGROUP)
    return matches_cgroup(glob, label);
  /* A name such as "[unknown]" can be given as it is shown. */
  return strcmp(glob, label) == 0 || fnmatch(glob, label, FNM_NOESCAPE) == 0;
}

static const char *label_text(const struct profile *profile, enum label_kind kind, uint32_t text) {
  return kind == LABEL_PROCESS ? process_name(profile, text) : profile_text(profile, text);
}

static bool keeps_label(const struct selection *selection, const struct profile *profile,
                        enum label_kind kind, uint32_t text) {
  const struct string_list *globs = &selection->globs[kind];
  for (size_t i = 0; i < globs->count; i++)
    if (matches(kind, globs->items[i], label_text(profile, kind, text)))
      return true;
  return !globs->count;
}

bool selection_keeps(const struct selection *selection, const struct profile *profile,
                     const struct stack_labels *labels) {
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++)
    if (!keeps_label(selection, profile, kind, label_of(labels, kind)))
      return false;
  return true;
}

struct label_matches *selection_match(const struct selection *selection,
                                      const struct profile *profile) {
  struct label_matches *by_text = calloc(profile->texts.count, sizeof *by_text);
  if (!by_text)
    return NULL;
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct stack_labels labels = profile_stack_at(profile, id).labels;
    for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++)
      by_text[label_of(&labels, kind)].as[kind] = true;
  }
  for (uint32_t text = 0; text < profile->texts.count; text++)
    for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++)
      if (by_text[text].as[kind])
        by_text[text].as[kind] = keeps_label(selection, profile, kind, text);
  return by_text;
}

struct label_use {
  const char *label;
  uint64_t samples;
};

static int most_samples_first(const void *left, const void *right) {
  const struct label_use *a = left, *b = right;
  if (a->samples != b->samples)
    return a->samples > b->samples ? -1 : 1;
  return strcmp(a->label, b->label);
}

/* The labels of a kind that stacks have, busiest first. The caller frees them. */
static struct label_use *list_labels(const struct profile *profile, enum label_kind kind,
                                     size_t *ret_count) {
  struct label_use *uses = calloc(profile->texts.count, sizeof *uses);
  if (!uses)
    return NULL;
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct profile_stack stack = profile_stack_at(profile, id);
    uses[label_of(&stack.labels, kind)].samples += stack.samples;
  }
  size_t count = 0;
  for (uint32_t text = 0; text < profile->texts.count; text++) {
    struct label_use use = {label_text(profile, kind, text), uses[text].samples};
    if (use.samples && use.label[0])
      uses[count++] = use;
  }
  qsort(uses, count, sizeof *uses, most_samples_first);
  *ret_count = count;
  return uses;
}

static int refuse(const char *where, enum label_kind kind, const char *glob,
                  const struct label_use *uses, size_t count, struct problem *problem) {
  struct refusal refusal = refusal_begin(problem, where, label_kind_name(kind), glob);
  __attribute__((cleanup(intern_deinit))) struct intern listed;
  intern_init(&listed, 0, SIZE_MAX);
  for (size_t i = 0; i < count; i++) {
    char service[SERVICE_NAME_SIZE];
    const char *name = uses[i].label;
    if (kind == LABEL_CGROUP) {
      service_name(name, service);
      name = service;
    }
    uint32_t id;
    if (intern_add(&listed, name, strlen(name), &id) != 0)
      refusal_list(&refusal, name);
  }
  return refusal_end(&refusal);
}

static bool matches_any(enum label_kind kind, const char *glob, const struct label_use *uses,
                        size_t count) {
  for (size_t i = 0; i < count; i++)
    if (matches(kind, glob, uses[i].label))
      return true;
  return false;
}

static int check(const struct selection *selection, const struct profile *profile, bool is_baseline,
                 struct problem *problem) {
  for (enum label_kind kind = 0; kind < LABEL_KINDS; kind++) {
    const struct string_list *globs = &selection->globs[kind];
    if (!globs->count)
      continue;
    size_t count;
    CLEANUP_FREE struct label_use *uses = list_labels(profile, kind, &count);
    if (!uses)
      return problem_set(problem, -ENOMEM, "%s", strerror(ENOMEM));
    if (is_baseline && !count && profile->stacks.count)
      return refuse("baseline", kind, globs->items[0], uses, count, problem);
    for (size_t i = 0; !is_baseline && i < globs->count; i++)
      if (!matches_any(kind, globs->items[i], uses, count))
        return refuse("recording", kind, globs->items[i], uses, count, problem);
  }
  return 0;
}

int selection_check(const struct selection *selection, const struct profile *profile,
                    struct problem *problem) {
  return check(selection, profile, false, problem);
}

int selection_check_baseline(const struct selection *selection, const struct profile *profile,
                             struct problem *problem) {
  return check(selection, profile, true, problem);
}
