/* A recording as requests to Pyroscope: a profile for each event and cgroup, in several parts where
 * it would be too large. The same snapshot always gives the same list, so a place in it can be
 * remembered across a restart. */
#pragma once

#include "push/labels.h"
#include "recording/recording.h"

struct push_profile {
  char *body; /* a push.v1.PushRequest */
  size_t size;
  size_t unpacked_size; /* what counts against the receiver's rate */
  char event[SUBJECT_NAME_SIZE], service[SERVICE_NAME_SIZE];
};

/* All zero is empty. */
struct push_profiles {
  struct push_profile *items;
  size_t count, capacity;
};

/* Fails with -ENOMEM alone. Release the list even then. */
int push_profiles_make(struct push_profiles *profiles, const struct recording *recording,
                       const struct string_list *own_labels);
void push_profiles_deinit(struct push_profiles *profiles);
