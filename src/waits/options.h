/* The <Waits> block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WAIT_FREQUENCY_BY_HOST UINT64_MAX

struct wait_options {
  bool enable;
  uint64_t frequency; /* looks in a second; 0 for none */
};
