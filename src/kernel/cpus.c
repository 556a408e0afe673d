#include "kernel/cpus.h"

#include "base/file.h"
#include "base/hash.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define CPU_DIRECTORY "/sys/devices/system/cpu"
#define NODE_DIRECTORY "/sys/devices/system/node"

static const char *skip_spaces(const char *text) {
  while (isspace((unsigned char)*text))
    text++;
  return text;
}

/* Returns the number, or -1. */
static int parse_cpu(const char **text) {
  const char *start = skip_spaces(*text);
  if (!isdigit((unsigned char)*start))
    return -1;
  char *end;
  long cpu = strtol(start, &end, 10);
  *text = skip_spaces(end);
  return cpu < CPUS_MAX ? (int)cpu : -1;
}

int cpu_list_parse(const char *text, struct cpu_list *ret) {
  struct cpu_list list = {0};
  text = skip_spaces(text);
  while (*text) {
    int first = parse_cpu(&text);
    int last = first;
    if (*text == '-') {
      text++;
      last = parse_cpu(&text);
    }
    if (first < 0 || last < first)
      return -EINVAL;
    if (text[0] == ',' && text[1])
      text++;
    else if (text[0])
      return -EINVAL;
    for (int cpu = first; cpu <= last; cpu++)
      cpu_list_add(&list, cpu);
  }
  *ret = list;
  return 0;
}

int cpu_list_read(const char *path, struct cpu_list *ret) {
  CLEANUP_FREE char *text = NULL;
  int error = file_read(path, 64 * KIB, &text, NULL);
  return error < 0 ? error : cpu_list_parse(text, ret);
}

void cpu_list_add(struct cpu_list *list, int cpu) {
  list->bits[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

bool cpu_list_has(const struct cpu_list *list, int cpu) {
  return cpu >= 0 && cpu < CPUS_MAX && (list->bits[cpu / 64] >> (cpu % 64) & 1);
}

int cpu_list_next(const struct cpu_list *list, int from) {
  while (from < CPUS_MAX) {
    uint64_t rest = list->bits[from / 64] >> (from % 64);
    if (rest)
      return from + __builtin_ctzll(rest);
    from += 64 - from % 64;
  }
  return -1;
}

int cpu_list_count(const struct cpu_list *list) {
  int count = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(list->bits); i++)
    count += __builtin_popcountll(list->bits[i]);
  return count;
}

size_t cpu_list_limit(const struct cpu_list *list) {
  size_t limit = 1;
  cpu_list_for_each (cpu, list)
    limit = (size_t)cpu + 1;
  return limit;
}

bool cpu_list_equal(const struct cpu_list *a, const struct cpu_list *b) {
  return memcmp(a->bits, b->bits, sizeof a->bits) == 0;
}

void cpu_list_intersect(struct cpu_list *list, const struct cpu_list *other) {
  for (size_t i = 0; i < ARRAY_LENGTH(list->bits); i++)
    list->bits[i] &= other->bits[i];
}

/* A kernel without the feature has no such file, or writes "(null)" in it. */
static int leave_out(struct cpu_list *list, const char *path) {
  struct cpu_list listed;
  int error = cpu_list_read(path, &listed);
  if (error < 0)
    return error == -ENOENT || error == -EINVAL ? 0 : error;
  for (size_t i = 0; i < ARRAY_LENGTH(list->bits); i++)
    list->bits[i] &= ~listed.bits[i];
  return 0;
}

int cpus_select(const struct cpu_list *wanted, struct cpu_list *ret) {
  struct cpu_list cpus;
  int error = cpu_list_read(CPU_DIRECTORY "/online", &cpus);
  if (error < 0)
    return error;
  if (cpu_list_count(wanted)) {
    cpu_list_intersect(&cpus, wanted);
  } else {
    error = leave_out(&cpus, CPU_DIRECTORY "/isolated");
    if (error == 0)
      error = leave_out(&cpus, CPU_DIRECTORY "/nohz_full");
  }
  if (error == 0)
    *ret = cpus;
  return error;
}

int cpu_socket(int cpu) {
  int64_t socket;
  int error = file_read_integer(&socket, CPU_DIRECTORY "/cpu%d/topology/physical_package_id", cpu);
  if (error < 0)
    return error;
  /* Firmware that describes no packages gives -1 for the only one. */
  return (int)LARGER(socket, 0);
}

/* The kernel removes a CPU's topology directory as it goes offline and makes a new one on its
 * return. Looking there spares every CPU the interrupt that reading one of its events would cost.
 */
static uint64_t cpu_generation(int cpu) {
  char path[64];
  struct stat status;
  snprintf(path, sizeof path, CPU_DIRECTORY "/cpu%d/topology", cpu);
  return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t cpus_generation(const struct cpu_list *cpus) {
  uint64_t generation = 0;
  cpu_list_for_each (cpu, cpus)
    generation = hash_u64(generation ^ cpu_generation(cpu));
  return generation;
}

int numa_nodes(struct cpu_list *ret) {
  return cpu_list_read(NODE_DIRECTORY "/has_memory", ret);
}

int numa_node_cpus(int node, struct cpu_list *ret) {
  char path[64];
  snprintf(path, sizeof path, NODE_DIRECTORY "/node%d/cpulist", node);
  return cpu_list_read(path, ret);
}
