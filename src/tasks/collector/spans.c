#include "tasks/collector/spans.h"

#include "tasks/collector/measure.h"

#include <string.h>

#define BUCKET_BITS 10
#define BUCKET_SPANS 16

struct span_key {
  uint64_t owner; /* a hash of the domain's name, odd for a frame */
  struct itt_id id;
};

struct span {
  struct span_key key;
  struct moment began;
  uint8_t name;
};

/* Oldest first. All zero is an unlocked mutex in glibc and musl. */
struct bucket {
  alignas(REGION_CACHE_LINE) pthread_mutex_t lock;
  uint32_t count;
  struct span spans[BUCKET_SPANS];
};

struct spans {
  struct bucket buckets[1 << BUCKET_BITS];
  struct bucket *_Atomic latest_frame[REGION_NAMES];
};

static struct spans *_Atomic open_spans;
static const struct itt_string frame_string = {.text = "frame"};

void spans_forget(void) {
  open_spans = NULL;
}

static struct spans *get_spans(void) {
  if (RARELY(!open_spans)) {
    collector_lock();
    if (!open_spans)
      open_spans = collector_allocate(sizeof(struct spans));
    collector_unlock();
  }
  return open_spans;
}

static struct span_key key_of(const struct itt_domain *domain, const struct itt_id *id,
                              bool frame) {
  uint64_t hash = collector_hash(domain && domain->name ? domain->name : "");
  return (struct span_key){hash << 1 | frame, id ? *id : (struct itt_id){{0}}};
}

static struct bucket *bucket_of(struct spans *spans, const struct span_key *key) {
  uint64_t hash = key->owner;
  for (size_t i = 0; i < 3; i++)
    hash = (hash ^ hash >> 32 ^ key->id.parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
  return &spans->buckets[hash >> (64 - BUCKET_BITS)];
}

/* The newest span whose key starts with the same `key_size` bytes. */
static struct span *find(struct bucket *bucket, const struct span_key *key, size_t key_size) {
  for (uint32_t i = bucket->count; i-- > 0;)
    if (memcmp(&bucket->spans[i].key, key, key_size) == 0)
      return &bucket->spans[i];
  return NULL;
}

static void remove_span(struct bucket *bucket, struct span *span) {
  bucket->count--;
  memmove(span, span + 1, (size_t)(&bucket->spans[bucket->count] - span) * sizeof *span);
}

/* As ITT specifies, beginning what is already open does nothing. */
static void begin(const struct itt_domain *domain, struct span_key key,
                  const struct itt_string *string, const struct itt_clock *clock, uint64_t ticks) {
  struct thread *thread = process_thread();
  struct spans *spans = get_spans();
  if (!thread || !spans)
    return;
  uint8_t name = measure_name(thread, domain, SUBJECT_STRING, string);
  struct bucket *bucket = bucket_of(spans, &key);
  if (string == &frame_string)
    atomic_store_explicit(&spans->latest_frame[name], bucket, memory_order_relaxed);
  pthread_mutex_lock(&bucket->lock);
  if (!find(bucket, &key, sizeof key)) {
    if (bucket->count == BUCKET_SPANS) {
      remove_span(bucket, bucket->spans);
      store_miss_task(thread->store);
    }
    bucket->spans[bucket->count++] = (struct span){key, measure_now(clock, ticks), name};
  }
  pthread_mutex_unlock(&bucket->lock);
}

static bool end_in(struct bucket *bucket, const struct span_key *key, size_t key_size,
                   const struct moment *ended) {
  struct span span;
  pthread_mutex_lock(&bucket->lock);
  struct span *found = find(bucket, key, key_size);
  /* Another thread may have begun it since the caller read the clock. */
  if (found && found->began.ns > ended->ns)
    found = NULL;
  if (found) {
    span = *found;
    remove_span(bucket, found);
  }
  pthread_mutex_unlock(&bucket->lock);
  struct thread *thread = found ? process_thread() : NULL;
  if (thread)
    measure_count(thread, span.name, measure_duration_ns(&span.began, ended), ended->ns);
  return found;
}

static bool end(const struct span_key *key, const struct moment *ended) {
  struct spans *spans = open_spans;
  return spans && end_in(bucket_of(spans, key), key, sizeof *key, ended);
}

void spans_task_begin_overlapped(const struct itt_domain *domain, struct itt_id id,
                                 struct itt_id parent, const struct itt_string *name) {
  spans_task_begin_overlapped_ex(domain, NULL, ITT_TIMESTAMP_NONE, id, parent, name);
}

void spans_task_end_overlapped(const struct itt_domain *domain, struct itt_id id) {
  spans_task_end_overlapped_ex(domain, NULL, ITT_TIMESTAMP_NONE, id);
}

void spans_task_begin_overlapped_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                                    uint64_t ticks, struct itt_id id, UNUSED struct itt_id parent,
                                    const struct itt_string *name) {
  begin(domain, key_of(domain, &id, false), name, clock, ticks);
}

void spans_task_end_overlapped_ex(const struct itt_domain *domain, const struct itt_clock *clock,
                                  uint64_t ticks, struct itt_id id) {
  struct moment ended = measure_now(clock, ticks);
  struct span_key key = key_of(domain, &id, false);
  end(&key, &ended);
}

void spans_frame_begin_v3(const struct itt_domain *domain, const struct itt_id *id) {
  begin(domain, key_of(domain, id, true), &frame_string, NULL, ITT_TIMESTAMP_NONE);
}

/* With no id it ends the domain's current frame, whatever id that began with. */
void spans_frame_end_v3(const struct itt_domain *domain, const struct itt_id *id) {
  struct moment ended = measure_now(NULL, ITT_TIMESTAMP_NONE);
  struct span_key key = key_of(domain, id, true);
  if (end(&key, &ended) || id)
    return;
  struct spans *spans = open_spans;
  struct thread *thread = spans ? process_thread() : NULL;
  if (!thread)
    return;
  uint8_t name = measure_name(thread, domain, SUBJECT_STRING, &frame_string);
  struct bucket *bucket = spans->latest_frame[name];
  if (bucket)
    end_in(bucket, &key, sizeof key.owner, &ended);
}

void spans_frame_submit_v3(const struct itt_domain *domain, UNUSED const struct itt_id *id,
                           uint64_t begin_ns, uint64_t end_ns) {
  uint64_t now_ns = collector_now_ns();
  struct thread *thread = process_thread();
  if (!thread)
    return;
  if (end_ns == ITT_TIMESTAMP_NONE)
    end_ns = now_ns;
  /* A beginning of 0 is what __itt_get_timestamp gives before a collector is there. */
  if (!begin_ns || begin_ns > end_ns)
    store_miss_task(thread->store);
  else
    measure_count(thread, measure_name(thread, domain, SUBJECT_STRING, &frame_string),
                  end_ns - begin_ns, now_ns);
}
