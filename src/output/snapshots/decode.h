/* The JSON of a snapshot, which in version 1 is all of it. */
#pragma once

#include "output/snapshots/snapshot.h"

/* Fills an empty snapshot from compressed bytes. Returns the version, or fails as snapshot_load
 * does; the problem is not set for -ENOMEM and -EFBIG. */
int decode_json(const void *bytes, size_t size, struct snapshot *snapshot, struct problem *problem);
