/* Python frames of sleeping threads. No sample fires for those, so the BPF program never sees them,
 * but their chains hold still and can be read from outside. The sampler thread lists the Python
 * processes here, and the thread that looks at sleepers asks; that one can outlive every owner, so
 * the list is static. */
#pragma once

#include "runtimes/python/chain.h"
#include "runtimes/python/enrolment.h"

void sleepers_enrol(uint32_t pid, const struct enrolment *enrolment);
void sleepers_dismiss(uint32_t pid);

/* NULL unless it is a thread of a listed process and has Python frames. The caller frees the chain,
 * and must check that the thread did not run meanwhile. May block. */
struct chain *sleepers_read_chain(uint32_t pid, uint32_t tid);
