#include "cli/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define REDRAW_NS (200 * NS_PER_MS)
#define ERASE_TO_END "\033[K"

void progress_init(struct progress *progress) {
  *progress = (struct progress){.on_terminal = isatty(STDERR_FILENO),
                                .next_ns = clock_monotonic_ns() + REDRAW_NS};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *unit) {
  uint64_t now_ns = clock_monotonic_ns();
  if (!progress->on_terminal || now_ns < progress->next_ns)
    return;
  progress->next_ns = now_ns + REDRAW_NS;
  progress->shown = true;
  /* The cursor goes back to the start, so that a message from elsewhere writes over the line. */
  if (total)
    fprintf(stderr, "read %" PRIu64 " of %" PRIu64 " %s" ERASE_TO_END "\r", done, total, unit);
  else
    fprintf(stderr, "read %" PRIu64 " %s" ERASE_TO_END "\r", done, unit);
}

void progress_clear(struct progress *progress) {
  if (progress->shown)
    fputs(ERASE_TO_END, stderr);
  progress->shown = false;
}
