/* The simulated kernel's state. Everything here is guarded by one lock, taken in intercept.c.
 * Names of kernel functions in the comments are those of Linux 6.12. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define CPUS_MAX 1024
#define ANY_CPU CPUS_MAX /* where events that follow a thread are kept */
#define PMUS_MAX 2
#define SOFTWARE_PMU (-1)
#define HELD_MAX 16
#define COPIES_MAX 4
#define MEMBERS_MAX 64 /* of a group */
#define COUNTERS_MAX 64
#define NS_PER_S 1000000000
#define ANY_VALUE UINT64_MAX

#define CODE_SLOTS 0x400
#define CODE_LOADS 0x1cd
#define CODE_LOADS_AUXILIARY 0x8203

/* Codes whose masked bits lie in first..last run on `counters`; the first match holds. */
struct constraint {
  uint64_t mask, first, last, counters;
};

struct alias {
  uint64_t type, config, code;
};

struct pmu {
  uint32_t type;
  uint64_t general_counters;
  unsigned max_precise, metric_count;
  bool intel, needs_auxiliary, two_weights, counter_zero_is_most_precise;
  struct constraint constraints[48];
  struct alias aliases[32];
  size_t constraint_count, alias_count;
};

/* Ways in which a machine may differ from a plain one. */
enum trait {
  TRAIT_NO_EXTRA_REGISTERS, /* as in a KVM guest */
  TRAIT_HOST_WATCHDOG,      /* a guest, whose host keeps a counter for itself */
  TRAIT_MEDIATED_GUEST,     /* a host, one of whose guests owns the PMU while it runs */
  TRAIT_IDLE_POLLING,
  TRAIT_LOADS_TAKEN_ALONE,
  TRAIT_LOCKDOWN, /* in confidentiality mode */
  TRAIT_COUNT,
};

enum extra_register { REGISTER_NONE, REGISTER_THRESHOLD, REGISTER_FRONTEND, REGISTER_COUNT };

/* All zero is an empty PMU. */
struct placement {
  uint64_t occupants[COUNTERS_MAX]; /* the counters that each one's event could use; 0 when free */
  uint64_t registers[REGISTER_COUNT];
};

/* Of the time that a group competes. */
struct shares {
  double running;
  double counting[MEMBERS_MAX]; /* by member; less than `running` when its counter stands still */
};

enum rule_kind { RULE_RATE, RULE_BUSY, RULE_SHARE, RULE_REFUSAL };

/* A figure for the events that match; the newest rule holds. */
struct rule {
  enum rule_kind kind;
  int pmu, first_cpu, last_cpu;
  uint64_t code, config1; /* either may be ANY_VALUE */
  char *cgroup;           /* NULL for any target */
  double value;
};

enum load_kind { LOAD_SAMPLE, LOAD_LOST, LOAD_LOST_SAMPLES, LOAD_THROTTLE };

/* Zero in `pid`, `cgroup_id` or `period` takes the sampler's; `period` also holds a lost count. */
struct load {
  enum load_kind kind;
  int cpu; /* or ANY_CPU */
  uint32_t pid;
  uint64_t latency, cache_latency, data_source, ip, cgroup_id, period;
};

struct load_list {
  struct load *items;
  size_t count, next;
};

struct cpu {
  bool online, real;
  int pmu;
  uint64_t held[HELD_MAX]; /* the codes of other users' pinned events */
  size_t held_count;
  struct event *groups;
  bool unsettled; /* its groups' figures are out of date */
  struct load_list queue;
  uint64_t accounted_ns;
  double busy_ns, idle_ns;
};

struct ring {
  struct perf_event_mmap_page *page;
  struct perf_event_mmap_page *real_page; /* what it mirrors, for a clock-backed event */
  size_t mapped_size;
  uint64_t head, woken_at, watermark, lost;
  unsigned unpublished;
  struct event *owner, *writers;
  struct ring *next;
};

enum event_kind {
  EVENT_SIMULATED,    /* its descriptor is an eventfd */
  EVENT_CLOCK_BACKED, /* a hardware sampler whose descriptor is a real cpu-clock event */
  EVENT_REAL,         /* a software event that is only tracked, for hotplug */
};

struct event {
  struct perf_event_attr attr;
  enum event_kind kind;
  uint64_t id;
  int fds[COPIES_MAX], fd_count;

  int cpu;   /* or ANY_CPU */
  pid_t pid; /* or -1 */
  char *cgroup;
  uint64_t cgroup_id;

  int pmu;
  struct box *box; /* of an uncore event, which has no `pmu` */
  uint64_t code, counters;
  struct event *leader, *next_sibling, *next_group;
  bool enabled, dead, unschedulable;

  double rate;        /* per second of running */
  double yield;       /* what it counts per second of being enabled */
  double busy, share; /* of a leader: how much its target runs, and how much of that it counts */
  uint64_t updated_ns, offset, lost;
  double count, enabled_ns, running_ns;

  struct ring *ring;
  struct event *next_writer;
  uint64_t clock_period_ns;
  double sampled_count; /* `count` at its last overflow */
  size_t stream_position;
};

struct machine {
  struct pmu pmus[PMUS_MAX];
  int pmu_count, cpu_count;
  struct cpu cpus[CPUS_MAX + 1];
  struct rule *rules;
  size_t rule_count;
  uint64_t first_count, known_sample_fields;
  uint32_t default_pid;
  bool traits[TRAIT_COUNT];
  struct load_list stream;
  double stream_rate;
  bool stream_has_real_stacks;
  struct ring *rings;
};

extern struct machine machine;

/* intercept.c */
long real_syscall(long number, long a, long b, long c, long d, long e, long f);
uint64_t now_ns(void);
/* The simulator is of no use half working, so these end the process when they fail. */
_Noreturn void give_up(const char *why);
void *resize(void *memory, size_t size);

/* script.c */
void script_open(void);
void script_catch_up(void);

/* journal.c */
void *map_shared_file(const char *name, size_t *ret_size);
void journal_open(void);
void journal_add(const char *call, const struct event *event, long result);
void journal_count_sample(void);

/* admit.c: fills in `event`, whose attr is set, or returns the kernel's negative errno. */
int event_admit(struct event *event, pid_t pid, int cpu, unsigned long flags);
bool event_is_load_sampler(const struct event *event);

/* events.c */
int event_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd,
               unsigned long flags);
/* The same for another program's event, which never reaches the real kernel. */
int event_open_rival(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd);
struct event *event_of(int fd);
void event_add_descriptor(struct event *event, int fd);
void event_drop_descriptor(struct event *event, int fd);
void event_release_if_unused(struct event *event);
bool event_is_on(const struct event *event);
int event_control(struct event *event, unsigned long request, unsigned long argument);
/* Its events stop for good, and each becomes a group. */
void group_kill(struct event *leader);
void cpu_go_offline(int cpu);

/* counts.c */
double rule_value(enum rule_kind kind, const struct event *event, double otherwise);
bool cgroup_holds(const char *ancestor, const char *path);
bool event_is_host_wide(const struct event *event);
bool counts_when_idle(const struct event *event);
/* Events in a second of running, while `cgroup`, which may be NULL, is on the CPU. */
double rate_in(const struct event *event, char *cgroup);
/* Call before anything changes what a CPU's groups count. */
void cpu_unsettle(int cpu);
/* The same for the CPUs that an event has a part in. */
void event_unsettle(const struct event *event);
void cpu_settle(int cpu);
void group_advance(struct event *leader);
ssize_t event_read(struct event *event, void *buffer, size_t size);
void counts_jump(int pmu, uint64_t code, uint64_t step);

/* cpu_time.c */
void cpu_time_account(void);
/* A descriptor that reads as this machine's /proc/stat. */
int cpu_time_open(void);

/* placement.c */
uint64_t counters_for(const struct pmu *pmu, uint64_t code);
enum extra_register extra_register_of(const struct event *event);
bool place_code(struct placement *placement, int pmu, uint64_t code);
bool place_event(struct placement *placement, const struct event *event);
bool place_group(struct placement *placement, const struct event *leader);
bool group_fits_empty_pmu(const struct event *newcomer);

/* contest.c */
int pmu_of_group(const struct event *leader);
bool wants_counters(const struct event *leader);
/* Whether `group` is active whenever `running` is. */
bool accompanies(const struct event *group, const struct event *running);
struct shares contest_run(int cpu, const struct event *subject, const struct event *running);

/* schedule.c */
void schedule_cpu(int cpu);

/* uncore.c */
void uncore_add_box(uint32_t type, int socket, bool intel, bool free_running);
void uncore_set_rate(uint32_t type, int socket, uint64_t code, double rate);
void uncore_set_burst(uint32_t type, int socket, uint64_t code, size_t read, uint64_t count);
void uncore_set_share(uint32_t type, int socket, double share);
void uncore_place_cpu(int cpu, int socket);
/* The CPU that a socket's events live on; ANY_CPU for none. */
void uncore_set_collector(int socket, int cpu);
bool uncore_has_type(uint32_t type);
int uncore_admit(struct event *event);
/* The list that the event's group is on. */
struct event **uncore_groups(const struct event *event);
void uncore_advance(struct event *leader, uint64_t now);
void uncore_advance_all(void);
void uncore_note_read(struct event *leader);

/* ring.c */
int ring_map(struct event *event, size_t size, void **ret);
struct ring *ring_at(const void *address);
void ring_unmap(struct ring *ring);
int ring_redirect(struct event *event, struct event *target);
void ring_detach(struct event *event);
volatile uint64_t *ring_word(const struct perf_event_mmap_page *page, uint64_t offset);
/* False when there is no room. The record stays hidden from the reader until it is published. */
bool ring_write(struct event *event, const struct load *load);
void ring_publish(struct ring *ring);

/* loads.c */
uint64_t load_weight(const struct event *event, const struct load *load);
double stream_rate_for(const struct event *event);
const struct load *stream_next(struct event *event);
void loads_play(struct ring *ring);

/* backing.c */
int backing_open(struct event *event, pid_t pid, unsigned long flags);
int backing_set_period(struct event *event);
void backing_mirror(struct ring *ring);
