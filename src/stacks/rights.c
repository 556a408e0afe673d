#include "stacks/rights.h"

#include "base/clock.h"
#include "stacks/refresh.h"

#include <errno.h>
#include <unistd.h>

#define ANCESTORS_MAX 8
/* A survey may have failed for want of memory or a descriptor. */
#define SECOND_LOOK_NS (10 * NS_PER_S)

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
  process->owner = (struct owner){.uid = geteuid()};
}

void rights_renew(struct processes *processes, struct process *process) {
  const struct binaries *binaries = processes->spaces.binaries;
  if (process->owner_known && process->owner_batch == binaries->batch)
    return;
  process->owner_batch = binaries->batch;
  bool superseded = process->owner_known && process->replaced;
  process->owner_present =
      !binaries->recorded && !superseded && owner_read(process->pid, &process->owner) == 0;
  if (process->owner_present)
    process->ancestor_pid = process->parent_pid;
  else if (!process->owner_known)
    guess_owner(processes, process);
  process->owner_known = true;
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
  return seen && process->sighting.uid == process->owner.uid && inode_of(seen) == inode_of(mapping);
}

static bool could_be_sighted_now(const struct process *process, const struct mapping *mapping,
                                 uint64_t now_ns) {
  const struct sighting *sighting = &process->sighting;
  return mapping->sequence > sighting->sequence ||
         (sighting->space && sighting->uid != process->owner.uid) ||
         now_ns - sighting->delivered_ns > SECOND_LOOK_NS;
}

int rights_confirm(struct processes *processes, struct process *process, uint32_t tid,
                   const struct mapping *mapping, uint64_t address) {
  const struct binaries *binaries = processes->spaces.binaries;
  if (processes->own_processes || binaries->recorded)
    return 0;
  rights_renew(processes, process);
  if (!process->owner_present || process->replaced)
    return -ESRCH;
  if (!was_sighted(process, mapping, address) &&
      could_be_sighted_now(process, mapping, binaries->now_ns)) {
    int error = process_survey(processes, process, tid);
    if (error < 0)
      return error;
  }
  return was_sighted(process, mapping, address) ? 0 : -ESRCH;
}
