/* The one way out for values. It counts them, and lets nothing through that is not a number. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One of collectd's stock types. The text lasts only for the call that shows it. */
struct series_value {
  const char *plugin, *plugin_instance, *type, *type_instance;
  bool is_derive;
  double gauge;
  int64_t derive;
};

typedef void series_sink(const struct series_value *value, void *context);

/* Derives restart from 0 rather than reach this. */
#define DERIVE_LIMIT (UINT64_C(1) << 62)

struct sender {
  series_sink *sink; /* NULL only counts */
  void *context;
  size_t count;
};

/* Series that differ in their type instance alone. */
struct family {
  const char *plugin, *plugin_instance, *type;
};

/* NAN stands for unknown, and is not sent. */
void send_gauge(struct sender *sender, struct family family, const char *name, double value);
void send_derive(struct sender *sender, struct family family, const char *name, uint64_t value);
