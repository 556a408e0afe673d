#pragma once

#include <signal.h>
#include <stddef.h>

/* A signal that we inherited as ignored, under nohup or in the background of a script, is meant to
 * pass us by. If we blocked it to wait for it, it would be delivered all the same. */
static inline void signals_add_unless_ignored(sigset_t *signals, int number) {
  struct sigaction action;
  if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
    sigaddset(signals, number);
}
