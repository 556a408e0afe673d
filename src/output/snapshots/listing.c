#include "output/snapshots/listing.h"

#include "base/array.h"
#include "base/util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define LISTING_FILES_MAX 200000
#define TIME_FORMAT "%Y%m%dT%H%M%SZ-"

static const char *const endings[] = {
    [STAGE_MINUTE] = ".minute" SNAPSHOT_SUFFIX,
    [STAGE_HOUR] = ".hour" SNAPSHOT_SUFFIX,
    [STAGE_DAMAGED] = ".damaged" SNAPSHOT_SUFFIX,
};

static size_t print_time(char *at, int64_t seconds) {
  struct tm parts;
  return strftime(at, SNAPSHOT_NAME_SIZE / 4, TIME_FORMAT, gmtime_r(&(time_t){seconds}, &parts));
}

void snapshot_file_name(const struct snapshot_file *file, char ret[SNAPSHOT_NAME_SIZE]) {
  size_t size = print_time(ret, file->start_s);
  size += print_time(ret + size, file->end_s);
  snprintf(ret + size, SNAPSHOT_NAME_SIZE - size, "%08" PRIx32 "-%" PRIu64 "-%" PRIu64 "%s",
           file->host, file->first, file->last, endings[file->stage]);
}

static const char *parse_time(const char *text, int64_t *ret) {
  struct tm parts = {0};
  text = text ? strptime(text, TIME_FORMAT, &parts) : NULL;
  *ret = timegm(&parts);
  return text;
}

/* Lenient, and then only a name that we would have written passes. */
static bool parse_name(const char *name, struct snapshot_file *ret) {
  const char *numbers = parse_time(parse_time(name, &ret->start_s), &ret->end_s);
  if (!numbers)
    return false;
  char *at, written[SNAPSHOT_NAME_SIZE];
  ret->host = (uint32_t)strtoul(numbers, &at, 16);
  ret->first = strtoull(at + (*at == '-'), &at, 10);
  ret->last = strtoull(at + (*at == '-'), &at, 10);
  ret->stage = STAGE_MINUTE;
  while (ret->stage < STAGE_DAMAGED && strcmp(at, endings[ret->stage]) != 0)
    ret->stage++;
  snapshot_file_name(ret, written);
  return strcmp(name, written) == 0 && ret->start_s >= 0 && ret->last < INT64_MAX;
}

static bool looks_like_snapshot(const char *name) {
  size_t length = strlen(name), suffix = strlen(SNAPSHOT_SUFFIX);
  return name[0] != '.' && length > suffix && strcmp(name + length - suffix, SNAPSHOT_SUFFIX) == 0;
}

static int add_file(struct listing *listing, int directory, const char *name, uid_t user,
                    struct snapshot_file file) {
  struct stat status;
  if (!listing->names_only && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
    file.ours = S_ISREG(status.st_mode) && status.st_uid == user;
    file.disk_bytes = (uint64_t)LARGER(status.st_size, status.st_blocks * 512);
  }
  if (listing->count == LISTING_FILES_MAX)
    return -E2BIG;
  int error = array_reserve(&listing->files, &listing->capacity, listing->count + 1, sizeof file);
  if (!error)
    listing->files[listing->count++] = file;
  return error;
}

/* An hour's file comes before its parts. */
static int compare_files(const void *left, const void *right) {
  const struct snapshot_file *a = left, *b = right;
  if (a->first != b->first)
    return a->first < b->first ? -1 : 1;
  if (a->stage != b->stage)
    return a->stage > b->stage ? -1 : 1;
  return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

bool snapshot_file_covers(const struct snapshot_file *whole, const struct snapshot_file *part) {
  return whole->host == part->host && whole->first <= part->first && part->last <= whole->last &&
         whole->start_s <= part->start_s && part->end_s <= whole->end_s;
}

bool snapshot_file_holds(const struct snapshot_file *whole, const struct snapshot_file *part) {
  return whole->stage == STAGE_HOUR && part->stage == STAGE_MINUTE &&
         snapshot_file_covers(whole, part);
}

static void mark_retired(struct listing *listing) {
  struct snapshot_file *files = listing->files;
  for (size_t whole = 0; whole < listing->count; whole++)
    for (size_t i = whole + 1; i < listing->count && files[i].first <= files[whole].last; i++)
      if (snapshot_file_holds(&files[whole], &files[i]))
        files[i].retired = true;
}

int listing_read(struct listing *listing, int directory, renamed_handler *on_renamed,
                 void *context) {
  listing->count = 0;
  int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *entries = fd < 0 ? NULL : fdopendir(fd);
  int error = entries ? 0 : -errno;
  if (!entries) {
    cleanup_close(&fd);
    return error;
  }
  uid_t user = geteuid();
  while (!error) {
    errno = 0;
    const struct dirent *entry = readdir(entries);
    struct snapshot_file file = {0};
    if (!entry) {
      error = -errno;
      break;
    }
    if (parse_name(entry->d_name, &file))
      error = add_file(listing, directory, entry->d_name, user, file);
    else if (on_renamed && looks_like_snapshot(entry->d_name))
      error = on_renamed(entry->d_name, context);
  }
  closedir(entries);
  if (!error && listing->count) {
    qsort(listing->files, listing->count, sizeof *listing->files, compare_files);
    mark_retired(listing);
  }
  return error;
}

void listing_deinit(struct listing *listing) {
  free(listing->files);
  *listing = (struct listing){0};
}
