#include "output/series/names.h"

#include "base/util.h"
#include "output/series/hash8.h"

#include <stdio.h>
#include <string.h>

#define HASH_LENGTH 9 /* with its separator */
#define PROCESS_LENGTH 32
#define CGROUP_PREFIX "cgroup-"
#define FRAME_SEPARATOR "__"

static char reduced(char byte) {
  bool safe = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
              (byte >= '0' && byte <= '9') || byte == '\0';
  return safe ? byte : '_';
}

/* These return the new end of the name, which is at most `limit`. */
static char *append(char *at, const char *limit, const char *text) {
  while (at < limit && *text)
    *at++ = reduced(*text++);
  *at = '\0';
  return at;
}

static char *append_process(char *at, const char *process) {
  at = append(at, at + PROCESS_LENGTH, *process ? process : "unknown");
  *at++ = '-';
  return at;
}

static void append_hash(char *at, char separator, uint32_t hash) {
  snprintf(at, HASH_LENGTH + 1, "%c%08x", separator, hash);
}

/* `shown` is the part of `text` to start from. */
static void reduce_with_hash(const char *text, const char *shown, char *ret, size_t size) {
  append_hash(append(ret, ret + size - 1 - HASH_LENGTH, shown), '_', hash8_of(text));
}

static bool fits_unchanged(const char *text, char *ret, size_t size) {
  append(ret, ret + size - 1, text);
  return *text && strcmp(ret, text) == 0;
}

void name_reduce(const char *text, char *ret, size_t size) {
  if (*text && strnlen(text, size) < size)
    append(ret, ret + size - 1, text);
  else
    reduce_with_hash(text, text, ret, size);
}

void name_reduce_uniquely(const char *text, char *ret, size_t size) {
  if (!fits_unchanged(text, ret, size))
    reduce_with_hash(text, text, ret, size);
}

bool names_reduce_alike(const char *a, const char *b) {
  while (*a && reduced(*a) == reduced(*b)) {
    a++;
    b++;
  }
  return !*a && !*b;
}

/* A long path keeps its end, which is where containers differ. */
static void name_cgroup(const char *path, char *ret, size_t size) {
  size_t length = strlen(path), room = size - 1 - HASH_LENGTH;
  if (!fits_unchanged(path, ret, size))
    reduce_with_hash(path, path + length - SMALLER(length, room), ret, size);
}

void name_scope(struct scope scope, char ret[SCOPE_NAME_SIZE]) {
  if (scope.kind == SCOPE_ALL)
    memcpy(ret, "all", sizeof "all");
  else if (scope.kind == SCOPE_CGROUP)
    name_cgroup(scope.cgroup, stpcpy(ret, CGROUP_PREFIX), SCOPE_NAME_SIZE - strlen(CGROUP_PREFIX));
  else
    snprintf(ret, SCOPE_NAME_SIZE, "%s-%d", scope.kind == SCOPE_CPU ? "cpu" : "socket",
             scope.number);
}

void name_function(const struct profile *profile, const struct ranked_function *function,
                   char ret[SERIES_NAME_SIZE]) {
  char *at = append_process(ret, profile_text(profile, function->process));
  at = append(at, ret + SERIES_NAME_SIZE - 1 - HASH_LENGTH,
              profile_text(profile, function->function));
  append_hash(at, '-', ranked_function_hash8(profile, function));
}

/* At least the leaf, even where that must be cut. */
static size_t frames_that_fit(const struct profile *profile, const struct ranked_stack *stack,
                              size_t room) {
  size_t count = 1, used = strnlen(ranked_stack_function(profile, stack, 0), room);
  for (; count < stack->depth; count++) {
    used += strlen(FRAME_SEPARATOR) + strnlen(ranked_stack_function(profile, stack, count), room);
    if (used > room)
      break;
  }
  return count;
}

void name_stack(const struct profile *profile, const struct ranked_stack *stack,
                char ret[SERIES_NAME_SIZE]) {
  const char *limit = ret + SERIES_NAME_SIZE - 1 - HASH_LENGTH;
  char *at = append_process(ret, profile_text(profile, stack->process));
  if (stack->cut)
    at = append(at, limit, RANKING_CUT_FRAME FRAME_SEPARATOR);
  for (size_t level = frames_that_fit(profile, stack, (size_t)(limit - at)); level-- > 0;) {
    at = append(at, limit, ranked_stack_function(profile, stack, level));
    at = append(at, limit, level ? FRAME_SEPARATOR : "");
  }
  append_hash(at, '-', ranked_stack_hash8(profile, stack));
}
