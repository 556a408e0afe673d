/* Our side of the BPF program that copies Python chains at each sample: the program, a ring for
 * each CPU, and the chains that have arrived. Nothing is loaded or opened until it is needed, so a
 * host without Python pays nothing. One thread uses it.
 *
 * The rings are perf's and not BPF's own, because perf stamps a record with the same clock, and
 * with ids from the same pid namespace, as the sample that it belongs to. */
#pragma once

#include "base/problem.h"
#include "kernel/cpus.h"
#include "runtimes/python/chain.h"
#include "runtimes/python/enrolment.h"
#include "samples/record.h"

#include <linux/perf_event.h>

struct copier;

/* Chains that await their samples take up to `max_bytes`. */
int copier_create(size_t max_bytes, struct copier **ret);
void copier_destroy(struct copier *copier);

/* For the side that samples. */

/* Says where and how stacks are now sampled. The events' rings hold `ring_samples` each. */
void copier_follow(struct copier *copier, const struct cpu_list *cpus,
                   const struct perf_event_attr *attr, size_t ring_samples);
/* Loads the program ahead of any Python process. A failure is not logged before one turns up. */
void copier_load(struct copier *copier);
/* The program to attach to each stack event; negative while there is none. */
int copier_program(const struct copier *copier);
/* Attaching it to the event called `event` has failed. */
void copier_note_refusal(struct copier *copier, const char *event, int error);
/* Empties the rings of the chains that were not taken. Call after draining the samples. */
void copier_service(struct copier *copier);
/* Takes a copy of a chain that was read in another way, for a sample that is about to follow. */
void copier_deliver(struct copier *copier, const struct record *record, const struct chain *chain);
size_t copier_bytes(const struct copier *copier);

/* For the side that unwinds. */

/* From now on the process's chains are copied. Logs the first failure. */
int copier_enrol(struct copier *copier, uint32_t pid, const struct enrolment *enrolment);
void copier_dismiss(struct copier *copier, uint32_t pid);
/* The sample's chain, which the caller frees, or NULL. */
struct chain *copier_take(struct copier *copier, const struct sample *sample, uint64_t time_ns);

/* Tries loading the program, and unloads it again. */
void copier_diagnose(struct diagnosis *ret);
