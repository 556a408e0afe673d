#include "stacks/refresh.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"
#include "stacks/file_job.h"

#define SURVEY_PAUSE_NS NS_PER_S
#define DOUBT_PAUSE_NS (10 * NS_PER_S)

struct survey_job {
  struct file_job job;
  uint32_t pid, tid, origin_pid;
  struct owner owner;
  struct survey survey;
  bool sighted;                /* those two are of the process under `pid` */
  struct processes *processes; /* the rest is not for the worker */
  struct process *process;
  uint64_t epoch, sequence;
};

static void run_survey(struct job *base) {
  struct survey_job *job = (struct survey_job *)base;
  /* In this order: a mapping that is still there shows that no exec came before the user was read.
   */
  bool present = owner_read(job->pid, &job->owner) == 0;
  survey_take(job->pid, job->tid, MAPPINGS_MAX, &job->survey);
  job->sighted = present && job->survey.count;
  if (!job->survey.count && !job->survey.forbidden && job->origin_pid) {
    survey_deinit(&job->survey);
    survey_take(job->origin_pid, 0, MAPPINGS_MAX, &job->survey);
  }
}

static void destroy_survey(struct job *base) {
  struct survey_job *job = (struct survey_job *)base;
  survey_deinit(&job->survey);
  free(job);
}

static struct address_space *surveyed_space(const struct survey_job *job) {
  struct address_space *space = NULL;
  for (size_t i = 0; i < job->survey.count; i++)
    processes_add_mapping(job->processes, &space, &job->survey.mappings[i]);
  return space;
}

static void adopt_space(const struct survey_job *job, struct address_space *surveyed) {
  struct address_spaces *spaces = &job->processes->spaces;
  struct address_space *space = address_space_share(surveyed), *old = job->process->space;
  drops_add(DROP_MAPPINGS, job->survey.left_out);
  /* Records that came while the worker read may be newer than what it saw. */
  for (size_t i = 0; old && i < old->count; i++)
    if (old->mappings[i].sequence > job->sequence &&
        address_space_map(spaces, &space, &old->mappings[i]) < 0)
      drops_add(DROP_MAPPINGS, 1);
  address_space_release(spaces, old);
  job->process->space = space;
}

static void finish_refresh(const struct survey_job *job, struct address_space *surveyed) {
  struct process *process = job->process;
  drops_add(DROP_UNREADABLE_FILES, job->survey.forbidden);
  if (surveyed)
    adopt_space(job, surveyed);
  if (!process->replaced && job->survey.name[0] && (job->survey.count || !process->name[0]))
    memcpy(process->name, job->survey.name, sizeof process->name);
  /* A lost record may have been the end of this process and the start of another's. */
  if (process->epoch && process->epoch != job->epoch && job->survey.count)
    process->owner_known = false;
  process->epoch = job->epoch;
  process->origin_pid = 0;
}

static void deliver_survey(struct file_job *base) {
  struct survey_job *job = (struct survey_job *)base;
  struct address_spaces *spaces = &job->processes->spaces;
  struct process *process = job->process;
  /* After an exec, or once the pid is another's, /proc describes a different program. */
  struct address_space *surveyed = process->replaced ? NULL : surveyed_space(job);
  if (process->refreshing)
    finish_refresh(job, surveyed);
  address_space_release(spaces, process->sighting.space);
  process->sighting = (struct sighting){
      .owner_key = job->owner.key,
      .space = job->sighted ? address_space_share(surveyed) : NULL,
      .sequence = job->sequence,
      .delivered_ns = spaces->binaries->now_ns,
  };
  address_space_release(spaces, surveyed);
  process->surveying = process->refreshing = false;
  LIST_REMOVE(process, surveyed);
  process_release(job->processes, process);
  destroy_survey(&base->job);
}

int process_survey(struct processes *processes, struct process *process, uint32_t tid) {
  if (process->surveying)
    return -EAGAIN;
  struct survey_job *job = malloc(sizeof *job);
  if (!job)
    return -ENOMEM;
  *job = (struct survey_job){
      .job = {.job = {.run = run_survey, .destroy = destroy_survey}, .deliver = deliver_survey},
      .pid = process->pid,
      .tid = tid,
      .origin_pid = process->epoch ? 0 : process->origin_pid,
      .processes = processes,
      .process = process_hold(process),
      .epoch = processes->epoch,
      .sequence = processes->mapping_sequence,
  };
  process->surveying = true;
  LIST_INSERT_HEAD(&processes->surveyed, process, surveyed);
  int error = file_job_start(&job->job, processes->spaces.binaries->worker);
  if (error < 0) {
    process->surveying = false;
    LIST_REMOVE(process, surveyed);
    process->references--;
    return error;
  }
  return process->surveying ? -EAGAIN : 0;
}

int process_refresh(struct processes *processes, struct process *process, uint32_t tid,
                    bool in_doubt) {
  const struct binaries *binaries = processes->spaces.binaries;
  bool stale = process->epoch != processes->epoch;
  if (process->refreshing)
    return -EAGAIN;
  if ((!stale && !in_doubt) || binaries->recorded || process->replaced || !process->pid)
    return 0;
  if (process->refreshed_ns &&
      binaries->now_ns - process->refreshed_ns < (stale ? SURVEY_PAUSE_NS : DOUBT_PAUSE_NS))
    return 0;
  process->refreshing = true;
  int error = process_survey(processes, process, tid);
  process->refreshing = process->surveying;
  if (error == 0 || process->surveying)
    process->refreshed_ns = binaries->now_ns;
  return error;
}
