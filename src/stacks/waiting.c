#include "stacks/waiting.h"

void waiting_samples_init(struct waiting_samples *waiting, struct processes *processes,
                          size_t max_bytes) {
  *waiting = (struct waiting_samples){.processes = processes, .max_bytes = max_bytes};
  STAILQ_INIT(&waiting->queue);
}

static bool always_done(struct waiting_sample *sample, void *context) {
  (void)sample, (void)context;
  return true;
}

void waiting_samples_deinit(struct waiting_samples *waiting) {
  waiting_samples_retry(waiting, always_done, NULL);
}

void pending_sample_forget_memos(struct pending_sample *pending) {
  for (size_t i = 0; i < RUNTIME_KINDS_MAX; i++)
    if (pending->runtime_memos[i])
      runtime_kinds[i]->forget(pending->runtime_memos[i]);
}

/* With no `start`, it only adds up the sizes. */
struct copier {
  uint8_t *start;
  size_t size;
};

static const void *copy_bytes(struct copier *copier, const void *bytes, size_t size) {
  if (!bytes)
    return NULL;
  copier->size += size;
  return copier->start ? memcpy(copier->start + copier->size - size, bytes, size) : bytes;
}

static const char *copy_text(struct copier *copier, const char *text) {
  return text ? copy_bytes(copier, text, strlen(text) + 1) : NULL;
}

/* The words come first, which keeps them aligned. */
static void copy_parts(struct copier *copier, struct waiting_sample *waiting) {
  struct sample *sample = &waiting->pending.sample;
  struct sample_labels *labels = &waiting->pending.labels;
  size_t register_count = (size_t)__builtin_popcountll(sample->registers_mask);
  sample->chain = copy_bytes(copier, sample->chain, sample->chain_length * sizeof(uint64_t));
  sample->registers = copy_bytes(copier, sample->registers, register_count * sizeof(uint64_t));
  sample->stack = copy_bytes(copier, sample->stack, sample->stack_size);
  labels->event = copy_text(copier, labels->event);
  labels->cgroup = copy_text(copier, labels->cgroup);
  labels->task = copy_text(copier, labels->task);
  labels->thread = copy_text(copier, labels->thread);
  labels->outermost = copy_text(copier, labels->outermost);
  for (size_t i = 0; labels->innermost && labels->innermost[i] && i < INNERMOST_NAMES_MAX; i++)
    waiting->innermost[i] = copy_text(copier, labels->innermost[i]);
  labels->innermost = waiting->innermost;
}

int waiting_samples_add(struct waiting_samples *waiting, const struct pending_sample *pending,
                        uint64_t now_ns) {
  struct copier measure = {0};
  copy_parts(&measure, &(struct waiting_sample){.pending = *pending});
  size_t size = sizeof(struct waiting_sample) + measure.size;
  if (waiting->bytes + size > waiting->max_bytes)
    return -ENOSPC;
  struct waiting_sample *sample = malloc(size);
  if (!sample)
    return -ENOMEM;
  *sample = (struct waiting_sample){.pending = *pending, .since_ns = now_ns, .size = size};
  copy_parts(&(struct copier){.start = (uint8_t *)sample->copies}, sample);
  if (pending->process)
    process_hold(pending->process);
  address_space_share(pending->space);
  STAILQ_INSERT_TAIL(&waiting->queue, sample, next);
  waiting->count++;
  waiting->bytes += size;
  return 0;
}

static void release(struct waiting_samples *waiting, struct waiting_sample *sample) {
  waiting->count--;
  waiting->bytes -= sample->size;
  pending_sample_forget_memos(&sample->pending);
  address_space_release(&waiting->processes->spaces, sample->pending.space);
  process_release(waiting->processes, sample->pending.process);
  free(sample);
}

void waiting_samples_retry(struct waiting_samples *waiting, waiting_sample_handler *handle,
                           void *context) {
  struct waiting_sample *sample = STAILQ_FIRST(&waiting->queue);
  STAILQ_INIT(&waiting->queue);
  while (sample) {
    struct waiting_sample *next = STAILQ_NEXT(sample, next);
    if (handle(sample, context))
      release(waiting, sample);
    else
      STAILQ_INSERT_TAIL(&waiting->queue, sample, next);
    sample = next;
  }
}
