#include "perfdata/lbr.h"

bool lbr_holds_call_stack(const struct perf_event_attr *attr) {
  return (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
         (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) &&
         !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_KERNEL);
}

/* Where the thread was when the LBR was frozen, or else the function that it called last; or 0. */
static uint64_t find_user_leaf(const struct sample *sample, size_t marker_at) {
  if (marker_at + 1 < sample->chain_length)
    return sample->chain[marker_at + 1];
  if ((sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
    return sample->ip;
  /* A kernel thread has a chain with no user part, and the LBR is not about it. */
  return !sample->chain_length && sample->branch_count ? sample->branches[0].to : 0;
}

void lbr_replace_chain(struct sample *sample, uint64_t buffer[LBR_CHAIN_MAX]) {
  size_t length = 0;
  for (; length < sample->chain_length && sample->chain[length] != (uint64_t)PERF_CONTEXT_USER;
       length++)
    buffer[length] = sample->chain[length];
  /* The rest of the user's part came from frame pointers, which such programs seldom have. */
  uint64_t leaf = find_user_leaf(sample, length);
  if (!leaf)
    return;
  buffer[length++] = (uint64_t)PERF_CONTEXT_USER;
  buffer[length++] = leaf;
  /* A chain holds return addresses, which are looked up one byte earlier. */
  for (size_t i = 0; i < sample->branch_count && sample->branches[i].from; i++)
    buffer[length++] = sample->branches[i].from + 1;
  sample->chain = buffer;
  sample->chain_length = length;
}
