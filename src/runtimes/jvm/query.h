/* One run of Java frames in a sample: the question for the worker, and then its answer. */
#pragma once

#include "runtimes/jvm/walk.h"
#include "unwind/rule.h"

#include <sys/queue.h>

enum jvm_query_state { JVM_QUERY_QUEUED, JVM_QUERY_RUNNING, JVM_QUERY_ANSWERED };

TAILQ_HEAD(jvm_queries, jvm_query);

struct jvm_query {
  /* The sampler thread's. */
  enum jvm_query_state state;
  bool abandoned;            /* its sample has gone, so the job frees it */
  struct jvm_query *earlier; /* of the same sample */
  struct jvm_queries *queue; /* that it is in, while it is queued */
  TAILQ_ENTRY(jvm_query) link;

  struct jvm_sample sample;
  uint8_t *stack; /* the sample's, until it is walked */

  bool walked;
  char *names; /* one after the other, innermost first */
  size_t depth;
  enum jvm_walk_end end;
  struct jvm_registers caller;
};

/* Copies the frame where `walk` stands, and all above it. NULL without memory. */
struct jvm_query *jvm_query_create(const struct stack_walk *walk, uint64_t time_ns);
void jvm_query_destroy(struct jvm_query *query);

/* May block. The reader has been prepared. */
void jvm_query_walk(struct jvm_query *query, struct jvm_reader *reader);
