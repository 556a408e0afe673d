/* One recording as one file: zstd-compressed JSON, as docs/formats.md describes it. Both
 * directions stream, so neither holds the text in memory. */
#pragma once

#include "base/problem.h"
#include "output/recording.h"

#define SNAPSHOT_FORMAT "cpustall-snapshot"
#define SNAPSHOT_VERSION 1
#define SNAPSHOT_MAGIC_SIZE 4

/* Whether a file that starts with these bytes could be a snapshot. */
bool snapshot_has_magic(const void *bytes, size_t size);

int snapshot_encode(int fd, const struct recording *recording);
/* Reads `fd`, which may be a pipe, to its end and adds the snapshot to `into`, which may hold a
 * part of it after a failure. -EBADMSG when it is damaged, -EPROTONOSUPPORT when it is from a
 * later release. The problem does not name the file. */
int snapshot_decode(int fd, struct recording *into, struct problem *problem);

/* Fills `fd`, the new file `partial_name`, and renames it once it is on the disk. A failure
 * removes it. */
int snapshot_publish(int directory, int fd, const char *partial_name, const char *name,
                     const struct recording *recording);
/* Creates or replaces `path` atomically, for its owner's eyes only. */
int snapshot_save(const char *path, const struct recording *recording, struct problem *problem);
