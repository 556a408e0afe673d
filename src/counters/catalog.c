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

struct unit {
  struct dictionary listed;
  struct model models[2]; /* by without_slots */
  struct event_source sources[2];
};

struct catalog {
  struct cpu_id cpu;
  struct pmu pmus[PMUS_MAX];
  int pmu_count;
  struct unit units[UNIT_COUNT];
  struct troubles troubles;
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
  diagnosis_set(&why, SIGNAL_BROKEN, "%s", problem->text);
  troubles_add(&catalog->troubles, setting, path, &why);
}

/* Intel names the lists of its E-cores after them: Gracemont, Crestmont, Skymont. */
static int unit_of_list(const struct catalog *catalog, const char *path) {
  for (int unit = 0; strcasestr(basename(path), "mont") && unit < catalog->pmu_count; unit++)
    if (pmu_is_efficiency_core(&catalog->pmus[unit]))
      return unit;
  return 0;
}

static void load_event_list(struct catalog *catalog, const char *path) {
  struct problem problem;
  yajl_val document = NULL;
  if (json_read(path, &document, &problem) < 0 ||
      event_list_load(document, &catalog->units[unit_of_list(catalog, path)].listed, &problem) < 0)
    leave_out_file(catalog, "EventList", path, &problem);
  yajl_tree_free(document);
}

static int choose_models(struct catalog *catalog, int index, const yajl_val *documents,
                         size_t count) {
  struct unit *unit = &catalog->units[index];
  const struct pmu *pmu = index == UNIT_SOFTWARE ? NULL : &catalog->pmus[index];
  int error = 0;
  for (int without_slots = 0; error == 0 && without_slots <= 1; without_slots++) {
    struct model *model = &unit->models[without_slots];
    struct model_host host = {&catalog->cpu, pmu, without_slots};
    unit->sources[without_slots] =
        (struct event_source){&catalog->cpu, pmu, catalog->pmu_count > 1, model, &unit->listed};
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
  int error = choose_models(catalog, UNIT_SOFTWARE, NULL, 0);
  for (int unit = 0; error == 0 && unit < catalog->pmu_count; unit++)
    error = choose_models(catalog, unit, documents, count);
  while (count > 0)
    yajl_tree_free(documents[--count]);
  return error;
}

static void describe(struct catalog *catalog) {
  const struct cpu_id *cpu = &catalog->cpu;
  char *text = catalog->description;
  snprintf(text, sizeof catalog->description, "%s (%s)%s", *cpu->brand ? cpu->brand : "CPU",
           *cpu->signature ? cpu->signature : "unidentified", catalog->pmu_count ? "" : ", no PMU");
  for (int unit = 0; unit < catalog->pmu_count; unit++) {
    size_t length = strlen(text);
    snprintf(text + length, sizeof catalog->description - length, ", PMU %s with model %s",
             catalog->pmus[unit].name, catalog->units[unit].models[0].name);
  }
}

int catalog_create_for(const struct counter_options *options, const struct cpu_id *cpu,
                       const char *devices, struct catalog **ret) {
  struct catalog *catalog = calloc(1, sizeof *catalog);
  if (!catalog)
    return -ENOMEM;
  for (struct unit *unit = catalog->units; unit < catalog->units + UNIT_COUNT; unit++) {
    dictionary_init(&unit->listed);
    model_init(&unit->models[0]);
    model_init(&unit->models[1]);
  }
  catalog->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  catalog->cpu = *cpu;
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
  for (struct unit *unit = catalog->units; unit < catalog->units + UNIT_COUNT; unit++) {
    dictionary_deinit(&unit->listed);
    model_deinit(&unit->models[0]);
    model_deinit(&unit->models[1]);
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

int catalog_unit_of_cpu(const struct catalog *catalog, int cpu) {
  for (int unit = 0; unit < catalog->pmu_count; unit++)
    if (cpu < 0 || pmu_has_cpu(&catalog->pmus[unit], cpu))
      return unit;
  return -ENODEV;
}

const struct event_source *catalog_source(const struct catalog *catalog, int unit,
                                          bool without_slots) {
  bool exists = unit == UNIT_SOFTWARE || (unit >= 0 && unit < catalog->pmu_count);
  return exists ? &catalog->units[unit].sources[without_slots] : NULL;
}

const struct troubles *catalog_troubles(const struct catalog *catalog) {
  return &catalog->troubles;
}

void catalog_explain_no_pmu(struct diagnosis *ret) {
  diagnosis_set(ret, SIGNAL_UNSUPPORTED, "this machine has no PMU that the kernel can use");
  diagnosis_set_remedy(ret, "in a virtual machine, turn on its virtual PMU or use an instance "
                            "type that has one");
}

static void explain_missing(const struct catalog *catalog, const char *name,
                            struct diagnosis *ret) {
  bool exists = event_exists_elsewhere(name) || dictionary_get(&catalog->units[0].listed, name);
  if (exists && catalog->pmu_count == 0) {
    catalog_explain_no_pmu(ret);
    return;
  }
  struct nearest nearest = {.wanted = name};
  char names[250];
  for (int unit = 0; unit < UNIT_COUNT; unit++)
    if (catalog_source(catalog, unit, false))
      event_offer_names(catalog_source(catalog, unit, false), &nearest);
  nearest_format(&nearest, names, sizeof names);
  diagnosis_set(ret, exists ? SIGNAL_UNSUPPORTED : SIGNAL_BROKEN,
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

static int explain_unsampled(struct catalog *catalog, const char *name,
                             const struct event_source *source, struct diagnosis *why) {
  bool memloads = strcmp(name, MEMLOADS) == 0;
  if (!is_role(name))
    catalog_explain_missing(catalog, name, why);
  else if (!source)
    catalog_explain_no_pmu(why);
  else
    diagnosis_set(why, SIGNAL_UNSUPPORTED, "%s needs Intel's PEBS, and PMU %s (%s) %s",
                  memloads ? "sampling load latency" : "sampling frontend stalls",
                  source->pmu->name, source->model->name,
                  memloads ? "has no mem-loads event" : "has no known event for it");
  return -ENOENT;
}

/* A guest's PMU may count every event and yet sample none of them precisely. */
static int fit_precision(const struct event_source *source, const char *name, struct event *event,
                         struct diagnosis *why) {
  int highest = event->precise_ip && source->pmu ? pmu_max_precise(source->pmu) : -1;
  if (highest > 0)
    event->precise_ip = SMALLER(event->precise_ip, (unsigned)highest);
  if (highest != 0)
    return 0;
  diagnosis_set(why, SIGNAL_UNSUPPORTED, "%s needs precise sampling, which PMU %s does not offer",
                name, source->pmu->name);
  return -ENOENT;
}

int catalog_sampling_event(struct catalog *catalog, const char *name, int cpu,
                           struct sampling_event *ret, struct diagnosis *why) {
  int unit = catalog_unit_of_cpu(catalog, cpu);
  const struct event_source *hardware = unit < 0 ? NULL : catalog->units[unit].sources;
  const struct event_source *source = hardware;
  struct event event, auxiliary;
  struct problem problem = {"out of memory"};
  if (is_role(name) && (unit < 0 || !dictionary_get(&source->model->events, name)))
    return explain_unsampled(catalog, name, hardware, why);
  int error = unit < 0 ? -ENOENT : event_find(source, name, &event, &problem);
  if (error == -ENOENT) {
    source = catalog_source(catalog, UNIT_SOFTWARE, false);
    error = event_find(source, name, &event, &problem);
  }
  if (error == -ENOENT)
    return explain_unsampled(catalog, name, hardware, why);
  if (error < 0) {
    diagnosis_set(why, SIGNAL_BROKEN, "event \"%s\": %s", name, problem.text);
    return -ENOENT;
  }
  if (fit_precision(source, name, &event, why) < 0)
    return -ENOENT;
  *ret = (struct sampling_event){
      .code = event.code, .precise_ip = event.precise_ip, .suggested_period = event.period};
  /* The load event needs its companion by whatever name it was asked for. */
  if (dictionary_get(&source->model->events, MEMLOADS_AUXILIARY) &&
      event_find(source, MEMLOADS, &event, &problem) == 0 && event.code.type == ret->code.type &&
      event.code.config == ret->code.config &&
      event_find(source, MEMLOADS_AUXILIARY, &auxiliary, &problem) == 0) {
    ret->needs_auxiliary = true;
    ret->auxiliary = auxiliary.code;
  }
  return 0;
}
