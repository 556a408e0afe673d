#pragma once

#include <pthread.h>
#include <stdint.h>

/* Starts a thread with every signal blocked, so that signals reach the host's own threads. */
int thread_start(const char *name, void *(*body)(void *), void *argument, pthread_t *ret);
uint64_t thread_cpu_ns(pthread_t thread);
/* Waits on a condition until a time of clock_monotonic_ns(); -ETIMEDOUT once it has passed. */
int thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns);
