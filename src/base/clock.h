#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* 0 when there is no such clock. */
uint64_t clock_read_ns(clockid_t clock);
uint64_t clock_monotonic_ns(void);
/* Until a time of clock_monotonic_ns(); 0 once it has passed. */
uint64_t clock_ns_until(uint64_t deadline_ns);
/* For labelling results only: it can step, so durations never come from it. */
uint64_t clock_wall_ns(void);
uint64_t clock_thread_cpu_ns(void);
