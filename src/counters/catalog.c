#include "counters/catalog.h"

#include "counters/event_list.h"
#include "counters/nearest.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define MEMLOADS "memloads"
#define MEMLOADS_AUXILIARY "memloads-auxiliary"
#define FRONTEND "frontend"

/* A model is chosen for each combination of these bits. */
enum { VARIANT_WITHOUT_SLOTS = 1, VARIANT_DRILL = 2, VARIANT_COUNT = 4 };

struct pmu_names {
  struct dictionary listed;
  struct model models[VARIANT_COUNT];
  struct pmu_events events[VARIANT_COUNT];
};

struct catalog {
  struct cpu_id cpu;
  struct pmu pmus[PMUS_MAX];
  int pmu_count;
  bool exclude_guest;
  uint64_t level;
  struct pmu_names names[PMU_INDEX_COUNT];
  struct ignored_settings ignored;
  char description[400];
  /* Looking for the nearest names takes milliseconds, and samplers ask once for each CPU, as a plan
   * does for each formula over the event. */
  pthread_mutex_t lock;
  char last_missing[EVENT_NAME_MAX + 1];
  struct diagnosis last_explanation;
};

static void leave_out_file(struct catalog *catalog, const char *setting, const char *path,
                           const struct problem *problem) {
  struct diagnosis why;
  diagnosis_set(&why, FEATURE_BROKEN, "%s", problem->text);
  ignored_settings_add(&catalog->ignored, setting, path, &why);
}

/* Intel names the lists of its E-cores after them: Gracemont, Crestmont, Skymont. */
static int pmu_of_list(const struct catalog *catalog, const char *path) {
  for (int pmu = 0; strcasestr(basename(path), "mont") && pmu < catalog->pmu_count; pmu++)
    if (pmu_is_efficiency_core(&catalog->pmus[pmu]))
      return pmu;
  return 0;
}

static void load_event_list(struct catalog *catalog, const char *path) {
  struct problem problem;
  yajl_val document = NULL;
  if (json_read(path, &document, &problem) < 0 ||
      event_list_load(document, &catalog->names[pmu_of_list(catalog, path)].listed, &problem) < 0)
    leave_out_file(catalog, "EventList", path, &problem);
  yajl_tree_free(document);
}

static int choose_models(struct catalog *catalog, int index, const yajl_val *documents,
                         size_t count) {
  struct pmu_names *names = &catalog->names[index];
  const struct pmu *pmu = index == PMU_SOFTWARE ? NULL : &catalog->pmus[index];
  int error = 0;
  for (int variant = 0; error == 0 && variant < VARIANT_COUNT; variant++) {
    if ((variant & VARIANT_DRILL) && (index != 0 || catalog->level != LEVEL_AUTO))
      continue;
    struct model *model = &names->models[variant];
    struct model_host host = {.cpu = &catalog->cpu,
                              .pmu = pmu,
                              .without_slots = variant & VARIANT_WITHOUT_SLOTS,
                              .level_3 = catalog->level == 3 || (variant & VARIANT_DRILL)};
    names->events[variant] = (struct pmu_events){
        .cpu = &catalog->cpu,
        .pmu = pmu,
        .is_hybrid = catalog->pmu_count > 1,
        .exclude_guest = pmu && catalog->exclude_guest,
        .model = model,
        .listed = &names->listed,
    };
    error = model_choose(model, documents, count, &host);
  }
  return error;
}

static int load_models(struct catalog *catalog, const struct string_list *paths) {
  CLEANUP_FREE yajl_val *documents = calloc(paths->count + 1, sizeof *documents);
  if (!documents)
    return -ENOMEM;
  size_t count = 0;
  for (size_t i = 0; i < paths->count; i++) {
    struct problem problem;
    yajl_val document = NULL;
    if (json_read(paths->items[i], &document, &problem) == 0 &&
        model_check(document, &problem) == 0) {
      documents[count++] = document;
      continue;
    }
    leave_out_file(catalog, "Model", paths->items[i], &problem);
    yajl_tree_free(document);
  }
  int error = choose_models(catalog, PMU_SOFTWARE, NULL, 0);
  for (int pmu = 0; error == 0 && pmu < catalog->pmu_count; pmu++)
    error = choose_models(catalog, pmu, documents, count);
  while (count > 0)
    yajl_tree_free(documents[--count]);
  return error;
}

static void describe(struct catalog *catalog) {
  const struct cpu_id *cpu = &catalog->cpu;
  char *text = catalog->description;
  snprintf(text, sizeof catalog->description, "%s (%s)%s", *cpu->brand ? cpu->brand : "CPU",
           *cpu->signature ? cpu->signature : "unidentified", catalog->pmu_count ? "" : ", no PMU");
  for (int pmu = 0; pmu < catalog->pmu_count; pmu++) {
    size_t length = strlen(text);
    snprintf(text + length, sizeof catalog->description - length, ", PMU %s with model %s",
             catalog->pmus[pmu].name, catalog->names[pmu].models[0].name);
  }
}

int catalog_create_for(const struct counter_options *options, const struct cpu_id *cpu,
                       const char *devices, struct catalog **ret) {
  struct catalog *catalog = calloc(1, sizeof *catalog);
  if (!catalog)
    return -ENOMEM;
  for (struct pmu_names *names = catalog->names; names < catalog->names + PMU_INDEX_COUNT;
       names++) {
    dictionary_init(&names->listed);
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
      model_init(&names->models[variant]);
  }
  catalog->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  catalog->cpu = *cpu;
  catalog->exclude_guest = options->exclude_guest;
  catalog->level = options->level;
  catalog->pmu_count = pmus_find(devices, catalog->pmus);
  if (catalog->pmu_count < 0 || load_models(catalog, &options->models) < 0) {
    catalog_destroy(catalog);
    return -ENOMEM;
  }
  for (size_t i = 0; i < options->event_lists.count; i++)
    load_event_list(catalog, options->event_lists.items[i]);
  describe(catalog);
  *ret = catalog;
  return 0;
}

int catalog_create(const struct counter_options *options, struct catalog **ret) {
  struct cpu_id cpu;
  int error = cpu_id_read(&cpu);
  return error < 0 ? error : catalog_create_for(options, &cpu, PMU_DEVICES, ret);
}

void catalog_destroy(struct catalog *catalog) {
  if (!catalog)
    return;
  for (struct pmu_names *names = catalog->names; names < catalog->names + PMU_INDEX_COUNT;
       names++) {
    dictionary_deinit(&names->listed);
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
      model_deinit(&names->models[variant]);
  }
  free(catalog);
}

const char *catalog_describe(const struct catalog *catalog) {
  return catalog->description;
}

const struct cpu_id *catalog_cpu(const struct catalog *catalog) {
  return &catalog->cpu;
}

int catalog_pmu_count(const struct catalog *catalog) {
  return catalog->pmu_count;
}

int catalog_pmu_of_cpu(const struct catalog *catalog, int cpu) {
  for (int pmu = 0; pmu < catalog->pmu_count; pmu++)
    if (cpu < 0 || pmu_has_cpu(&catalog->pmus[pmu], cpu))
      return pmu;
  return -ENODEV;
}

const struct pmu_events *catalog_events(const struct catalog *catalog, int pmu,
                                        bool without_slots) {
  bool exists = pmu == PMU_SOFTWARE || (pmu >= 0 && pmu < catalog->pmu_count);
  int variant = without_slots ? VARIANT_WITHOUT_SLOTS : 0;
  return exists ? &catalog->names[pmu].events[variant] : NULL;
}

const struct pmu_events *catalog_drill_events(const struct catalog *catalog, bool without_slots) {
  int variant = VARIANT_DRILL | (without_slots ? VARIANT_WITHOUT_SLOTS : 0);
  return catalog->pmu_count > 0 ? &catalog->names[0].events[variant] : NULL;
}

const struct ignored_settings *catalog_ignored_files(const struct catalog *catalog) {
  return &catalog->ignored;
}

void catalog_explain_no_pmu(struct diagnosis *ret) {
  diagnosis_set(ret, FEATURE_UNSUPPORTED, "this machine has no PMU that the kernel can use");
  diagnosis_set_remedy(ret, "in a virtual machine, turn on its virtual PMU or use an instance "
                            "type that has one");
}

static void explain_missing(const struct catalog *catalog, const char *name,
                            struct diagnosis *ret) {
  bool exists = event_exists_elsewhere(name) || dictionary_get(&catalog->names[0].listed, name);
  if (exists && catalog->pmu_count == 0) {
    catalog_explain_no_pmu(ret);
    return;
  }
  struct nearest nearest = {.wanted = name};
  char names[250];
  for (int pmu = 0; pmu < PMU_INDEX_COUNT; pmu++)
    if (catalog_events(catalog, pmu, false))
      event_offer_names(catalog_events(catalog, pmu, false), &nearest);
  nearest_format(&nearest, names, sizeof names);
  diagnosis_set(ret, exists ? FEATURE_UNSUPPORTED : FEATURE_BROKEN,
                "no event \"%.100s\" is known for this CPU%s%s", name,
                *names ? "; the nearest names are " : "", names);
  if (strchr(name, '-'))
    diagnosis_set_remedy(ret, "check the name; in a formula, put spaces around a minus sign");
  else
    diagnosis_set_remedy(ret, "check the name, or give the CPU's event file as EventList");
}

void catalog_explain_missing(struct catalog *catalog, const char *name, struct diagnosis *ret) {
  pthread_mutex_lock(&catalog->lock);
  if (strcmp(catalog->last_missing, name) != 0)
    explain_missing(catalog, name, &catalog->last_explanation);
  snprintf(catalog->last_missing, sizeof catalog->last_missing, "%s", name);
  *ret = catalog->last_explanation;
  pthread_mutex_unlock(&catalog->lock);
}

/* These two are roles, which only a model can fill. */
static bool is_role(const char *name) {
  return strcmp(name, MEMLOADS) == 0 || strcmp(name, FRONTEND) == 0;
}

static bool is_topdown_node(const char *name) {
  const struct tree *tree = tree_get();
  return tree && tree_find(tree, name);
}

static int explain_unsampled(struct catalog *catalog, const char *name,
                             const struct pmu_events *events, struct diagnosis *why) {
  bool memloads = strcmp(name, MEMLOADS) == 0;
  if (!is_role(name) && !is_topdown_node(name))
    catalog_explain_missing(catalog, name, why);
  else if (!events)
    catalog_explain_no_pmu(why);
  else if (!is_role(name))
    diagnosis_set(why, FEATURE_UNSUPPORTED, "model %s has no event that locates %s",
                  events->model->name, name);
  else
    diagnosis_set(why, FEATURE_UNSUPPORTED, "%s needs Intel's PEBS, and PMU %s (%s) %s",
                  memloads ? "sampling load latency" : "sampling frontend stalls",
                  events->pmu->name, events->model->name,
                  memloads ? "has no mem-loads event" : "has no known event for it");
  return -ENOENT;
}

/* A guest's PMU may count every event and yet sample none of them precisely. */
static int fit_precision(const struct pmu_events *events, const char *name, struct event *event,
                         struct diagnosis *why) {
  int highest = event->precise_ip && events->pmu ? pmu_max_precise(events->pmu) : -1;
  if (highest > 0)
    event->precise_ip = SMALLER(event->precise_ip, (unsigned)highest);
  if (highest != 0)
    return 0;
  diagnosis_set(why, FEATURE_UNSUPPORTED, "%s needs precise sampling, which PMU %s does not offer",
                name, events->pmu->name);
  return -ENOENT;
}

int catalog_sampling_event(struct catalog *catalog, const char *name, int cpu,
                           struct sampling_event *ret, struct diagnosis *why) {
  int pmu = catalog_pmu_of_cpu(catalog, cpu);
  const struct pmu_events *hardware = pmu < 0 ? NULL : catalog->names[pmu].events;
  const struct pmu_events *events = hardware;
  struct event event, auxiliary;
  struct problem problem = {"out of memory"};
  if (is_role(name) && (pmu < 0 || !dictionary_get(&events->model->events, name)))
    return explain_unsampled(catalog, name, hardware, why);
  const char *locator = pmu < 0 ? NULL : dictionary_get(&events->model->locators, name);
  if (locator)
    name = locator;
  int error = pmu < 0 ? -ENOENT : event_find(events, name, &event, &problem);
  if (error == -ENOENT) {
    events = catalog_events(catalog, PMU_SOFTWARE, false);
    error = event_find(events, name, &event, &problem);
  }
  if (error == -ENOENT)
    return explain_unsampled(catalog, name, hardware, why);
  if (error < 0) {
    diagnosis_set(why, FEATURE_BROKEN, "event \"%s\": %s", name, problem.text);
    return -ENOENT;
  }
  if (fit_precision(events, name, &event, why) < 0)
    return -ENOENT;
  *ret = (struct sampling_event){
      .code = event.code, .precise_ip = event.precise_ip, .suggested_period = event.period};
  /* The load event needs its auxiliary event by whatever name it was asked for. */
  if (dictionary_get(&events->model->events, MEMLOADS_AUXILIARY) &&
      event_find(events, MEMLOADS, &event, &problem) == 0 && event.code.type == ret->code.type &&
      event.code.config == ret->code.config &&
      event_find(events, MEMLOADS_AUXILIARY, &auxiliary, &problem) == 0) {
    ret->needs_auxiliary = true;
    ret->auxiliary = auxiliary.code;
  }
  return 0;
}

bool catalog_find_locator(struct catalog *catalog, const struct tree_node *node,
                          struct event_code *ret) {
  struct sampling_event event;
  struct diagnosis ignored;
  if (catalog_sampling_event(catalog, node->name, -1, &event, &ignored) < 0)
    return false;
  *ret = event.code;
  return true;
}
