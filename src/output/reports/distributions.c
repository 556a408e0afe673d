#include "output/reports/distributions.h"

#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <math.h>
#include <string.h>

const struct distribution_kind distribution_kinds[] = {
    {.key = "memloads", .title = "Load latency", .heading = "source", .kind = LATENCY_MEMLOAD},
    {.key = "memloads_cache",
     .title = "Cache access alone",
     .heading = "source",
     .kind = LATENCY_MEMLOAD_CACHE},
    {.key = "probe",
     .title = "Memory probe",
     .heading = "node",
     .kind = LATENCY_PROBE,
     .nanoseconds = true},
    {.key = "tasks",
     .title = "Task latency",
     .heading = "task",
     .kind = LATENCY_TASK,
     .nanoseconds = true,
     .tasks = true},
    {.key = "task_memloads",
     .title = "Load latency by task",
     .heading = "task",
     .kind = LATENCY_TASK_MEMLOAD,
     .tasks = true},
};

/* From the nearest to the farthest. */
static const struct {
  const char *name, *meaning;
} sources[] = {
    {"all", "every source together"},
    {"l1", "the level 1 cache"},
    {"lfb", "a line fill buffer: the line was already on its way to the level 1 cache"},
    {"l2", "the level 2 cache"},
    {"l3", "the level 3 cache"},
    {"hitm", "a line that another core had modified"},
    {"dram", "this node's memory"},
    {"remote_cache", "another socket's cache"},
    {"remote_hitm", "a line that a core of another socket had modified"},
    {"remote_dram", "another socket's memory"},
    {"pmem", "persistent memory"},
    {"cxl", "memory behind a CXL link"},
    {"other", "I/O, uncached memory, or a miss of unknown source"},
};

static size_t source_distance(const char *name) {
  size_t distance = 0;
  while (distance < ARRAY_LENGTH(sources) && strcmp(sources[distance].name, name) != 0)
    distance++;
  return distance;
}

const char *distribution_meaning(const struct latency *latency) {
  bool of_loads = latency->kind == LATENCY_MEMLOAD || latency->kind == LATENCY_MEMLOAD_CACHE;
  size_t distance = source_distance(latency->name);
  return of_loads && distance < ARRAY_LENGTH(sources) ? sources[distance].meaning : NULL;
}

static int compare_sources(const void *left, const void *right) {
  const struct latency *a = left, *b = right;
  int order = (int)source_distance(a->name) - (int)source_distance(b->name);
  return order ? order : strverscmp(a->name, b->name);
}

static int compare_tasks(const void *left, const void *right) {
  const struct latency *a = left, *b = right;
  int order = (a->histogram->sum < b->histogram->sum) - (a->histogram->sum > b->histogram->sum);
  return order ? order : strcmp(a->name, b->name);
}

int distributions_list(const struct recording *recording, const struct distribution_kind *kind,
                       const char *only_task, struct latency **ret, size_t *ret_count) {
  size_t count = 0, total = latencies_count(&recording->latencies);
  struct latency *list = calloc(total + 1, sizeof *list);
  if (!list)
    return -ENOMEM;
  for (size_t i = 0; i < total; i++) {
    struct latency latency = latencies_at(&recording->latencies, i);
    if (latency.kind == kind->kind && latency.scope.kind == SCOPE_ALL &&
        latency.histogram->weight &&
        (!kind->tasks || !only_task || strcmp(latency.name, only_task) == 0))
      list[count++] = latency;
  }
  qsort(list, count, sizeof *list, kind->tasks ? compare_tasks : compare_sources);
  *ret = list;
  *ret_count = count;
  return 0;
}

bool distribution_next_scope(const struct recording *recording, const struct latency *whole,
                             size_t *position, struct latency *ret) {
  while (*position < latencies_count(&recording->latencies)) {
    *ret = latencies_at(&recording->latencies, (*position)++);
    if (ret->kind == whole->kind && ret->scope.kind != SCOPE_ALL && ret->histogram->weight &&
        strcmp(ret->name, whole->name) == 0)
      return true;
  }
  return false;
}

void scope_label(struct scope scope, char *ret, size_t size) {
  const char *word = vocabulary_word(&scope_kind_words, scope.kind);
  if (scope.kind == SCOPE_CGROUP)
    snprintf(ret, size, "%s-%s", word, scope.cgroup);
  else
    snprintf(ret, size, "%s-%d", word, scope.number);
}

double distribution_quantile(const struct histogram *histogram, double quantile) {
  double value;
  return histogram_quantile(histogram, quantile, &value) ? value : NAN;
}

static bool is_bound(uint64_t edge, bool fine) {
  uint64_t odd_part = edge ? edge >> __builtin_ctzll(edge) : 0;
  return odd_part == 1 || (fine && odd_part == 3);
}

size_t distribution_buckets(const struct histogram *histogram, bool fine,
                            struct bucket ret[BUCKETS_MAX]) {
  size_t count = 0, filled = 0;
  uint64_t weight = 0;
  for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
    weight += histogram->bins[bin];
    uint64_t edge = histogram_bin_edge(bin);
    if (!is_bound(edge, fine) || (!count && !weight))
      continue;
    ret[count++] = (struct bucket){edge, weight};
    if (weight)
      filled = count;
    weight = 0;
  }
  return filled;
}
