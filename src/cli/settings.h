/* The plugin's options, as the commands that take --config come by them. */
#pragma once

#include "base/problem.h"
#include "config/options.h"

/* Applies our blocks of a collectd.conf to `options`, and logs what is doubtful in them. */
int settings_read(const char *path, struct options *options, struct problem *problem);
/* Turns Tasks on, with a socket that only our own child is told of. */
int settings_use_socket(struct options *options, const char *socket);
