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
  struct survey survey;
  struct processes *processes; /* the rest is not for the worker */
  struct process *process;
  uint64_t epoch, sequence;
};

static void run_survey(struct job *base) {
  struct survey_job *job = (struct survey_job *)base;
  survey_take(job->pid, job->tid, MAPPINGS_MAX, &job->survey);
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

static void adopt_survey(const struct survey_job *job) {
  struct processes *processes = job->processes;
  struct process *process = job->process;
  struct address_space *space = NULL, *old = process->space;
  for (size_t i = 0; i < job->survey.count; i++)
    processes_add_mapping(processes, &space, &job->survey.mappings[i]);
  drops_add(DROP_MAPPINGS, job->survey.left_out);
  /* Records that came while the worker read may be newer than what it saw. */
  for (size_t i = 0; old && i < old->count; i++)
    if (old->mappings[i].sequence > job->sequence &&
        address_space_map(&processes->spaces, &space, &old->mappings[i]) < 0)
      drops_add(DROP_MAPPINGS, 1);
  address_space_release(&processes->spaces, old);
  process->space = space;
}

static void deliver_survey(struct file_job *base) {
  struct survey_job *job = (struct survey_job *)base;
  struct process *process = job->process;
  drops_add(DROP_UNREADABLE_FILES, job->survey.forbidden);
  /* After an exec, or once the pid is another's, /proc describes a different program. */
  if (!process->replaced && job->survey.count)
    adopt_survey(job);
  if (!process->replaced && job->survey.name[0] && (job->survey.count || !process->name[0]))
    memcpy(process->name, job->survey.name, sizeof process->name);
  /* A lost record may have been the end of this process and the start of another's. */
  if (process->epoch && process->epoch != job->epoch && job->survey.count)
    process->owner_known = false;
  process->epoch = job->epoch;
  process->origin_pid = 0;
  process->surveying = false;
  LIST_REMOVE(process, surveyed);
  process_release(job->processes, process);
  destroy_survey(&base->job);
}

static int start_survey(struct processes *processes, struct process *process, uint32_t tid) {
  struct binaries *binaries = processes->spaces.binaries;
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
  int error = file_job_start(&job->job, binaries->worker);
  if (error < 0) {
    process->surveying = false;
    LIST_REMOVE(process, surveyed);
    process->references--;
    return error;
  }
  process->surveyed_ns = binaries->now_ns;
  return process->surveying ? -EAGAIN : 0;
}

int process_refresh(struct processes *processes, struct process *process, uint32_t tid,
                    bool in_doubt) {
  const struct binaries *binaries = processes->spaces.binaries;
  bool stale = process->epoch != processes->epoch;
  if (process->surveying)
    return -EAGAIN;
  if ((!stale && !in_doubt) || binaries->recorded || process->replaced || !process->pid)
    return 0;
  if (process->surveyed_ns &&
      binaries->now_ns - process->surveyed_ns < (stale ? SURVEY_PAUSE_NS : DOUBT_PAUSE_NS))
    return 0;
  return start_survey(processes, process, tid);
}
