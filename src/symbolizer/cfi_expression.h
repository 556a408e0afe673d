/* Has libunwind work out the rows that are more than offsets: realigned stacks, the PLT, longjmp
 * and hand-written assembly.
 *
 * libunwind takes one step from made-up registers, each with a value far from all the others, and
 * every word that it reads from the stack is made up in the same way. The caller's registers then
 * show what they were computed from, which is the rule. */
#pragma once

#include "symbolizer/cfi_table.h"
#include "unwind/rule.h"

/* Call once, before the sandbox closes. */
int cfi_expression_init(void);
/* A row that no rule can express gives RULE_UNKNOWN. -EBADMSG if libunwind refuses it. */
int cfi_expression_rule(const struct fde *fde, uint64_t address, struct rule *ret);
