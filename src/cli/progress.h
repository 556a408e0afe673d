/* One line on standard error that says how far a long read has come, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
  bool on_terminal, shown;
  uint64_t next_ns;
};

void progress_init(struct progress *progress);
/* `total` is 0 when unknown. A read that is over quickly shows nothing. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *unit);
void progress_clear(struct progress *progress);
