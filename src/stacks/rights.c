#include "stacks/rights.h"

#include "base/clock.h"
#include "stacks/refresh.h"

#include <errno.h>
#include <unistd.h>

#define ANCESTORS_MAX 8
#define SURVEY_PAUSE_NS (100 * NS_PER_MS)
/* A survey may have failed for want of memory or a descriptor. */
#define SECOND_LOOK_NS (10 * NS_PER_S)
/* A process whose user goes unread for this long may have been another's in between. */
#define UNWATCHED_NS (10 * NS_PER_S)

/* A process that has gone is taken for its nearest living ancestor's, or else ours. */
static void guess_owner(const struct processes *processes, struct process *process) {
  const struct process *known = processes->spaces.binaries->recorded ? NULL : process;
  for (int i = 0; known && known->parent_pid && i < ANCESTORS_MAX; i++) {
    if (owner_read(known->parent_pid, &process->owner) == 0) {
      process->owner.inner_pid = process->pid;
      process->ancestor_pid = known->parent_pid;
      return;
    }
    known = table_get(&processes->by_pid, known->parent_pid);
  }
  process->owner = (struct owner){.uid = getuid(), .key = getuid()};
}

void rights_renew(struct processes *processes, struct process *process) {
  const struct binaries *binaries = processes->spaces.binaries;
  if (process->owner_known && process->owner_batch == binaries->batch)
    return;
  uint64_t former_key = process->owner.key;
  bool superseded = process->owner_known && process->replaced;
  process->owner_present =
      !binaries->recorded && !superseded && owner_read(process->pid, &process->owner) == 0;
  if (process->owner_present)
    process->ancestor_pid = process->parent_pid;
  else if (!process->owner_known)
    guess_owner(processes, process);
  if (process->owner_known &&
      (process->owner.key != former_key || binaries->now_ns - process->owner_ns > UNWATCHED_NS)) {
    address_space_release(&processes->spaces, process->sighting.space);
    process->sighting = (struct sighting){0};
  }
  process->owner_known = true;
  process->owner_batch = binaries->batch;
  process->owner_ns = binaries->now_ns;
}

const struct owner *rights_owner(struct processes *processes, struct process *process) {
  if (!process->owner_known)
    rights_renew(processes, process);
  return &process->owner;
}

static uint64_t inode_of(const struct mapping *mapping) {
  return mapping->binary ? mapping->binary->identity.inode : 0;
}

/* Not by device, of which /proc and the records may disagree on an overlay. */
static bool was_sighted(const struct process *process, const struct mapping *mapping,
                        uint64_t address) {
  const struct mapping *seen = address_space_find(process->sighting.space, address);
  return seen && process->sighting.owner_key == process->owner.key &&
         inode_of(seen) == inode_of(mapping);
}

/* Returns 0 once the sighting is as good as it will get for this mapping. */
static int look_again(struct processes *processes, struct process *process, uint32_t tid,
                      const struct mapping *mapping) {
  const struct sighting *sighting = &process->sighting;
  uint64_t age_ns = processes->spaces.binaries->now_ns - sighting->delivered_ns;
  bool outdated = mapping->sequence > sighting->sequence || age_ns > SECOND_LOOK_NS ||
                  (sighting->space && sighting->owner_key != process->owner.key);
  if (!outdated)
    return 0;
  return age_ns < SURVEY_PAUSE_NS ? -EAGAIN : process_survey(processes, process, tid);
}

int rights_confirm(struct processes *processes, struct process *process, uint32_t tid,
                   const struct mapping *mapping, uint64_t address) {
  if (processes->own_processes || processes->spaces.binaries->recorded)
    return 0;
  rights_renew(processes, process);
  if (!process->owner_present || process->replaced)
    return -ESRCH;
  if (was_sighted(process, mapping, address))
    return 0;
  int error = look_again(processes, process, tid, mapping);
  return error < 0 || was_sighted(process, mapping, address) ? error : -ESRCH;
}
