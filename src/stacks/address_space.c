#include "stacks/address_space.h"

#include "base/util.h"

#include <errno.h>
#include <string.h>

static size_t size_for(size_t capacity) {
  return sizeof(struct address_space) + capacity * sizeof(struct mapping);
}

struct address_space *address_space_share(struct address_space *space) {
  if (space)
    space->references++;
  return space;
}

void address_space_release(struct address_spaces *spaces, struct address_space *space) {
  if (!space || --space->references)
    return;
  for (size_t i = 0; i < space->count; i++)
    mapped_file_release(spaces->files, space->mappings[i].file);
  spaces->bytes -= size_for(space->capacity);
  free(space);
}

/* Makes `*space` ours alone, with room for the two mappings that one change can add. */
static int prepare_change(struct address_spaces *spaces, struct address_space **space) {
  struct address_space *old = *space;
  size_t count = old ? old->count : 0;
  if (count + 2 > MAPPINGS_MAX)
    return -ENOSPC;
  if (old && old->references == 1 && count + 2 <= old->capacity)
    return 0;
  size_t capacity = count + count / 2 + 6;
  struct address_space *copy = malloc(size_for(capacity));
  if (!copy)
    return -ENOMEM;
  *copy = (struct address_space){.references = 1, .count = count, .capacity = capacity};
  for (size_t i = 0; i < count; i++) {
    copy->mappings[i] = old->mappings[i];
    mapped_file_hold(spaces->files, copy->mappings[i].file);
  }
  spaces->bytes += size_for(capacity);
  address_space_release(spaces, old);
  *space = copy;
  return 0;
}

static size_t first_ending_after(const struct address_space *space, uint64_t address) {
  size_t low = 0, high = space->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (space->mappings[middle].end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

int address_space_map(struct address_spaces *spaces, struct address_space **space,
                      const struct mapping *mapping) {
  int error = mapping->start < mapping->end ? prepare_change(spaces, space) : -EINVAL;
  if (error < 0)
    return error;
  struct mapping *all = (*space)->mappings, pieces[3];
  size_t count = (*space)->count, piece_count = 0;
  size_t first = first_ending_after(*space, mapping->start), last = first;
  while (last < count && all[last].start < mapping->end)
    last++;
  if (first < last && all[first].start < mapping->start) {
    pieces[piece_count] = all[first];
    pieces[piece_count++].end = mapping->start;
  }
  pieces[piece_count++] = *mapping;
  if (first < last && all[last - 1].end > mapping->end) {
    struct mapping *tail = &pieces[piece_count++];
    *tail = all[last - 1];
    tail->position += mapping->end - tail->start;
    tail->start = mapping->end;
  }
  for (size_t i = 0; i < piece_count; i++)
    mapped_file_hold(spaces->files, pieces[i].file);
  for (size_t i = first; i < last; i++)
    mapped_file_release(spaces->files, all[i].file);
  memmove(all + first + piece_count, all + last, (count - last) * sizeof *all);
  memcpy(all + first, pieces, piece_count * sizeof *all);
  (*space)->count = count - (last - first) + piece_count;
  return 0;
}

const struct mapping *address_space_next(const struct address_space *space, uint64_t address) {
  if (!space)
    return NULL;
  size_t at = first_ending_after(space, address);
  return at < space->count ? &space->mappings[at] : NULL;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address) {
  const struct mapping *next = address_space_next(space, address);
  return next && next->start <= address ? next : NULL;
}
