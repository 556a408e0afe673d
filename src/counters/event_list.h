/* Event lists in the JSON that Intel publishes, and in perf's variant of it. */
#pragma once

#include "counters/dictionary.h"
#include "counters/json.h"

/* Adds each core event to `events` as a raw code with modifiers, or on failure none of them. */
int event_list_load(yajl_val document, struct dictionary *events, struct problem *problem);
