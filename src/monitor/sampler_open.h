/* Opening a sampler: finds its event on each CPU, settles for what the kernel and the limits allow,
 * and says in the diagnosis what came of it. */
#pragma once

#include "monitor/sampler.h"

/* Opens it disabled, or leaves it closed; the diagnosis says which. */
void sampler_open(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

/* How many descriptors it takes for one thread of a process. */
size_t sampler_descriptors_per_thread(const struct sampler *sampler);
/* How many threads of a process the last sampler_open left out. */
size_t sampler_unsampled_threads(const struct sampler *sampler);
