/* libpfm4's tables of event names. We choose the table, where libpfm4 would go by CPUID and so
 * have none for a CPU newer than itself. Any thread may call these. */
#pragma once

#include "counters/nearest.h"
#include "kernel/perf.h"

/* The table of the kernel's generic events. */
#define LIBPFM_GENERIC "perf"

struct libpfm_event {
  struct event_code code;
  char name[EVENT_NAME_MAX + 1]; /* with aliases and default unit masks spelt out */
};

bool libpfm_has_table(const char *table);
/* The table that libpfm4 itself detects for this machine's cores, or NULL. */
const char *libpfm_detected_table(void);

/* Takes libpfm4's spelling and Intel's dotted one. -ENOENT when the table has no such event. */
int libpfm_encode(const char *table, const char *name, struct libpfm_event *ret);
/* Whether any CPU that libpfm4 knows has the event. */
bool libpfm_knows(const char *name);
void libpfm_offer_names(const char *table, struct nearest *nearest);
