/* Obeys the script that tests/harness/pmu_sim.py keeps appending to: one command a line, each a
 * word followed by numbers. */
#include "sim.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static const struct {
  uint64_t length;
  char text[];
} * script;
static uint64_t obeyed;
static int *rival_fds;
static size_t rival_count;

static uint64_t number(char **rest) {
  return strtoull(*rest, rest, 0);
}

static int cpu_number(char **rest) {
  int cpu = (int)number(rest);
  if (cpu >= CPUS_MAX)
    give_up("too many CPUs");
  return cpu < 0 ? ANY_CPU : cpu;
}

/* Doubles the room whenever the count reaches a power of two. */
static void *grow(void *items, size_t count, size_t item_size) {
  return count & (count - 1) ? items : resize(items, (count ? 2 * count : 1) * item_size);
}

static void set_kernel(char *rest) {
  machine.first_count = number(&rest);
  machine.known_sample_fields = number(&rest);
  machine.default_pid = number(&rest);
}

static void add_pmu(char *rest) {
  if (machine.pmu_count == PMUS_MAX)
    give_up("too many PMUs");
  struct pmu *pmu = &machine.pmus[machine.pmu_count++];
  pmu->type = number(&rest);
  pmu->general_counters = number(&rest);
  pmu->max_precise = number(&rest);
  pmu->metric_count = number(&rest);
  pmu->intel = number(&rest);
  pmu->needs_auxiliary = number(&rest);
  pmu->two_weights = number(&rest);
  pmu->counter_zero_is_most_precise = number(&rest);
}

static void add_constraint(char *rest) {
  struct pmu *pmu = &machine.pmus[machine.pmu_count - 1];
  if (pmu->constraint_count == LENGTH(pmu->constraints))
    give_up("too many constraints");
  struct constraint *constraint = &pmu->constraints[pmu->constraint_count++];
  constraint->mask = number(&rest);
  constraint->first = number(&rest);
  constraint->last = number(&rest);
  constraint->counters = number(&rest);
}

static void add_alias(char *rest) {
  struct pmu *pmu = &machine.pmus[machine.pmu_count - 1];
  if (pmu->alias_count == LENGTH(pmu->aliases))
    give_up("too many aliases");
  struct alias *alias = &pmu->aliases[pmu->alias_count++];
  alias->type = number(&rest);
  alias->config = number(&rest);
  alias->code = number(&rest);
}

static void add_cpu(char *rest) {
  struct cpu *cpu = &machine.cpus[machine.cpu_count];
  if (++machine.cpu_count > CPUS_MAX)
    give_up("too many CPUs");
  cpu->pmu = (int)number(&rest);
  cpu->real = number(&rest);
  cpu->online = true;
  cpu->accounted_ns = now_ns();
}

static void set_online(char *rest) {
  int cpu = cpu_number(&rest);
  machine.cpus[cpu].online = number(&rest);
  if (!machine.cpus[cpu].online)
    cpu_go_offline(cpu);
}

static void set_held(char *rest) {
  struct cpu *cpu = &machine.cpus[cpu_number(&rest)];
  for (cpu->held_count = 0; *rest && cpu->held_count < HELD_MAX;)
    cpu->held[cpu->held_count++] = number(&rest);
}

static void add_rule(char *rest) {
  machine.rules = grow(machine.rules, machine.rule_count, sizeof *machine.rules);
  struct rule *rule = &machine.rules[machine.rule_count++];
  rule->kind = number(&rest);
  rule->pmu = (int)number(&rest);
  rule->first_cpu = (int)number(&rest);
  rule->last_cpu = (int)number(&rest);
  rule->code = number(&rest);
  rule->config1 = number(&rest);
  /* In millionths, since the program's locale may not read a decimal point. */
  rule->value = (double)number(&rest) / 1e6;
  rule->cgroup = *rest ? strdup(rest + 1) : NULL;
}

static void jump(char *rest) {
  int pmu = (int)number(&rest);
  uint64_t code = number(&rest);
  counts_jump(pmu, code, number(&rest));
}

static void set_trait(char *rest) {
  enum trait trait = number(&rest);
  machine.traits[trait] = number(&rest);
}

/* An event of another program: its CPU, whether it follows a thread, whether it leads, and its
 * attribute's words. The test's own process stands for that thread. */
static void open_rival(char *rest) {
  static int leader_fd;
  int cpu = cpu_number(&rest);
  pid_t pid = number(&rest) ? (pid_t)machine.default_pid : -1;
  bool leads = number(&rest);
  struct perf_event_attr attr = {0};
  for (size_t offset = 0; *rest && offset < sizeof attr; offset += sizeof(uint64_t))
    memcpy((char *)&attr + offset, &(uint64_t){number(&rest)}, sizeof(uint64_t));
  attr.size = sizeof attr;
  attr.disabled = false;
  int fd = event_open_rival(&attr, pid, cpu == ANY_CPU ? -1 : cpu, leads ? -1 : leader_fd);
  if (fd < 0)
    give_up("another program's event is refused");
  if (leads)
    leader_fd = fd;
  rival_fds = grow(rival_fds, rival_count, sizeof fd);
  rival_fds[rival_count++] = fd;
}

static void close_rivals(__attribute__((unused)) char *rest) {
  while (rival_count > 0) {
    int fd = rival_fds[--rival_count];
    event_drop_descriptor(event_of(fd), fd);
    real_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
  }
}

static struct load parse_load(char *rest) {
  struct load load;
  load.kind = number(&rest);
  load.cpu = cpu_number(&rest);
  load.pid = number(&rest);
  load.latency = number(&rest);
  load.cache_latency = number(&rest);
  load.data_source = number(&rest);
  load.ip = number(&rest);
  load.cgroup_id = number(&rest);
  load.period = number(&rest);
  return load;
}

static void append(struct load_list *list, struct load load) {
  list->items = grow(list->items, list->count, sizeof load);
  list->items[list->count++] = load;
}

static void queue_load(char *rest) {
  struct load load = parse_load(rest);
  append(&machine.cpus[load.cpu].queue, load);
}

static void start_stream(char *rest) {
  machine.stream.count = 0;
  machine.stream_rate = (double)number(&rest);
  machine.stream_has_real_stacks = number(&rest);
}

static void stream_load(char *rest) {
  append(&machine.stream, parse_load(rest));
}

static void place_cpu(char *rest) {
  int cpu = cpu_number(&rest);
  uncore_place_cpu(cpu, (int)number(&rest));
}

static void set_collector(char *rest) {
  int socket = (int)number(&rest);
  uncore_set_collector(socket, cpu_number(&rest));
}

/* These four begin with a box: its PMU's type, and its socket. */
static void add_box(char *rest) {
  uint32_t type = number(&rest);
  int socket = (int)number(&rest);
  bool intel = number(&rest);
  uncore_add_box(type, socket, intel, number(&rest));
}

static void set_box_rate(char *rest) {
  uint32_t type = number(&rest);
  int socket = (int)number(&rest);
  uint64_t code = number(&rest);
  uncore_set_rate(type, socket, code, (double)number(&rest));
}

static void set_box_burst(char *rest) {
  uint32_t type = number(&rest);
  int socket = (int)number(&rest);
  uint64_t code = number(&rest);
  size_t read = number(&rest);
  uncore_set_burst(type, socket, code, read, number(&rest));
}

static void set_box_share(char *rest) {
  uint32_t type = number(&rest);
  int socket = (int)number(&rest);
  uncore_set_share(type, socket, (double)number(&rest) / 1e6);
}

static void obey(char *line) {
  static const struct {
    const char *name;
    void (*run)(char *rest);
  } commands[] = {
      {"kernel", set_kernel},
      {"pmu", add_pmu},
      {"constraint", add_constraint},
      {"alias", add_alias},
      {"cpu", add_cpu},
      {"online", set_online},
      {"held", set_held},
      {"rule", add_rule},
      {"jump", jump},
      {"queue", queue_load},
      {"stream", start_stream},
      {"streamed", stream_load},
      {"rival", open_rival},
      {"no-rivals", close_rivals},
      {"trait", set_trait},
      {"socket", place_cpu},
      {"collector", set_collector},
      {"box", add_box},
      {"box-rate", set_box_rate},
      {"box-burst", set_box_burst},
      {"box-share", set_box_share},
  };
  const char *name = strsep(&line, " ");
  for (size_t i = 0; line && i < LENGTH(commands); i++) {
    if (strcmp(name, commands[i].name) == 0) {
      commands[i].run(line);
      return;
    }
  }
  give_up("unknown command in the script");
}

void script_open(void) {
  size_t size;
  script = map_shared_file("script", &size);
}

void script_catch_up(void) {
  uint64_t length = __atomic_load_n(&script->length, __ATOMIC_ACQUIRE);
  if (length == obeyed)
    return;
  cpu_time_account();
  uncore_advance_all();
  for (int cpu = 0; cpu <= ANY_CPU; cpu++)
    cpu_unsettle(cpu);
  char *fresh = resize(NULL, length - obeyed);
  memcpy(fresh, script->text + obeyed, length - obeyed);
  fresh[length - obeyed - 1] = '\0';
  obeyed = length;
  for (char *rest = fresh; rest;)
    obey(strsep(&rest, "\n"));
  free(fresh);
}
