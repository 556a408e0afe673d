/* Pyroscope's push API, over libcurl. */
#pragma once

#include "push/answer.h"
#include "push/profiles.h"

#define RECEIVER_IN_FLIGHT_MAX 32

/* All are borrowed, and all but `url` may be NULL. */
struct receiver_options {
  const char *url, *tenant;
  const char *credentials_file, *ca_file, *client_cert_file;
};

struct receiver;

/* Sends nothing yet. -EINVAL when an option is wrong in itself. */
int receiver_create(const struct receiver_options *options, struct receiver **ret,
                    struct problem *problem);
void receiver_destroy(struct receiver *receiver);

/* Sends up to RECEIVER_IN_FLIGHT_MAX profiles side by side, and waits for every answer. */
void receiver_send(struct receiver *receiver, const struct push_profile *const *profiles,
                   size_t count, struct answer *ret);
