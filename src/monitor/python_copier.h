/* Puts the BPF program that copies Python's frames on the samplers of stacks. */
#pragma once

#include "monitor/sampler_list.h"
#include "runtimes/python/copier.h"

/* For a sampler of the list that has just opened, and is not yet enabled. */
void python_copier_start(struct copier *copier, struct sampler_list *samplers,
                         const struct sampler *sampler);
/* Call now and then: the program is loaded only when the first Python process turns up. */
void python_copier_attach(struct copier *copier, struct sampler_list *samplers);
