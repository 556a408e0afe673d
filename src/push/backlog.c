#include "push/backlog.h"

static bool is_listed(const struct listing *listing, const struct snapshot_file *file) {
  for (size_t i = listing->count; i--;)
    if (snapshot_file_covers(&listing->files[i], file))
      return true;
  return false;
}

/* Hosts that write to one directory take turns with its serial numbers. */
static uint64_t count_missing(const struct listing *listing, uint64_t after, uint64_t before) {
  uint64_t missing = 0;
  for (size_t i = 0; i < listing->count && listing->files[i].first <= before; i++) {
    const struct snapshot_file *file = &listing->files[i];
    if (file->first > after + 1)
      missing += file->first - after - 1;
    after = LARGER(after, file->last);
  }
  return missing;
}

struct backlog_entry backlog_judge(const struct listing *listing, const struct snapshot_file *file,
                                   const struct position *position) {
  if (file->retired)
    return (struct backlog_entry){.state = BACKLOG_DONE};
  if (!position)
    return (struct backlog_entry){.state = BACKLOG_NEW};
  const struct snapshot_file *reached = &position->file;
  bool pending = position_is_pending(position);
  if (snapshot_file_covers(file, reached)) {
    if (!pending && file->last == reached->last)
      return (struct backlog_entry){.state = BACKLOG_DONE};
    bool same = file->first == reached->first && file->last == reached->last;
    if (same)
      return (struct backlog_entry){.state = BACKLOG_BEGUN};
    bool untouched =
        file->first == reached->first && pending && !strchr(position->marks, MARK_SETTLED);
    return (struct backlog_entry){.state = untouched ? BACKLOG_NEW : BACKLOG_MERGED};
  }
  /* Numbers are used again once the newest files have been taken away, and then time decides. */
  if (file->last <= reached->last && (file->end_s <= reached->end_s || is_listed(listing, reached)))
    return (struct backlog_entry){.state = BACKLOG_DONE};
  uint64_t lost = count_missing(listing, reached->last, file->first) + pending;
  return (struct backlog_entry){.state = BACKLOG_NEW, .lost_snapshots = lost};
}
