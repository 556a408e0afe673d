#include "runtimes/python/sleepers.h"

#include "base/table.h"
#include "kernel/proc_status.h"
#include "runtimes/python/program.h"
#include "runtimes/python/reader.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table enrolments; /* by pid */

void sleepers_dismiss(uint32_t pid) {
  pthread_mutex_lock(&mutex);
  free(table_remove(&enrolments, pid));
  if (!enrolments.count)
    table_deinit(&enrolments);
  pthread_mutex_unlock(&mutex);
}

void sleepers_enrol(uint32_t pid, const struct enrolment *enrolment) {
  sleepers_dismiss(pid);
  struct enrolment *copy = malloc(sizeof *copy);
  if (!copy)
    return;
  *copy = *enrolment;
  pthread_mutex_lock(&mutex);
  if (enrolments.count >= PYTHON_PROCESSES_MAX || table_put(&enrolments, pid, copy) < 0)
    free(copy);
  pthread_mutex_unlock(&mutex);
}

static bool find_enrolment(uint32_t pid, struct enrolment *ret) {
  pthread_mutex_lock(&mutex);
  const struct enrolment *enrolment = table_get(&enrolments, pid);
  if (enrolment)
    *ret = *enrolment;
  pthread_mutex_unlock(&mutex);
  return enrolment;
}

/* 0 when it is unknown. */
static uint32_t id_in_own_namespace(uint32_t pid, uint32_t tid) {
  struct proc_status status;
  return proc_status_read((pid_t)pid, (pid_t)tid, &status) < 0 ? 0 : status.own_id;
}

struct chain *sleepers_read_chain(uint32_t pid, uint32_t tid) {
  struct enrolment enrolment;
  if (!find_enrolment(pid, &enrolment))
    return NULL;
  uint32_t native_id = pid_namespace_is_host(&enrolment.pids) ? tid : id_in_own_namespace(pid, tid);
  struct process_memory memory;
  if (!native_id || process_memory_open(tid, &memory) < 0)
    return NULL;
  memory.budget = READER_BUDGET;
  struct chain *chain = NULL;
  reader_walk_thread(&memory, &enrolment.layout, native_id, &chain);
  process_memory_close(&memory);
  return chain;
}
