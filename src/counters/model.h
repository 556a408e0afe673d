/* What we know about one kind of core: its events, the formulas over them and which of those are
 * counted together. docs/events.md describes the files. */
#pragma once

#include "base/array.h"
#include "counters/dictionary.h"
#include "counters/json.h"
#include "kernel/cpu_id.h"
#include "kernel/pmu.h"

/* The files of conf/models, the most general last, then an entry with no name. */
extern const struct builtin_model { const char *name, *text; } builtin_models[];

struct model {
  char name[64];
  struct string_list libpfm_pmus; /* the best first */
  struct dictionary events;       /* name -> spelling */
  struct dictionary formulas;     /* name -> text */
  struct dictionary groups;       /* a formula's name -> its group's */
  struct dictionary never_zero;   /* the events that all real work makes count */
  struct dictionary locators;     /* a top-down node's name -> the event to sample for it */
};

/* What a model's "when" blocks may ask about. */
struct model_host {
  const struct cpu_id *cpu;
  const struct pmu *pmu; /* NULL for software events */
  bool without_slots;    /* act as if sysfs listed neither slots nor the topdown-* events */
  bool level_3;          /* it was asked for */
};

void model_init(struct model *model);
void model_deinit(struct model *model);

/* Finds every mistake that does not depend on the host. */
int model_check(yajl_val document, struct problem *problem);

/* Loads the first of `documents`, which are checked, or else of the built-in models that is meant
 * for this host. Fails only for want of memory. */
int model_choose(struct model *model, const yajl_val *documents, size_t count,
                 const struct model_host *host);
