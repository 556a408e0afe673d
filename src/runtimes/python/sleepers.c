#include "runtimes/python/sleepers.h"

#include "base/file.h"
#include "base/table.h"
#include "runtimes/python/program.h"
#include "runtimes/python/reader.h"

#include <pthread.h>
#include <stdio.h>

#define STATUS_BYTES_MAX (1 * MIB)
#define NAMESPACE_IDS "\nNSpid:"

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

/* The last of the thread's ids is the one in its own namespace. 0 when it is unknown. */
static uint32_t innermost_id(uint32_t tid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/status", tid);
  CLEANUP_FREE char *status = NULL;
  char *ids =
      file_read(path, STATUS_BYTES_MAX, &status, NULL) < 0 ? NULL : strstr(status, NAMESPACE_IDS);
  if (!ids)
    return 0;
  *strchrnul(ids + 1, '\n') = '\0';
  const char *last = strrchr(ids, '\t');
  return last ? (uint32_t)strtoul(last, NULL, 10) : 0;
}

struct chain *sleepers_read_chain(uint32_t pid, uint32_t tid) {
  struct enrolment enrolment;
  if (!find_enrolment(pid, &enrolment))
    return NULL;
  uint32_t native_id = pid_namespace_is_host(&enrolment.pids) ? tid : innermost_id(tid);
  struct process_memory memory;
  if (!native_id || process_memory_open(tid, &memory) < 0)
    return NULL;
  memory.budget = READER_BUDGET;
  struct chain *chain = NULL;
  reader_walk_thread(&memory, &enrolment.layout, native_id, &chain);
  process_memory_close(&memory);
  return chain;
}
