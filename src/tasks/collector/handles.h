/* The domains, strings and clocks that a program asks for once it has loaded us. ITT has no call
 * that frees one. Each function is the ITT call of the same ending. */
#pragma once

#include "tasks/collector/abi.h"

/* The text of the handle that stands for all those past the cap. */
extern const char handles_surplus_text[];

struct itt_domain *handles_domain_create(const char *name);
struct itt_string *handles_string_handle_create(const char *text);
struct itt_clock *handles_clock_domain_create(itt_clock_query *query, void *data);
void handles_clock_domain_reset(void);
