#include "stacks/naming.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "dso/replies.h"

#include <inttypes.h>
#include <stdio.h>

#define KERNEL_RETRY_NS (300 * NS_PER_S)
/* So many addresses fit a reply, unless they average over 15 frames with the longest names. */
#define NAMES_PER_REQUEST 512

struct wanted_name {
  uint64_t position;
  uint32_t location;
};

struct names_job {
  struct dso_job base;
  struct wanted_name *wanted;
  size_t count;
  uint8_t *replies; /* end to end, for those positions that have an address */
  size_t replies_size, replies_capacity;
  struct naming *naming; /* the rest is not for the worker */
  struct dso *dso;
  uint64_t generation;
  bool tickets_due;
};

void naming_init(struct naming *naming, struct locations *locations) {
  *naming = (struct naming){.locations = locations};
}

static int ask(struct names_job *job, const uint64_t *addresses, size_t count) {
  struct request request = {.kind = REQUEST_NAMES, .size = (uint32_t)(count * sizeof *addresses)};
  struct symbolizer_reply reply;
  int error = dso_file_request(job->base.symbolizer, &job->base.file, request, addresses, &reply);
  if (error == 0)
    error =
        array_reserve(&job->replies, &job->replies_capacity, job->replies_size + reply.size + 1, 1);
  if (error == 0) {
    memcpy(job->replies + job->replies_size, reply.bytes, reply.size);
    job->replies_size += reply.size;
    job->base.damaged |= reply.damaged;
  }
  free(reply.bytes);
  return error;
}

static int compare_positions(const void *left, const void *right) {
  const struct wanted_name *a = left, *b = right;
  return (a->position > b->position) - (a->position < b->position);
}

static int fetch_names(struct names_job *job) {
  struct dso_file *file = &job->base.file;
  /* A perf map may have been replaced. One that can no longer be opened keeps its names. */
  int error = !file->key || file->kind == DSO_JIT ? dso_file_open(job->base.symbolizer, file) : 0;
  if (!file->key)
    return error;
  /* In order, the addresses of one function follow each other, and it is looked up once. */
  if (job->count)
    qsort(job->wanted, job->count, sizeof *job->wanted, compare_positions);
  error = 0;
  for (size_t next = 0; error == 0 && next < job->count;) {
    uint64_t addresses[NAMES_PER_REQUEST];
    size_t count = 0;
    for (; next < job->count && count < NAMES_PER_REQUEST; next++)
      if (dso_file_address_of(file, job->wanted[next].position, &addresses[count]))
        count++;
    error = ask(job, addresses, count);
  }
  return error;
}

static void run_names(struct job *base) {
  struct names_job *job = (struct names_job *)base;
  job->base.error = fetch_names(job);
}

static void destroy_names(struct job *base) {
  struct names_job *job = (struct names_job *)base;
  free(job->wanted);
  free(job->replies);
  dso_job_destroy(base);
}

/* "libfoo.so+0x1a20", or without a start "libfoo.so". */
static void name_by_file(struct locations *locations, uint32_t id, uint64_t function_start) {
  struct location *location = &locations->items[id];
  const char *path = location->dso->path, *slash = strrchr(path, '/');
  const char *file = slash && slash[1] ? slash + 1 : path;
  char name[SYMBOL_NAME_MAX];
  if (function_start == NO_FUNCTION_START)
    snprintf(name, sizeof name, "%.255s", file);
  else
    snprintf(name, sizeof name, "%.255s+0x%" PRIx64, file, function_start);
  location->has_symbol = false;
  locations_set_names(locations, id, &(const char *){name}, 1);
}

/* A capture keeps the position, for whoever has the file to look up. */
static void name_unread(struct locations *locations, uint32_t id) {
  const struct location *location = &locations->items[id];
  const struct dso_file *file = &location->dso->file;
  bool keeps_position = file->recorded && file->kind != DSO_JIT;
  name_by_file(locations, id, keeps_position ? location->position : NO_FUNCTION_START);
}

void naming_fall_back(struct locations *locations, uint32_t id) {
  locations->items[id].may_change = true;
  name_unread(locations, id);
}

static void apply_name(struct locations *locations, uint32_t id,
                       const struct named_address *named) {
  struct location *location = &locations->items[id];
  location->may_change = named->header.may_change;
  if (!named->header.frame_count) {
    name_by_file(locations, id, named->header.function_start);
    return;
  }
  const char *functions[FRAMES_PER_ADDRESS_MAX];
  for (size_t i = 0; i < named->header.frame_count; i++)
    functions[i] = named->frames[i].function;
  location->has_symbol = true;
  locations_set_names(locations, id, functions, named->header.frame_count);
}

static void apply_names(const struct names_job *job) {
  struct locations *locations = job->naming->locations;
  struct cursor replies = cursor_over(job->replies, job->replies_size);
  bool in_step = job->base.error == 0;
  for (size_t i = 0; i < job->count; i++) {
    uint32_t id = job->wanted[i].location;
    uint64_t address;
    struct named_address named;
    if (in_step && !dso_file_address_of(&job->base.file, job->wanted[i].position, &address)) {
      name_unread(locations, id);
      continue;
    }
    in_step = in_step && reply_read_name(&replies, &named) == 0;
    if (in_step)
      apply_name(locations, id, &named);
    else
      naming_fall_back(locations, id);
  }
}

static void report_failure(const struct names_job *job, uint64_t now_ns) {
  struct dso *dso = job->dso;
  int error = job->base.error;
  if (dso->file.kind == DSO_JIT && error == -ENOENT)
    return;
  if (dso->file.kind == DSO_KERNEL && error == -EPERM && !dso->reported)
    log_message(LOG_LEVEL_WARNING, "stacks: /proc/kallsyms hides its addresses, so kernel frames "
                                   "get no names; grant CAP_SYSLOG, with kernel.kptr_restrict "
                                   "below 2");
  if (dso->file.kind == DSO_KERNEL && (error == -EPERM || error == -ESTALE))
    dso->next_naming_ns = now_ns + KERNEL_RETRY_NS;
  dso_report_unreadable(dso, error);
}

static void line_up(struct location *location, uint32_t id) {
  struct dso *dso = location->dso;
  if (array_reserve(&dso->unnamed, &dso->unnamed_capacity, dso->unnamed_count + 1, sizeof id) < 0)
    return;
  dso->unnamed[dso->unnamed_count++] = id;
  location->state = NAME_REQUESTED;
}

/* Only once a JIT has a listing, since one without has a ticket for every location. */
static void line_up_tickets(struct locations *locations, struct dso *dso) {
  for (uint32_t id = 0; dso->file.key && id < locations->count; id++) {
    struct location *location = &locations->items[id];
    /* An answer that came after the last interval had ended may be out of date by now. */
    bool is_open = !location->has_symbol && location->state != NAME_REQUESTED;
    if (location->dso == dso && location->has_ticket && is_open)
      line_up(location, id);
  }
}

static void name_dso(struct naming *naming, struct dso *dso);

static void deliver_names(struct delivered_job *base) {
  struct names_job *job = (struct names_job *)base;
  struct naming *naming = job->naming;
  struct dsos *dsos = naming->locations->dsos;
  struct dso *dso = dso_hold(job->dso);
  if (job->generation == naming->locations->generation)
    apply_names(job);
  if (job->base.error < 0)
    report_failure(job, dsos->now_ns);
  if (dso->being_named)
    naming->running_jobs--;
  dso->being_named = false;
  dso_job_finish(dsos, dso, &job->base);
  if (job->tickets_due)
    line_up_tickets(naming->locations, dso);
  if (dso->unnamed_count || dso->tickets_due)
    name_dso(naming, dso);
  dso_release(dsos, dso);
}

static int start_job(struct naming *naming, struct dso *dso) {
  struct locations *locations = naming->locations;
  struct names_job *job = dso_job_create(locations->dsos, &dso->file, sizeof *job);
  if (!job)
    return -ENOMEM;
  job->base.base.job.run = run_names;
  job->base.base.job.destroy = destroy_names;
  job->base.base.deliver = deliver_names;
  job->wanted = malloc((dso->unnamed_count + 1) * sizeof *job->wanted);
  if (!job->wanted) {
    destroy_names(&job->base.base.job);
    return -ENOMEM;
  }
  for (; job->count < dso->unnamed_count; job->count++) {
    uint32_t id = dso->unnamed[job->count];
    job->wanted[job->count] = (struct wanted_name){locations->items[id].position, id};
  }
  job->naming = naming;
  job->dso = dso;
  job->generation = locations->generation;
  bool tickets_due = dso->tickets_due;
  job->tickets_due = tickets_due;
  dso->tickets_due = false;
  size_t count = dso->unnamed_count;
  dso->unnamed_count = 0;
  uint64_t number;
  int error = dso_job_start(locations->dsos, dso, &job->base, &number);
  if (error == -EINPROGRESS) {
    dso->being_named = true;
    naming->running_jobs++;
    return 0;
  }
  if (error < 0) {
    dso->unnamed_count = count;
    dso->tickets_due = tickets_due;
  }
  return error;
}

static bool can_be_asked(const struct dso *dso, uint64_t now_ns) {
  bool is_list = dso->file.kind == DSO_KERNEL || (dso->file.kind == DSO_JIT && dso->file.place.pid);
  return (dso->file.key || is_list) && now_ns >= dso->next_naming_ns;
}

/* If a job cannot be started now, its locations stay in line for the next request. */
static void name_dso(struct naming *naming, struct dso *dso) {
  struct locations *locations = naming->locations;
  if (dso->being_named)
    return;
  if (can_be_asked(dso, locations->dsos->now_ns)) {
    start_job(naming, dso);
    return;
  }
  bool may_come = dso->file.kind == DSO_KERNEL || dso->file.kind == DSO_JIT;
  for (size_t i = 0; i < dso->unnamed_count; i++) {
    locations->items[dso->unnamed[i]].may_change = may_come;
    name_unread(locations, dso->unnamed[i]);
  }
  dso->unnamed_count = 0;
}

static bool is_wanted(const struct dso *dso, bool only_unmapped) {
  return !only_unmapped || (dso->must_be_closed && !dso->mappers);
}

void naming_request(struct naming *naming, const struct captured_stacks *counts,
                    bool only_unmapped) {
  struct locations *locations = naming->locations;
  for (uint32_t id = 0; id < counts->stacks.count; id++) {
    struct counted_stack stack = captured_stacks_at(counts, id);
    for (size_t i = 0; i < stack.depth; i++) {
      struct location *location = &locations->items[stack.locations[i]];
      if (location->state == UNNAMED && is_wanted(location->dso, only_unmapped))
        line_up(location, stack.locations[i]);
    }
  }
  for (size_t i = 0; i < locations->held_count; i++) {
    struct dso *dso = locations->held[i];
    if (dso->has_tickets && !only_unmapped) {
      dso->tickets_due = true;
      /* The next process with its pid would write a perf map of the same name. */
      dso->has_tickets = !dso->has_ended;
    }
    if (dso->unnamed_count || dso->tickets_due)
      name_dso(naming, dso);
  }
}

void naming_open_lists(struct naming *naming) {
  const struct locations *locations = naming->locations;
  if (naming->generation != locations->generation)
    naming->opened_count = 0;
  naming->generation = locations->generation;
  for (; naming->opened_count < locations->held_count; naming->opened_count++)
    if (!locations->held[naming->opened_count]->file.key)
      name_dso(naming, locations->held[naming->opened_count]);
}
