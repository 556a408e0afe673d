/* What the receiver's reply means for the profile that was sent. */
#pragma once

#include "base/problem.h"

#include <stdint.h>

/* That of a request, and of Pyroscope's reply when it has stored the profile. */
#define PUSH_CONTENT_TYPE "application/proto"

enum verdict {
  VERDICT_STORED,
  VERDICT_REFUSED,     /* this profile will never be taken */
  VERDICT_OUT_OF_TIME, /* nor will any other of its time */
  VERDICT_LATER,       /* the receiver is away or busy */
  VERDICT_SET_UP,      /* nothing will be taken until someone mends the address or the rights */
};

struct answer {
  enum verdict verdict;
  uint64_t retry_after_ns; /* 0 unless the receiver named a time */
  struct problem reason;   /* unless it was stored */
};

/* Sets the verdict and the reason. `content_type` may be NULL, and `body` has a NUL after it. */
void answer_read(struct answer *answer, long status, const char *content_type, const char *body,
                 size_t size);
