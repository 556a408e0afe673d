#include "counters/model.h"

#include "counters/event_name.h"
#include "counters/formula.h"
#include "counters/text.h"
#include "counters/tree.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define SOFTWARE_MODEL "software"
/* So many always fit a dictionary, and a model that passed the check therefore loads. */
#define NAMES_MAX 10000

/* With no `model`, a loader only checks. */
struct loader {
  struct model *model;
  const struct model_host *host;
  struct problem *problem;
  size_t names; /* checked so far */
};

typedef int entry_loader(struct loader *loader, const char *name, yajl_val value);

void model_init(struct model *model) {
  *model = (struct model){0};
  dictionary_init(&model->events);
  dictionary_init(&model->formulas);
  dictionary_init(&model->groups);
  dictionary_init(&model->never_zero);
  dictionary_init(&model->locators);
}

void model_deinit(struct model *model) {
  string_list_deinit(&model->libpfm_pmus);
  dictionary_deinit(&model->events);
  dictionary_deinit(&model->formulas);
  dictionary_deinit(&model->groups);
  dictionary_deinit(&model->never_zero);
  dictionary_deinit(&model->locators);
}

static bool read_word(yajl_val value, char ret[EVENT_NAME_MAX + 1]) {
  const char *text = YAJL_GET_STRING(value);
  return text && text_copy_trimmed(ret, EVENT_NAME_MAX + 1, text) && *ret;
}

static int check_words(const char *key, yajl_val list, struct problem *problem) {
  char word[EVENT_NAME_MAX + 1];
  for (size_t i = 0; i < json_list_length(list); i++)
    if (!read_word(json_list_item(list, i), word))
      return problem_set(problem, -EINVAL, "\"%s\" takes names in quotes", key);
  return 0;
}

static int check_definition(struct loader *loader, const char *name, yajl_val value,
                            int (*check)(const char *, struct problem *)) {
  struct problem inner;
  loader->names++;
  if (YAJL_IS_NULL(value))
    return 0;
  if (!json_text(value))
    return problem_set(loader->problem, -EINVAL, "\"%s\" takes a text in quotes, or null", name);
  int error = check(json_text(value), &inner);
  if (error < 0)
    problem_set(loader->problem, error, "\"%s\": \"%.200s\": %s", name, json_text(value),
                inner.text);
  return error;
}

static int load_event(struct loader *loader, const char *name, yajl_val value) {
  if (loader->model)
    return dictionary_set(&loader->model->events, name, json_text(value));
  if (YAJL_IS_NUMBER(value))
    return problem_set(loader->problem, -EINVAL, "\"%s\" takes a code such as \"r19c\"", name);
  return check_definition(loader, name, value, event_name_check);
}

static int load_formula(struct loader *loader, const char *name, yajl_val value) {
  if (loader->model)
    return dictionary_set(&loader->model->formulas, name, json_text(value));
  return check_definition(loader, name, value, formula_check);
}

static int load_locator(struct loader *loader, const char *name, yajl_val value) {
  if (loader->model)
    return dictionary_set(&loader->model->locators, name, json_text(value));
  const struct tree *tree = tree_get();
  if (!tree)
    return problem_set(loader->problem, -ENOMEM, "out of memory");
  if (!tree_find(tree, name))
    return problem_set(loader->problem, -EINVAL, "\"%s\" under \"locate\" is no top-down node",
                       name);
  return load_event(loader, name, value);
}

static int load_group(struct loader *loader, const char *name, yajl_val members) {
  char member[EVENT_NAME_MAX + 1];
  int error = check_words(name, members, loader->problem);
  loader->names += json_list_length(members);
  for (size_t i = 0; loader->model && error == 0 && i < json_list_length(members); i++)
    if (read_word(json_list_item(members, i), member))
      error = dictionary_set(&loader->model->groups, member, name);
  return error;
}

static int load_never_zero(struct loader *loader, const char *key, yajl_val events) {
  char event[EVENT_NAME_MAX + 1];
  int error = check_words(key, events, loader->problem);
  loader->names += json_list_length(events);
  for (size_t i = 0; loader->model && error == 0 && i < json_list_length(events); i++)
    if (read_word(json_list_item(events, i), event))
      error = dictionary_set(&loader->model->never_zero, event, "");
  return error;
}

static int load_entries(struct loader *loader, const char *key, yajl_val object,
                        entry_loader *load) {
  char name[EVENT_NAME_MAX + 1];
  if (!YAJL_IS_OBJECT(object))
    return problem_set(loader->problem, -EINVAL, "\"%s\" takes an object, in { }", key);
  int error = 0;
  for (size_t i = 0; error == 0 && i < object->u.object.len; i++) {
    if (!text_copy_trimmed(name, sizeof name, object->u.object.keys[i]) || !*name)
      return problem_set(loader->problem, -EINVAL, "a name in \"%s\" is empty or too long", key);
    error = load(loader, name, object->u.object.values[i]);
  }
  return error;
}

static entry_loader *find_section(const char *key) {
  if (text_is(key, "events"))
    return load_event;
  if (text_is(key, "formulas"))
    return load_formula;
  if (text_is(key, "locate"))
    return load_locator;
  return text_is(key, "groups") ? load_group : NULL;
}

static int load_section(struct loader *loader, const char *key, yajl_val value) {
  if (!find_section(key))
    return problem_set(
        loader->problem, -EINVAL,
        "unknown key \"%s\" under \"when\"; accepted: events, formulas, groups, locate", key);
  return load_entries(loader, key, value, find_section(key));
}

static bool host_has(const struct model_host *host, const char *feature) {
  if (strcmp(feature, "smt") == 0)
    return host->cpu->smt;
  if (strcmp(feature, "level-3") == 0)
    return host->level_3;
  if (host->without_slots && (strcmp(feature, "slots") == 0 || strstr(feature, "topdown-")))
    return false;
  return host->pmu && pmu_has_event(host->pmu, feature);
}

static bool condition_holds(const struct model_host *host, const char *condition) {
  char features[EVENT_NAME_MAX + 1] = "";
  for (size_t i = 0; condition[i]; i++)
    features[i] = dictionary_fold(condition[i]);
  for (char *rest = features; rest;) {
    const char *feature = strsep(&rest, " ");
    if (*feature == '!' && host_has(host, feature + 1))
      return false;
    if (*feature && *feature != '!' && !host_has(host, feature))
      return false;
  }
  return true;
}

static int load_conditional(struct loader *loader, const char *condition, yajl_val block) {
  if (loader->model && !condition_holds(loader->host, condition))
    return 0;
  return load_entries(loader, condition, block, load_section);
}

static const char *find_builtin(const char *name) {
  for (const struct builtin_model *builtin = builtin_models; builtin->name; builtin++)
    if (strcasecmp(builtin->name, name) == 0)
      return builtin->text;
  return NULL;
}

static int check_parent(yajl_val value, struct problem *problem) {
  char name[EVENT_NAME_MAX + 1];
  if (read_word(value, name) && find_builtin(name))
    return 0;
  problem_set(problem, -EINVAL, "\"extends\" takes one of:");
  for (const struct builtin_model *builtin = builtin_models; builtin->name; builtin++) {
    size_t length = strlen(problem->text);
    snprintf(problem->text + length, sizeof problem->text - length, " %s", builtin->name);
  }
  return -EINVAL;
}

/* A table that this libpfm4 lacks is no mistake, as a later version may have it. */
static int check_tables(const char *key, yajl_val list, struct problem *problem) {
  char word[EVENT_NAME_MAX + 1];
  for (size_t i = 0; i < json_list_length(list); i++) {
    size_t length = 0;
    bool is_word = read_word(json_list_item(list, i), word);
    while (is_word && (isalnum((unsigned char)word[length]) || word[length] == '_'))
      length++;
    if (length == 0 || word[length])
      return problem_set(problem, -EINVAL, "\"%s\" takes libpfm4's names of PMUs, such as \"spr\"",
                         key);
  }
  return 0;
}

static int check_member(struct loader *loader, const char *key, yajl_val value) {
  if (find_section(key))
    return load_section(loader, key, value);
  if (text_is(key, "when"))
    return load_entries(loader, key, value, load_conditional);
  if (text_is(key, "extends"))
    return check_parent(value, loader->problem);
  if (text_is(key, "name") || text_is(key, "cpus") || text_is(key, "pmus"))
    return check_words(key, value, loader->problem);
  if (text_is(key, "libpfm"))
    return check_tables(key, value, loader->problem);
  if (text_is(key, "never_zero"))
    return load_never_zero(loader, key, value);
  if (text_is(key, "notes"))
    return 0;
  return problem_set(loader->problem, -EINVAL,
                     "unknown key \"%s\"; accepted: name, notes, extends, cpus, pmus, libpfm, "
                     "events, formulas, groups, locate, never_zero, when",
                     key);
}

int model_check(yajl_val document, struct problem *problem) {
  struct loader loader = {.problem = problem};
  int error = load_entries(&loader, "a model", document, check_member);
  if (error == 0 && loader.names > NAMES_MAX)
    return problem_set(problem, -EINVAL, "it defines over %d names", NAMES_MAX);
  if (error == 0 && json_list_length(json_member(document, "cpus")) == 0)
    return problem_set(problem, -EINVAL, "it needs \"cpus\", such as [\"GenuineIntel-6-8F\"]");
  return error;
}

static int parse_builtin(const char *text, yajl_val *ret) {
  struct problem problem;
  return json_parse(text, strlen(text), ret, &problem);
}

static int load_plain_member(struct loader *loader, const char *key, yajl_val value) {
  char word[EVENT_NAME_MAX + 1];
  if (find_section(key))
    return load_section(loader, key, value);
  if (text_is(key, "never_zero"))
    return load_never_zero(loader, key, value);
  if (!text_is(key, "libpfm"))
    return 0;
  int error = 0;
  string_list_deinit(&loader->model->libpfm_pmus);
  for (size_t i = 0; error == 0 && i < json_list_length(value); i++)
    if (read_word(json_list_item(value, i), word))
      error = string_list_add(&loader->model->libpfm_pmus, word);
  return error;
}

static int load_when_member(struct loader *loader, const char *key, yajl_val value) {
  return text_is(key, "when") ? load_entries(loader, key, value, load_conditional) : 0;
}

/* Later definitions win: the parent's come first, then the plain ones, then those under "when". */
static int load_document(struct loader *loader, yajl_val document) {
  char word[EVENT_NAME_MAX + 1];
  int error = 0;
  if (read_word(json_member(document, "extends"), word)) {
    yajl_val parent = NULL;
    error = parse_builtin(find_builtin(word), &parent);
    if (error == 0)
      error = load_document(loader, parent);
    yajl_tree_free(parent);
  }
  snprintf(loader->model->name, sizeof loader->model->name, "%s",
           read_word(json_member(document, "name"), word) ? word : "unnamed");
  if (error == 0)
    error = load_entries(loader, "a model", document, load_plain_member);
  return error < 0 ? error : load_entries(loader, "a model", document, load_when_member);
}

/* A pattern may leave out the end of a signature, such as the stepping. */
static bool any_matches(yajl_val patterns, const char *text) {
  char pattern[EVENT_NAME_MAX + 1], prefix[sizeof pattern + 2];
  for (size_t i = 0; i < json_list_length(patterns); i++) {
    if (!read_word(json_list_item(patterns, i), pattern))
      continue;
    snprintf(prefix, sizeof prefix, "%s-*", pattern);
    if (fnmatch(pattern, text, FNM_CASEFOLD) == 0 || fnmatch(prefix, text, FNM_CASEFOLD) == 0)
      return true;
  }
  return false;
}

static bool is_meant_for(yajl_val document, const struct model_host *host) {
  yajl_val pmus = json_member(document, "pmus");
  return any_matches(json_member(document, "cpus"), host->cpu->signature) &&
         (pmus ? any_matches(pmus, host->pmu->name) : !pmu_is_efficiency_core(host->pmu));
}

int model_choose(struct model *model, const yajl_val *documents, size_t count,
                 const struct model_host *host) {
  struct problem problem;
  struct loader loader = {.model = model, .host = host, .problem = &problem};
  for (size_t i = 0; host->pmu && i < count; i++)
    if (is_meant_for(documents[i], host))
      return load_document(&loader, documents[i]) < 0 ? -ENOMEM : 0;
  int error = 0;
  bool found = false;
  for (const struct builtin_model *at = builtin_models; error == 0 && !found && at->name; at++) {
    yajl_val document = NULL;
    if (!host->pmu && strcmp(at->name, SOFTWARE_MODEL) != 0)
      continue;
    error = parse_builtin(at->text, &document);
    found = error == 0 && (!host->pmu || is_meant_for(document, host));
    if (found)
      error = load_document(&loader, document);
    yajl_tree_free(document);
  }
  return error < 0 ? -ENOMEM : 0;
}
