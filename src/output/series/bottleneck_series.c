#include "output/series/bottleneck_series.h"

int bottleneck_series_event(const struct profile *profile) {
  int busiest = -1;
  for (int i = 0; i < (int)profile->event_count; i++)
    if (tree_node_of_stacks(profile->events[i].name) &&
        (busiest < 0 || profile->events[i].samples > profile->events[busiest].samples))
      busiest = i;
  return busiest;
}

static void send_change(struct sender *sender, const char *plugin, const struct tree_node *before,
                        const struct tree_node *now, double value) {
  struct family family = {plugin, "all", "gauge"};
  if (before && before != now)
    send_gauge(sender, family, before->name, 0);
  if (now)
    send_gauge(sender, family, now->name, value);
}

static void send_flagged(struct bottleneck_series *series, const struct bottleneck *flagged,
                         struct sender *sender) {
  for (int i = 0; i < TREE_LEVELS; i++)
    send_change(sender, "cpustall_bottleneck", series->flagged.path[i], flagged->path[i], i + 1);
  series->flagged = *flagged;
}

static void send_sampled(struct bottleneck_series *series, const struct profile *profile,
                         struct sender *sender) {
  int event = bottleneck_series_event(profile);
  const struct tree_node *node =
      event < 0 ? NULL : tree_node_of_stacks(profile->events[event].name);
  send_change(sender, "cpustall_bottleneck_stacks", series->sampled, node, 1);
  series->sampled = node;
}

void bottleneck_series_send(struct bottleneck_series *series, const struct interval *interval,
                            struct sender *sender) {
  if (interval->drill.has_topdown)
    send_flagged(series, &interval->drill.bottleneck, sender);
  if (interval->recording)
    send_sampled(series, &interval->recording->profile, sender);
}
