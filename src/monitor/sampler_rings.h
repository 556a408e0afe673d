/* A sampler's rings, and when they need draining. CPU time fills them at a known rate, so a timer
 * drains them and they wake nobody. The rings of any other event wake the thread as they fill. */
#pragma once

#include "monitor/sampler.h"

/* The kernel wakes a ring's reader each time this much was written, however much was read. */
uint32_t sampler_watermark(const struct sampler *sampler);
/* Has an open member's event write to the ring of its CPU, which the first one maps. */
int sampler_connect_ring(struct sampler *sampler, size_t member);
void sampler_disconnect_ring(struct sampler *sampler, const struct event_member *member);

/* How long the rings may be left alone; UINT64_MAX when they wake the thread themselves. */
uint64_t sampler_drain_within_ns(const struct sampler *sampler);
/* Takes what epoll reported for a CPU's ring. Returns whether the rings need draining now. */
bool sampler_note_wakeup(struct sampler *sampler, uint32_t cpu, uint32_t epoll_events);
