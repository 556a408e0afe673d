/* The processes of a target, kept up to date by listing them again and again. */
#pragma once

#include "base/table.h"
#include "kernel/target.h"
#include "waits/activity.h"

enum standing {
  STANDING_UNDECIDED, /* new to a target that is a pid, and not yet traced back to it */
  STANDING_OUTSIDE,   /* of the target, or a kernel thread, or ourselves */
  STANDING_MEMBER,
};

struct member {
  pid_t pid, parent;
  enum standing standing;
  uint64_t inode, start_ticks; /* these tell it from a later process with its pid */
  uint64_t listing;            /* the last that had it */
  char *cgroup;                /* NULL when unknown */
  uint64_t cgroup_id;
  int refusal; /* why it may not be traced; 0 if it may */
  uint64_t access_checked_ns;
  struct activity activity;
};

/* All zero is empty. */
struct members {
  struct table by_pid; /* with those outside, so that each is read only once */
  uint64_t listing;
};

void members_deinit(struct members *members);
/* Adds new processes and forgets those that have gone. On failure none is forgotten. */
int members_update(struct members *members, const struct target *target);
/* The next process within the target, or NULL. Start `*position` at 0. */
struct member *members_next(const struct members *members, size_t *position);

/* Tries again now and then, and no more often, since a security module may log each refusal. */
void member_check_access(struct member *member, uint64_t now_ns);
void member_note_refusal(struct member *member, int refusal, uint64_t now_ns);
