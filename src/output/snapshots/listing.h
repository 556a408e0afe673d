/* The files of a ProfileDir, known by their names alone:
 *
 *   START-END-HOST-FIRST-LAST.STAGE.json.zst
 *
 * Each new snapshot takes the next serial number, and a merged file is named after the first and
 * last that it holds. The rename that publishes it thus also retires its parts, whether or not
 * the writer lives to remove them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SNAPSHOT_SUFFIX ".json.zst"
#define SNAPSHOT_NAME_SIZE 128

enum snapshot_stage { STAGE_MINUTE, STAGE_HOUR, STAGE_DAMAGED };

struct snapshot_file {
  int64_t start_s, end_s; /* rounded outwards */
  uint64_t first, last;
  uint64_t disk_bytes;
  uint32_t host; /* a checksum of its name, so that several hosts' files can share a directory */
  enum snapshot_stage stage;
  bool ours;    /* a regular file of this user; a writer touches no other */
  bool retired; /* an hour's file holds its samples */
};

/* Oldest serial first. All zero is empty. */
struct listing {
  struct snapshot_file *files;
  size_t count, capacity;
  bool names_only; /* set it to do without `ours` and `disk_bytes`, which take most of the time */
};

/* Optional: is told of each file whose name ends like a snapshot's but was not given by us. */
typedef int renamed_handler(const char *name, void *context);

/* Replaces what `listing` holds. */
int listing_read(struct listing *listing, int directory, renamed_handler *on_renamed,
                 void *context);
void listing_deinit(struct listing *listing);

void snapshot_file_name(const struct snapshot_file *file, char ret[SNAPSHOT_NAME_SIZE]);
/* Whether they are of one host, and `whole` spans the serial numbers and the time of `part`. */
bool snapshot_file_covers(const struct snapshot_file *whole, const struct snapshot_file *part);
/* Whether `whole` was merged from `part`, among others. */
bool snapshot_file_holds(const struct snapshot_file *whole, const struct snapshot_file *part);
