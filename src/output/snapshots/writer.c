#include "output/snapshots/writer.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/worker.h"
#include "output/snapshots/store.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A little under a minute, so that a late read does not make it wait one more interval. */
#define SNAPSHOT_SPAN_NS (59500 * NS_PER_MS)
/* What cannot be written is kept and tried again until it is as coarse as a merged file. */
#define UNWRITTEN_SPAN_MAX_NS (3600 * NS_PER_S)
#define QUEUED_MAX 64

/* What the worker's thread keeps between jobs. A stuck job outlives the writer, so it is shared. */
struct keeper {
  atomic_uint references;
  struct store store;
  struct recording *held; /* the intervals since the last snapshot */
  uint64_t due_span_ns;
  int error; /* of the last attempt on the disk */
  bool prepared;
};

struct errand {
  struct job job;
  struct keeper *keeper;
  struct recording *recording; /* may be NULL */
  size_t recording_bytes;
  bool flush;
  /* The keeper's state afterwards. */
  int error;
  double hours_kept;
  size_t held_bytes;
};

struct snapshot_writer {
  struct worker *worker;
  struct keeper *keeper;
  struct errand *last_errand; /* made at the start, so that nothing can deny the final write */
  size_t queued, queued_bytes, held_bytes;
  bool flush_wanted;
  struct snapshot_status status;
};

static void keeper_drop_held(struct keeper *keeper) {
  drops_add(DROP_SNAPSHOTS, keeper->held != NULL);
  recording_destroy(keeper->held);
  keeper->held = NULL;
}

static void keeper_release(struct keeper *keeper) {
  if (!keeper || --keeper->references)
    return;
  keeper_drop_held(keeper);
  free(keeper->store.path);
  free(keeper);
}

static uint64_t span_ns(const struct recording *recording) {
  return recording->end_ns > recording->start_ns ? recording->end_ns - recording->start_ns : 0;
}

static void keeper_write(struct keeper *keeper) {
  uint64_t span = span_ns(keeper->held);
  keeper->error = store_add(&keeper->store, &keeper->held);
  if (span >= UNWRITTEN_SPAN_MAX_NS)
    keeper_drop_held(keeper);
  keeper->due_span_ns = SNAPSHOT_SPAN_NS + (keeper->held ? span : 0);
}

static void keeper_hold(struct keeper *keeper, const struct recording *recording) {
  if (keeper->held && !keeper->error && !recording_has_room(keeper->held, recording))
    keeper_write(keeper);
  if (keeper->held || recording_create(keeper->store.recording_max_bytes, &keeper->held) == 0)
    recording_merge(keeper->held, recording);
  else
    drops_add(DROP_SNAPSHOTS, 1);
}

static void errand_run(struct job *job) {
  struct errand *errand = (struct errand *)job;
  struct keeper *keeper = errand->keeper;
  if (!keeper->prepared)
    keeper->error = store_prepare(&keeper->store);
  keeper->prepared = true;
  if (errand->recording)
    keeper_hold(keeper, errand->recording);
  recording_destroy(errand->recording);
  errand->recording = NULL;
  if (keeper->held && (errand->flush || span_ns(keeper->held) >= keeper->due_span_ns))
    keeper_write(keeper);
  errand->error = keeper->error;
  errand->hours_kept = keeper->store.hours_kept;
  errand->held_bytes = keeper->held ? recording_bytes(keeper->held) : 0;
}

static void errand_destroy(struct job *job) {
  struct errand *errand = (struct errand *)job;
  drops_add(DROP_SNAPSHOTS, errand->recording != NULL);
  recording_destroy(errand->recording);
  keeper_release(errand->keeper);
  free(errand);
}

static struct errand *errand_create(struct keeper *keeper) {
  struct errand *errand = malloc(sizeof *errand);
  if (!errand)
    return NULL;
  *errand = (struct errand){.job = {errand_run, errand_destroy, NULL}, .keeper = keeper};
  keeper->references++;
  return errand;
}

static void diagnose(struct snapshot_writer *writer, int error) {
  struct diagnosis *diagnosis = &writer->status.diagnosis;
  const char *path = writer->keeper->store.path;
  if (!error) {
    diagnosis_set(diagnosis, SIGNAL_WORKING, "written to %s once a minute", path);
    return;
  }
  diagnosis_set(diagnosis, SIGNAL_BROKEN, "cannot write to ProfileDir %s: %s", path,
                strerror(-error));
  if (error == -ENOSPC || error == -EDQUOT)
    diagnosis_set_remedy(diagnosis, "free some space there, or lower ProfileMaxMiB");
  else if (error != -ENOMEM)
    diagnosis_set_remedy(diagnosis, "set ProfileDir to a directory that collectd may write to, "
                                    "or to \"\" for no snapshots");
}

static void collect(struct snapshot_writer *writer) {
  for (struct job *job; (job = worker_collect(writer->worker)); errand_destroy(job)) {
    const struct errand *errand = (struct errand *)job;
    writer->queued--;
    writer->queued_bytes -= errand->recording_bytes;
    writer->held_bytes = errand->held_bytes;
    writer->status.hours_kept = errand->hours_kept;
    diagnose(writer, errand->error);
  }
}

/* Returns whether the worker took `recording`, which may be NULL. */
static bool submit(struct snapshot_writer *writer, struct recording *recording) {
  collect(writer);
  size_t bytes = recording ? recording_bytes(recording) : 0;
  bool crowded = bytes && writer->queued_bytes &&
                 writer->queued_bytes + bytes > writer->keeper->store.recording_max_bytes;
  struct errand *errand =
      crowded || writer->queued == QUEUED_MAX ? NULL : errand_create(writer->keeper);
  if (!errand)
    return false;
  errand->recording = recording;
  errand->recording_bytes = bytes;
  errand->flush = writer->flush_wanted;
  writer->flush_wanted = false;
  writer->queued++;
  writer->queued_bytes += bytes;
  worker_submit(writer->worker, &errand->job);
  return true;
}

static int start(struct snapshot_writer *writer, const struct snapshot_options *options,
                 size_t max_bytes) {
  struct keeper *keeper = writer->keeper = calloc(1, sizeof *keeper);
  if (!keeper)
    return -ENOMEM;
  keeper->references = 1;
  keeper->due_span_ns = SNAPSHOT_SPAN_NS;
  keeper->store.max_disk_bytes = (uint64_t)options->max_mib * MIB;
  keeper->store.recording_max_bytes = max_bytes / 2;
  keeper->store.hours_kept = NAN;
  if (!(keeper->store.path = strdup(options->directory)) ||
      !(writer->last_errand = errand_create(keeper)))
    return -ENOMEM;
  writer->last_errand->flush = true;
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

void snapshot_writer_destroy(struct snapshot_writer *writer, uint64_t patience_ns) {
  if (!writer)
    return;
  if (writer->worker) {
    writer->keeper->store.closing = true;
    worker_submit(writer->worker, &writer->last_errand->job);
    worker_destroy(writer->worker, patience_ns);
  } else if (writer->last_errand) {
    errand_destroy(&writer->last_errand->job);
  }
  keeper_release(writer->keeper);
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
