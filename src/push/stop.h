/* SIGTERM and SIGINT are put off until a wait, so that they never cost the answer to a request. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call it before any thread starts. Returns a descriptor for stop_wait, or a negative errno. */
int stop_open(void);
/* Waits for that long, or until `other` can be read; it may be -1. False once told to stop. */
bool stop_wait(int stop, int other, uint64_t timeout_ns);
