/* Moves a known number of bytes, and checks that the memory controllers count as many. */
#pragma once

#include "cli/verification.h"
#include "config/options.h"

/* Counts on the sockets of the options' CPUs, whatever their target. */
int verify_bandwidth(const struct options *options, struct verification *into,
                     struct problem *problem);
