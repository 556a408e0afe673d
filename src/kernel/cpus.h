/* Sets of CPUs, and where each sits in the machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CPUS_MAX 8192

/* All zero is empty. NUMA nodes use the same notation and this type too. */
struct cpu_list {
  uint64_t bits[CPUS_MAX / 64];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared */
#define cpu_list_for_each(cpu, list)                                                               \
  for (int cpu = cpu_list_next(list, 0); (cpu) >= 0; (cpu) = cpu_list_next(list, (cpu) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Reads the kernel's notation, "0-11,13"; spaces are allowed. */
int cpu_list_parse(const char *text, struct cpu_list *ret);
int cpu_list_read(const char *path, struct cpu_list *ret);
void cpu_list_add(struct cpu_list *list, int cpu);
bool cpu_list_has(const struct cpu_list *list, int cpu);
/* The first member that is at least `from`, or -1. */
int cpu_list_next(const struct cpu_list *list, int from);
int cpu_list_count(const struct cpu_list *list);
/* The length of an array that each member can index; at least 1. */
size_t cpu_list_limit(const struct cpu_list *list);
bool cpu_list_equal(const struct cpu_list *a, const struct cpu_list *b);
void cpu_list_intersect(struct cpu_list *list, const struct cpu_list *other);

/* The online CPUs among `wanted`; for an empty `wanted`, all but isolated and nohz_full ones. */
int cpus_select(const struct cpu_list *wanted, struct cpu_list *ret);
/* The socket of an online CPU, or a negative errno. */
int cpu_socket(int cpu);
/* A number that changes whenever one of the CPUs has been offline, however briefly. */
uint64_t cpus_generation(const struct cpu_list *cpus);

/* The NUMA nodes that have memory; -ENOENT on a kernel without NUMA. */
int numa_nodes(struct cpu_list *ret);
int numa_node_cpus(int node, struct cpu_list *ret);
