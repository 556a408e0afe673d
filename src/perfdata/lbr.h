/* `perf record --call-graph lbr` has Intel's last branch records keep the calls that have not yet
 * returned. They become an ordinary call chain here. */
#pragma once

#include "samples/record.h"

/* A record of 64 KiB has no more addresses than this. */
#define LBR_CHAIN_MAX (UINT16_MAX / sizeof(uint64_t))

bool lbr_holds_call_stack(const struct perf_event_attr *attr);
/* Points the sample at a new chain in `buffer`: the kernel's frames, then the user's from the LBR.
 */
void lbr_replace_chain(struct sample *sample, uint64_t buffer[LBR_CHAIN_MAX]);
