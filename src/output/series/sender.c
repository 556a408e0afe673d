#include "output/series/sender.h"

#include <math.h>

static void send_value(struct sender *sender, struct family family, struct series_value value) {
  value.plugin = family.plugin;
  value.plugin_instance = family.plugin_instance;
  value.type = family.type;
  sender->count++;
  if (sender->sink)
    sender->sink(&value, sender->context);
}

void send_gauge(struct sender *sender, struct family family, const char *name, double value) {
  if (isfinite(value))
    send_value(sender, family, (struct series_value){.type_instance = name, .gauge = value});
}

void send_derive(struct sender *sender, struct family family, const char *name, uint64_t value) {
  send_value(sender, family,
             (struct series_value){.type_instance = name,
                                   .is_derive = true,
                                   .derive = (int64_t)(value % DERIVE_LIMIT)});
}
