#include "tasks/collector/handles.h"

#include "base/util.h"
#include "tasks/collector/support.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#define CHAINS 4096
#define CHUNK_SIZE (64 * KIB)
/* Bounds what a program that names each request anew can lose to us. */
#define CHUNKS_MAX 64

/* A text has one of each. */
struct handle {
  struct handle *next;
  struct itt_domain domain;
  struct itt_string string;
  char text[];
};

struct chunk {
  size_t used;
  alignas(struct handle) char bytes[CHUNK_SIZE - 2 * sizeof(size_t)];
};

const char handles_surplus_text[] = "other";

static struct itt_domain surplus_domain = {.flags = 1, .name = handles_surplus_text};
static struct itt_string surplus_string = {.text = handles_surplus_text};
/* Each changes in one store, so readers need no lock and a fork at any moment is safe. */
static struct handle *_Atomic chains[CHAINS];
static struct itt_clock *_Atomic clocks;
static struct chunk *_Atomic chunk;
static size_t chunk_count;

static void *allocate(size_t size) {
  size = (size + alignof(struct handle) - 1) & ~(alignof(struct handle) - 1);
  struct chunk *from = chunk;
  if (!from || size > sizeof from->bytes - from->used) {
    if (size > sizeof from->bytes || chunk_count == CHUNKS_MAX)
      return NULL;
    from = collector_allocate(sizeof *from);
    if (!from)
      return NULL;
    chunk_count++;
    chunk = from;
  }
  from->used += size;
  return from->bytes + from->used - size;
}

static struct handle *find(struct handle *handle, const char *text) {
  while (handle && strcmp(handle->text, text) != 0)
    handle = handle->next;
  return handle;
}

static struct handle *add(struct handle *_Atomic *chain, const char *text) {
  size_t size = strlen(text) + 1;
  struct handle *handle = allocate(sizeof *handle + size);
  if (!handle)
    return NULL;
  memcpy(handle->text, text, size);
  handle->domain = (struct itt_domain){.flags = 1, .name = handle->text};
  handle->string.text = handle->text;
  handle->next = *chain;
  *chain = handle;
  return handle;
}

static struct handle *get(const char *text) {
  struct handle *_Atomic *chain = &chains[collector_hash(text) % CHAINS];
  struct handle *handle = find(*chain, text);
  if (handle)
    return handle;
  collector_lock();
  handle = find(*chain, text);
  if (!handle)
    handle = add(chain, text);
  collector_unlock();
  return handle;
}

struct itt_domain *handles_domain_create(const char *name) {
  if (!name)
    return NULL;
  struct handle *handle = get(name);
  return handle ? &handle->domain : &surplus_domain;
}

struct itt_string *handles_string_handle_create(const char *text) {
  if (!text)
    return NULL;
  struct handle *handle = get(text);
  return handle ? &handle->string : &surplus_string;
}

struct itt_clock *handles_clock_domain_create(itt_clock_query *query, void *data) {
  /* With no frequency, its tasks are timed by their calls. */
  static struct itt_clock surplus_clock;
  struct itt_clock_info info = {0};
  if (query)
    query(&info, data);
  collector_lock();
  struct itt_clock *clock = allocate(sizeof *clock);
  if (clock) {
    *clock = (struct itt_clock){.info = info, .query = query, .query_data = data, .next = clocks};
    clocks = clock;
  }
  collector_unlock();
  return clock ? clock : &surplus_clock;
}

void handles_clock_domain_reset(void) {
  for (struct itt_clock *clock = clocks; clock; clock = clock->next)
    if (clock->query)
      clock->query(&clock->info, clock->query_data);
}
