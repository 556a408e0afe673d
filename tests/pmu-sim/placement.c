/* Which events can be on a PMU's counters at the same moment. */
#include "sim.h"

uint64_t counters_for(const struct pmu *pmu, uint64_t code) {
  for (size_t i = 0; i < pmu->constraint_count; i++) {
    const struct constraint *constraint = &pmu->constraints[i];
    if ((code & constraint->mask) >= constraint->first &&
        (code & constraint->mask) <= constraint->last)
      return constraint->counters;
  }
  return pmu->general_counters;
}

/* Bipartite matching: an event may push another aside to a counter that suits it as well. */
static bool take_counter(struct placement *placement, uint64_t allowed, uint64_t *tried) {
  for (uint64_t left; (left = allowed & ~*tried);) {
    int counter = __builtin_ctzll(left);
    *tried |= UINT64_C(1) << counter;
    uint64_t occupant = placement->occupants[counter];
    if (!occupant || take_counter(placement, occupant, tried)) {
      placement->occupants[counter] = allowed;
      return true;
    }
  }
  return false;
}

bool place_code(struct placement *placement, int pmu, uint64_t code) {
  return take_counter(placement, counters_for(&machine.pmus[pmu], code), &(uint64_t){0});
}

/* As the extra_regs tables of arch/x86/events/intel/core.c. */
enum extra_register extra_register_of(const struct event *event) {
  uint64_t code = event->code & 0xffff;
  if (!machine.pmus[event->pmu].intel)
    return REGISTER_NONE;
  if ((code & 0xff) == 0xc6 || code == 0x40ad || code == 0x4c2)
    return REGISTER_FRONTEND;
  return code == CODE_LOADS ? REGISTER_THRESHOLD : REGISTER_NONE;
}

static bool take_register(struct placement *placement, const struct event *event) {
  enum extra_register wanted = extra_register_of(event);
  if (wanted == REGISTER_NONE || !event->attr.config1)
    return true;
  if (!placement->registers[wanted])
    placement->registers[wanted] = event->attr.config1;
  return placement->registers[wanted] == event->attr.config1;
}

bool place_event(struct placement *placement, const struct event *event) {
  return event->pmu == SOFTWARE_PMU || (take_counter(placement, event->counters, &(uint64_t){0}) &&
                                        take_register(placement, event));
}

bool place_group(struct placement *placement, const struct event *leader) {
  struct placement trial = *placement;
  for (const struct event *member = leader; member; member = member->next_sibling)
    if ((member->enabled || member == leader) && !place_event(&trial, member))
      return false;
  *placement = trial;
  return true;
}

bool group_fits_empty_pmu(const struct event *newcomer) {
  struct placement placement = {0};
  return (newcomer->leader == newcomer || place_group(&placement, newcomer->leader)) &&
         place_event(&placement, newcomer);
}
