#include "output/snapshots/writer.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/worker.h"
#include "output/snapshots/store.h"
#include "profile/late_names.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A little under a minute, so that a late read does not make it wait one more interval. */
#define SNAPSHOT_SPAN_NS (59500 * NS_PER_MS)
/* What cannot be written is kept and tried again until it is as coarse as a merged file. */
#define UNWRITTEN_SPAN_MAX_NS (3600 * NS_PER_S)
#define QUEUED_MAX 64

/* What the worker's thread keeps between jobs. A stuck job outlives the writer, so it is shared. */
struct writer_state {
  atomic_uint references;
  struct store store;
  struct recording *held; /* the intervals since the last snapshot */
  uint64_t due_span_ns;
  int error; /* of the last attempt on the disk */
  bool prepared;
};

struct write_job {
  struct job job;
  struct writer_state *state;
  struct recording *recording; /* may be NULL */
  size_t recording_bytes;
  bool flush;
  /* The state afterwards. */
  int error;
  double hours_kept;
  size_t held_bytes;
};

struct snapshot_writer {
  struct worker *worker;
  struct writer_state *state;
  struct write_job *last_job; /* made at the start, so that nothing can deny the final write */
  size_t queued, queued_bytes, held_bytes;
  bool flush_wanted;
  struct snapshot_status status;
};

static void state_drop_held(struct writer_state *state) {
  if (state->held)
    drops_add(DROP_SNAPSHOTS, 1);
  recording_destroy(state->held);
  state->held = NULL;
}

static void state_release(struct writer_state *state) {
  if (!state || --state->references)
    return;
  state_drop_held(state);
  store_deinit(&state->store);
  free(state->store.path);
  free(state);
}

static uint64_t span_ns(const struct recording *recording) {
  return recording->end_ns > recording->start_ns ? recording->end_ns - recording->start_ns : 0;
}

static void state_write(struct writer_state *state) {
  uint64_t span = span_ns(state->held);
  free(profile_apply_late_names(&state->held->profile));
  state->error = store_add(&state->store, &state->held);
  if (span >= UNWRITTEN_SPAN_MAX_NS)
    state_drop_held(state);
  state->due_span_ns = SNAPSHOT_SPAN_NS + (state->held ? span : 0);
}

/* Takes `recording`. */
static void state_hold(struct writer_state *state, struct recording *recording) {
  if (state->held && !state->error &&
      !(recording_continues(state->held, recording) && recording_has_room(state->held, recording)))
    state_write(state);
  if (!state->held) {
    state->held = recording;
    return;
  }
  recording_append(state->held, recording);
  recording_destroy(recording);
}

static void write_job_run(struct job *job) {
  struct write_job *request = (struct write_job *)job;
  struct writer_state *state = request->state;
  if (!state->prepared)
    state->error = store_prepare(&state->store);
  state->prepared = true;
  if (request->recording)
    state_hold(state, request->recording);
  request->recording = NULL;
  if (state->held && (request->flush || span_ns(state->held) >= state->due_span_ns))
    state_write(state);
  request->error = state->error;
  request->hours_kept = state->store.hours_kept;
  request->held_bytes = state->held ? recording_bytes(state->held) : 0;
}

static void write_job_destroy(struct job *job) {
  struct write_job *request = (struct write_job *)job;
  if (request->recording)
    drops_add(DROP_SNAPSHOTS, 1);
  recording_destroy(request->recording);
  state_release(request->state);
  free(request);
}

static struct write_job *write_job_create(struct writer_state *state) {
  struct write_job *request = malloc(sizeof *request);
  if (!request)
    return NULL;
  *request = (struct write_job){.job = {.run = write_job_run, .destroy = write_job_destroy},
                                .state = state};
  state->references++;
  return request;
}

static void diagnose(struct snapshot_writer *writer, int error) {
  struct diagnosis *diagnosis = &writer->status.diagnosis;
  const char *path = writer->state->store.path;
  if (!error) {
    diagnosis_set(diagnosis, FEATURE_WORKING, "written to %s once a minute", path);
    return;
  }
  diagnosis_set(diagnosis, FEATURE_BROKEN, "cannot write to ProfileDir %s: %s", path,
                strerror(-error));
  if (error == -ENOSPC || error == -EDQUOT)
    diagnosis_set_remedy(diagnosis, "free some space there, or lower ProfileMaxMiB");
  else if (error != -ENOMEM)
    diagnosis_set_remedy(diagnosis, "set ProfileDir to a directory that collectd may write to, "
                                    "or to \"\" for no snapshots");
}

static void collect(struct snapshot_writer *writer) {
  for (;;) {
    struct job *job = worker_collect(writer->worker);
    if (!job)
      return;
    const struct write_job *request = (struct write_job *)job;
    writer->queued--;
    writer->queued_bytes -= request->recording_bytes;
    writer->held_bytes = request->held_bytes;
    writer->status.hours_kept = request->hours_kept;
    diagnose(writer, request->error);
    write_job_destroy(job);
  }
}

/* Returns whether the worker took `recording`, which may be NULL. */
static bool submit(struct snapshot_writer *writer, struct recording *recording) {
  collect(writer);
  size_t bytes = recording ? recording_bytes(recording) : 0;
  bool crowded = bytes && writer->queued_bytes &&
                 writer->queued_bytes + bytes > writer->state->store.recording_max_bytes;
  struct write_job *request =
      crowded || writer->queued == QUEUED_MAX ? NULL : write_job_create(writer->state);
  if (!request)
    return false;
  request->recording = recording;
  request->recording_bytes = bytes;
  request->flush = writer->flush_wanted;
  writer->flush_wanted = false;
  writer->queued++;
  writer->queued_bytes += bytes;
  worker_submit(writer->worker, &request->job);
  return true;
}

static int start(struct snapshot_writer *writer, const struct snapshot_options *options,
                 size_t max_bytes) {
  struct writer_state *state = calloc(1, sizeof *state);
  if (!state)
    return -ENOMEM;
  writer->state = state;
  state->references = 1;
  state->due_span_ns = SNAPSHOT_SPAN_NS;
  state->store.max_disk_bytes = (uint64_t)options->max_mib * MIB;
  state->store.recording_max_bytes = max_bytes / 2;
  state->store.hours_kept = NAN;
  state->store.path = strdup(options->directory);
  writer->last_job = write_job_create(state);
  if (!state->store.path || !writer->last_job)
    return -ENOMEM;
  writer->last_job->flush = true;
  int error = worker_create("cpustall-disk", QUEUED_MAX + 1, &writer->worker);
  if (error < 0)
    return error;
  diagnose(writer, 0);
  submit(writer, NULL);
  return 0;
}

int snapshot_writer_create(const struct snapshot_options *options, size_t max_bytes,
                           struct snapshot_writer **ret) {
  struct snapshot_writer *writer = calloc(1, sizeof *writer);
  if (!writer)
    return -ENOMEM;
  writer->status.hours_kept = NAN;
  int error = start(writer, options, max_bytes);
  if (error < 0) {
    snapshot_writer_destroy(writer, 0);
    return error;
  }
  *ret = writer;
  return 0;
}

void snapshot_writer_destroy(struct snapshot_writer *writer, uint64_t timeout_ns) {
  if (!writer)
    return;
  if (writer->worker) {
    writer->state->store.closing = true;
    worker_submit(writer->worker, &writer->last_job->job);
    worker_destroy(writer->worker, timeout_ns);
  } else if (writer->last_job) {
    write_job_destroy(&writer->last_job->job);
  }
  state_release(writer->state);
  free(writer);
}

void snapshot_writer_add(struct snapshot_writer *writer, struct recording *recording) {
  if (submit(writer, recording))
    return;
  drops_add(DROP_SNAPSHOTS, 1);
  recording_destroy(recording);
}

void snapshot_writer_flush(struct snapshot_writer *writer) {
  writer->flush_wanted = true;
  submit(writer, NULL);
}

void snapshot_writer_status(struct snapshot_writer *writer, struct snapshot_status *ret) {
  collect(writer);
  writer->status.cpu_ns = worker_cpu_ns(writer->worker);
  writer->status.busy_ns = worker_busy_ns(writer->worker);
  writer->status.bytes = writer->queued_bytes + writer->held_bytes;
  *ret = writer->status;
}
