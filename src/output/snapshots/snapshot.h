/* One recording as one file, as docs/formats.md describes it: zstd-compressed JSON, and after it
 * the stacks, packed in binary. Version 1 had the stacks in the JSON too, and is still read.
 *
 * Reading has two steps. A file is first loaded and checked as a whole, and only then added to a
 * recording, so a damaged one adds nothing. */
#pragma once

#include "base/problem.h"
#include "output/snapshots/tables.h"
#include "recording/recording.h"

#define SNAPSHOT_FORMAT "cpustall-snapshot"
#define SNAPSHOT_VERSION 2
#define SNAPSHOT_MAGIC_SIZE 4
/* That of the zstd skippable frame which holds the packed stacks. Its size follows it. */
#define SNAPSHOT_STACKS_MAGIC 0x184D2A5CU

struct snapshot {
  struct recording *summary; /* all but the profile */
  struct stack_tables tables;
};

/* Whether a file that starts with these bytes could be a snapshot. */
bool snapshot_has_magic(const void *bytes, size_t size);

/* Reads `fd`, which may be a pipe, to its end. -EBADMSG when it is damaged, -EPROTONOSUPPORT when
 * it is from a later release, and -EFBIG when it needs over `max_bytes`. The problem does not name
 * the file. Release the snapshot even after a failure. */
int snapshot_load(struct snapshot *snapshot, int fd, size_t max_bytes, struct problem *problem);
void snapshot_deinit(struct snapshot *snapshot);
/* Whether adding it is sure to lose nothing to the caps of `into`. */
bool snapshot_fits(const struct snapshot *snapshot, const struct recording *into);
/* On -ENOMEM, `into` may hold a part of it. */
int snapshot_add_to(const struct snapshot *snapshot, struct recording *into);

int snapshot_encode(int fd, const struct recording *recording);
/* Fills `fd`, the new file `partial_name`, and renames it once it is on the disk. A failure
 * removes it. */
int snapshot_publish(int directory, int fd, const char *partial_name, const char *name,
                     const struct recording *recording);
/* Creates or replaces `path` atomically, for its owner's eyes only. */
int snapshot_save(const char *path, const struct recording *recording, struct problem *problem);
