#include "counters/events.h"

#include "counters/libpfm.h"

#include <errno.h>
#include <string.h>

/* perf's names that libpfm4 lacks or that the built-in models use, so that they never need it. */
static const struct generic_event {
  const char *name;
  uint32_t type;
  uint64_t config;
} generic_events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
};

/* Fields of the x86 event select register, which Intel and AMD lay out alike. */
static const struct {
  enum modifier modifier;
  unsigned shift;
  uint64_t mask;
} select_fields[] = {
    {MODIFIER_EDGE, 18, 1},
    {MODIFIER_ANY_THREAD, 21, 1},
    {MODIFIER_INVERT, 23, 1},
    {MODIFIER_CMASK, 24, 0xff},
};

static bool is_generic_hardware(const struct event_code *code) {
  return code->type == PERF_TYPE_HARDWARE || code->type == PERF_TYPE_HW_CACHE;
}

static const struct generic_event *find_common(const char *name) {
  for (size_t i = 0; i < ARRAY_LENGTH(generic_events); i++)
    if (strcasecmp(generic_events[i].name, name) == 0)
      return &generic_events[i];
  return NULL;
}

static int find_generic_code(const struct event_name *name, struct event_code *ret) {
  const struct generic_event *common = find_common(name->base);
  if (common) {
    *ret = (struct event_code){.type = common->type, .config = common->config};
    return 0;
  }
  struct libpfm_event found;
  int error = libpfm_encode(LIBPFM_GENERIC, name->base, &found);
  if (error == 0)
    *ret = found.code;
  return error;
}

static int find_generic(const struct pmu_events *events, const struct event_name *name,
                        struct event_code *ret) {
  int error = find_generic_code(name, ret);
  if (error < 0)
    return error;
  if (is_generic_hardware(ret) != (events->pmu != NULL))
    return -ENOENT;
  if (events->pmu && events->is_hybrid)
    ret->config |= (uint64_t)events->pmu->type << PERF_PMU_TYPE_SHIFT;
  return 0;
}

static const char *libpfm_table(const struct pmu_events *events) {
  if (!events->pmu)
    return NULL;
  const struct string_list *tables = &events->model->libpfm_pmus;
  for (size_t i = 0; i < tables->count; i++)
    if (libpfm_has_table(tables->items[i]))
      return tables->items[i];
  /* We could not tell which kind of core a detected table is for. */
  return tables->count || events->is_hybrid ? NULL : libpfm_detected_table();
}

static bool names_this_table(const struct pmu_events *events, const struct event_name *name) {
  const char *table = *name->pmu ? libpfm_table(events) : NULL;
  return !*name->pmu || (table && strcasecmp(table, name->pmu) == 0);
}

static const char *find_definition(const struct pmu_events *events, const char *name) {
  const char *spelling = dictionary_get(events->listed, name);
  return spelling ? spelling : dictionary_get(&events->model->events, name);
}

static int find_terms(const struct pmu_events *events, const struct event_name *name,
                      struct event_code *ret, struct problem *problem) {
  if (!events->pmu || (strcmp(name->pmu, events->pmu->name) != 0 &&
                       (strcmp(name->pmu, "cpu") != 0 || pmu_is_efficiency_core(events->pmu))))
    return -ENOENT;
  int error = pmu_encode(events->pmu, name->base, ret);
  if (error == 0)
    return 0;
  if (error == -ENOENT)
    return problem_set(problem, -EINVAL, "a term is not in %s/format", events->pmu->directory);
  return problem_set(problem, -EINVAL, "a term's value is no number, or too large for its field");
}

/* The spellings that a model or a list may define a name by, apart from libpfm4's own. */
static int find_code(const struct pmu_events *events, const struct event_name *name,
                     struct event_code *ret, struct problem *problem) {
  uint64_t raw;
  if (name->is_terms)
    return find_terms(events, name, ret, problem);
  if (*name->pmu)
    return strcasecmp(name->pmu, LIBPFM_GENERIC) == 0 ? find_generic(events, name, ret) : -ENOENT;
  if (event_name_raw_code(name, &raw)) {
    if (!events->pmu)
      return -ENOENT;
    *ret = (struct event_code){.type = events->pmu->type, .config = raw};
    return 0;
  }
  if (!find_common(name->base) && events->pmu && pmu_has_event(events->pmu, name->base))
    return pmu_encode(events->pmu, name->base, ret) < 0 ? -ENOENT : 0;
  return find_generic(events, name, ret);
}

static int find_in_libpfm(const struct pmu_events *events, const struct event_name *name,
                          struct libpfm_event *ret) {
  const char *table = libpfm_table(events);
  if (!events->pmu || !table || name->is_terms || !names_this_table(events, name))
    return -ENOENT;
  int error = libpfm_encode(table, name->base, ret);
  ret->code.type = events->pmu->type;
  return error;
}

static int apply_modifiers(const struct pmu_events *events, const struct event_name *name,
                           struct event *event, struct problem *problem) {
  struct event_code *code = &event->code;
  for (size_t i = 0; i < ARRAY_LENGTH(select_fields); i++) {
    if (!name->modifiers[select_fields[i].modifier].given)
      continue;
    if (!events->pmu || !events->cpu->is_x86 || is_generic_hardware(code))
      return problem_set(problem, -EINVAL, "c, e, i and t modify only an x86 CPU's own events");
    code->config &= ~(select_fields[i].mask << select_fields[i].shift);
    code->config |= name->modifiers[select_fields[i].modifier].value << select_fields[i].shift;
  }
  const struct modifier_value *user = &name->modifiers[MODIFIER_USER],
                              *kernel = &name->modifiers[MODIFIER_KERNEL];
  if (user->given || kernel->given) {
    code->exclude_user = user->given ? !user->value : kernel->value;
    code->exclude_kernel = kernel->given ? !kernel->value : user->value;
  }
  if (code->exclude_user && code->exclude_kernel)
    return problem_set(problem, -EINVAL, "with u=0 and k=0 there is nothing to count");
  if (name->modifiers[MODIFIER_CONFIG1].given)
    code->config1 = name->modifiers[MODIFIER_CONFIG1].value;
  if (name->modifiers[MODIFIER_PRECISE].given)
    event->precise_ip = name->modifiers[MODIFIER_PRECISE].value;
  if (name->modifiers[MODIFIER_PERIOD].given)
    event->period = name->modifiers[MODIFIER_PERIOD].value;
  return 0;
}

static int find_defined(const struct pmu_events *events, const char *spelling, struct event *ret,
                        struct problem *problem) {
  struct event_name name;
  struct libpfm_event found;
  int error = event_name_parse(spelling, &name, problem);
  if (error == 0)
    error = find_code(events, &name, &ret->code, problem);
  if (error == -ENOENT) {
    error = find_in_libpfm(events, &name, &found);
    if (error == 0)
      ret->code = found.code;
  }
  return error < 0 ? error : apply_modifiers(events, &name, ret, problem);
}

/* Whether libpfm4 gives `name` the code that `spelling` defines. */
static bool libpfm_agrees(const struct pmu_events *events, const char *name, const char *spelling,
                          struct problem *problem) {
  struct libpfm_event theirs;
  struct event ours = {0};
  return libpfm_encode(libpfm_table(events), name, &theirs) == 0 &&
         find_defined(events, spelling, &ours, problem) == 0 &&
         theirs.code.config == ours.code.config && theirs.code.config1 == ours.code.config1;
}

/* A model's definition corrects libpfm4's, by whichever alias or default that was reached. */
static int find_corrected(const struct pmu_events *events, const struct event_name *name,
                          struct event *ret, struct problem *problem) {
  struct libpfm_event found;
  int error = find_in_libpfm(events, name, &found);
  if (error < 0)
    return error;
  ret->code = found.code;
  const char *spelling = find_definition(events, found.name);
  bool has_libpfm_modifiers = strchr(name->base, '=') != NULL;
  if (!spelling || (has_libpfm_modifiers && libpfm_agrees(events, found.name, spelling, problem)))
    return 0;
  if (has_libpfm_modifiers)
    return problem_set(problem, -EINVAL,
                       "%s takes only the modifiers u, k, c, e, i, t, config1, "
                       "precise and period",
                       found.name);
  error = find_defined(events, spelling, ret, problem);
  if (error < 0)
    return error;
  /* An alias may stand for an event with modifiers, as STALL_CYCLES does for ANY:c=1:i. */
  for (size_t i = 0; i < ARRAY_LENGTH(select_fields); i++) {
    uint64_t field = select_fields[i].mask << select_fields[i].shift;
    if (events->cpu->is_x86 && (found.code.config & field))
      ret->code.config = (ret->code.config & ~field) | (found.code.config & field);
  }
  return 0;
}

static int find_unmodified(const struct pmu_events *events, const struct event_name *name,
                           struct event *ret, struct problem *problem) {
  uint64_t raw;
  const char *spelling = name->is_terms ? NULL : find_definition(events, name->base);
  if (spelling && names_this_table(events, name))
    return find_defined(events, spelling, ret, problem);
  /* The same code means something else on the E-cores. */
  if (events->pmu && pmu_is_efficiency_core(events->pmu) && event_name_raw_code(name, &raw))
    return -ENOENT;
  int error = find_code(events, name, &ret->code, problem);
  if (error != -ENOENT || find_common(name->base))
    return error;
  return find_corrected(events, name, ret, problem);
}

int event_find(const struct pmu_events *events, const char *text, struct event *ret,
               struct problem *problem) {
  struct event_name name;
  *ret = (struct event){0};
  int error = event_name_parse(text, &name, problem);
  if (error == 0)
    error = find_unmodified(events, &name, ret, problem);
  if (error == 0)
    ret->code.exclude_guest = events->exclude_guest;
  return error < 0 ? error : apply_modifiers(events, &name, ret, problem);
}

bool event_exists_elsewhere(const char *text) {
  struct event_name name;
  struct event_code code;
  struct problem problem;
  uint64_t raw;
  return event_name_parse(text, &name, &problem) == 0 &&
         (name.is_terms || event_name_raw_code(&name, &raw) ||
          find_generic_code(&name, &code) == 0 || libpfm_knows(name.base));
}

static void offer_defined(const struct dictionary *dictionary, struct nearest *nearest) {
  size_t position = 0;
  for (const char *name = dictionary_next(dictionary, &position); name;
       name = dictionary_next(dictionary, &position))
    nearest_offer(nearest, name);
}

void event_offer_names(const struct pmu_events *events, struct nearest *nearest) {
  offer_defined(events->listed, nearest);
  offer_defined(&events->model->events, nearest);
  for (size_t i = 0; !events->pmu && i < ARRAY_LENGTH(generic_events); i++)
    nearest_offer(nearest, generic_events[i].name);
  const char *table = events->pmu ? libpfm_table(events) : LIBPFM_GENERIC;
  if (table)
    libpfm_offer_names(table, nearest);
}
