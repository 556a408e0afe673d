/* An image together with what has been worked out about the addresses seen in it: for each, the
 * rule that unwinds it, its function's name, and its frame in the current profile. */
#pragma once

#include "stacks/image.h"
#include "stacks/profile.h"
#include "stacks/rule.h"

#define NO_FRAME UINT32_MAX

struct site {
  uint64_t key; /* its position plus one, or 0 in a free slot */
  struct rule rule;
  uint32_t function; /* id in `functions` */
  uint32_t frame;
};

struct object {
  enum image_kind kind;
  const char *path;
  bool recorded;
  struct image *image; /* NULL until it is loaded, and if it cannot be */

  struct site *sites;
  size_t site_count, site_capacity;
  uint64_t site_multiplier;
  struct intern functions, names;

  uint64_t profile_serial; /* whose ids are cached */
  uint32_t file_text, build_id_text;

  size_t cache_max_bytes;
  size_t bytes, *total_bytes; /* the first is kept added to the second */
};

/* `path` and `total_bytes` outlive it. */
void object_init(struct object *object, enum image_kind kind, const char *path, bool recorded,
                 size_t cache_max_bytes, size_t *total_bytes);
void object_deinit(struct object *object);
/* Takes `image`, which may be NULL. */
void object_set_image(struct object *object, struct image *image);

/* `position` is a file offset, or a run-time address in the kernel or a JIT. The frame is NO_FRAME
 * when the profile is full. The site lasts until the next call; NULL means no memory. */
const struct site *object_site(struct object *object, uint64_t position, struct profile *profile);
