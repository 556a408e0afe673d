#include "samples/thread_names.h"

#include "base/file.h"

#include <ctype.h>
#include <stdio.h>

/* About 16,000 threads. Ended ones stay, for their last samples, until the table is full. */
#define LIVE_MAX_BYTES MIB
#define RECORDED_MAX_BYTES (256 * MIB)
#define DIGITS "0123456789"
#define SEPARATORS " -_:./#"

struct thread_name {
  bool looked_up;
  char name[THREAD_NAME_SIZE]; /* empty when unknown */
};

void thread_names_init(struct thread_names *names, bool recorded) {
  names->recorded = recorded;
  intern_init(&names->by_tid, sizeof(struct thread_name),
              recorded ? RECORDED_MAX_BYTES : LIVE_MAX_BYTES);
}

void thread_names_clear(struct thread_names *names) {
  intern_deinit(&names->by_tid);
}

static bool is_letter(char character) {
  return isalpha((unsigned char)character);
}

/* Digits that follow letters are part of a word, unless they end a name of some length. */
static bool is_number(const char *name, size_t at, size_t length) {
  if (!at || !is_letter(name[at - 1]))
    return !is_letter(name[at + length]);
  return !name[at + length] && at >= 2 && is_letter(name[at - 2]);
}

void thread_name_drop_numbers(const char *name, char ret[THREAD_NAME_SIZE]) {
  /* The rest of such a name is the work that it happens to be doing. */
  if (starts_with(name, "kworker/"))
    name = "kworker";
  size_t kept = 0;
  for (size_t at = 0; name[at] && kept < THREAD_NAME_SIZE - 1;) {
    size_t digits = strspn(name + at, DIGITS);
    if (digits && is_number(name, at, digits)) {
      while (kept && strchr(SEPARATORS, ret[kept - 1]))
        kept--;
      at += digits;
      continue;
    }
    size_t length = SMALLER(LARGER(digits, 1), THREAD_NAME_SIZE - 1 - kept);
    memcpy(ret + kept, name + at, length);
    kept += length;
    at += length;
  }
  while (kept && strchr(SEPARATORS, ret[kept - 1]))
    kept--;
  ret[kept] = '\0';
  if (!kept)
    snprintf(ret, THREAD_NAME_SIZE, "%s", name);
}

/* NULL for want of memory. */
static struct thread_name *get_entry(struct thread_names *names, uint32_t tid) {
  uint32_t id;
  if (intern_add(&names->by_tid, &tid, sizeof tid, &id) >= 0)
    return intern_value(&names->by_tid, id);
  thread_names_clear(names);
  if (intern_add(&names->by_tid, &tid, sizeof tid, &id) < 0)
    return NULL;
  return intern_value(&names->by_tid, id);
}

static void note_fork(struct thread_names *names, const struct task_record *task) {
  struct thread_name inherited = {0};
  uint32_t id;
  if (intern_find(&names->by_tid, &task->parent_tid, sizeof task->parent_tid, &id))
    inherited = *(const struct thread_name *)intern_value(&names->by_tid, id);
  inherited.looked_up = inherited.name[0] != '\0';
  struct thread_name *entry = get_entry(names, task->tid);
  if (entry)
    *entry = inherited;
}

static void note_rename(struct thread_names *names, const struct comm_record *comm) {
  struct thread_name *entry = get_entry(names, comm->tid);
  if (!entry)
    return;
  entry->looked_up = true;
  thread_name_drop_numbers(comm->name, entry->name);
}

void thread_names_note(struct thread_names *names, const struct record *record) {
  if (record->kind == RECORD_FORK)
    note_fork(names, &record->task);
  else if (record->kind == RECORD_COMM)
    note_rename(names, &record->comm);
}

const char *thread_names_find(struct thread_names *names, uint32_t pid, uint32_t tid) {
  struct thread_name *entry = tid ? get_entry(names, tid) : NULL;
  if (!entry)
    return NULL;
  if (!entry->looked_up && !names->recorded) {
    char comm[128]; /* a kernel thread's is longer there */
    if (file_read_line(comm, sizeof comm, "/proc/%u/task/%u/comm", pid, tid) >= 0)
      thread_name_drop_numbers(comm, entry->name);
    entry->looked_up = true;
  }
  return entry->name[0] ? entry->name : NULL;
}
