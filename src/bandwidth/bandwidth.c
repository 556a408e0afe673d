#include "bandwidth/bandwidth.h"

#include "bandwidth/box.h"
#include "base/drops.h"
#include "kernel/perf.h"

#include <math.h>

#define SOCKETS_MAX 64
#define NO_CPU (-1)

struct bandwidth {
  const struct options *options;
  const struct cpu_id *cpu;
  const struct controller_kind *kind; /* NULL when there will never be anything to count */
  struct box *boxes;                  /* all open, or none */
  size_t box_count, box_capacity;
  struct cpu_list cpus;      /* that they were chosen for */
  int isolated_cpu;          /* one for whose sake a socket is left out, or NO_CPU */
  struct diagnosis opening;  /* how the last attempt to open them went */
  struct diagnosis counting; /* what was wrong with the last interval; off for nothing */
  int last_error;
  struct bandwidth_value all, sockets[SOCKETS_MAX];
  struct bandwidth_value values[1 + SOCKETS_MAX];
};

/* What one interval shows. */
struct tally {
  bool has_boxes[SOCKETS_MAX];
  double bytes[SOCKETS_MAX][DIRECTION_COUNT]; /* NAN when one of the socket's boxes failed */
  double sum[DIRECTION_COUNT];
  bool starved;
  int error; /* of a box that has to be opened again */
};

/* Which boxes to take. */
struct choice {
  struct bandwidth *bandwidth;
  struct cpu_list sockets, interruptible_cpus;
};

static void explain_absence(const struct bandwidth *bandwidth, struct diagnosis *ret) {
  const struct controller_kind *kind = controller_kind_of(bandwidth->cpu);
  if (bandwidth->cpu->is_guest) {
    diagnosis_set(ret, FEATURE_UNSUPPORTED, "a virtual machine cannot see the memory controllers");
  } else if (!kind) {
    diagnosis_set(ret, FEATURE_UNSUPPORTED,
                  "the memory controllers are known only for Xeons from Ice Lake to Granite "
                  "Rapids, and for Zen 4 and 5");
  } else {
    diagnosis_set(ret, FEATURE_UNSUPPORTED, "the kernel lists no %s PMU", kind->pmu);
    diagnosis_set_remedy(ret, "run `modprobe %s`; if none appears, use a newer kernel",
                         kind->module);
  }
}

static void choose_kind(struct bandwidth *bandwidth) {
  const struct options *options = bandwidth->options;
  const struct controller_kind *kind = controller_kind_of(bandwidth->cpu);
  if (!options->bandwidth || !options->counters.enable)
    diagnosis_set(&bandwidth->opening, FEATURE_OFF,
                  "not enabled; see ReportBandwidth in collectd-cpustall(5)");
  else if (options->target.kind != TARGET_HOST)
    diagnosis_set(&bandwidth->opening, FEATURE_OFF,
                  "needs Target \"host\": a memory controller cannot tell processes apart");
  else if (!kind)
    explain_absence(bandwidth, &bandwidth->opening);
  else
    bandwidth->kind = kind;
}

int bandwidth_create(const struct options *options, const struct cpu_id *cpu,
                     struct bandwidth **ret) {
  struct bandwidth *bandwidth = calloc(1, sizeof *bandwidth);
  if (!bandwidth)
    return -ENOMEM;
  bandwidth->options = options;
  bandwidth->cpu = cpu;
  for (int socket = 0; socket < SOCKETS_MAX; socket++)
    bandwidth->sockets[socket].scope = (struct scope){.kind = SCOPE_SOCKET, .number = socket};
  choose_kind(bandwidth);
  *ret = bandwidth;
  return 0;
}

static void close_boxes(struct bandwidth *bandwidth) {
  while (bandwidth->box_count > 0)
    box_close(&bandwidth->boxes[--bandwidth->box_count]);
}

void bandwidth_destroy(struct bandwidth *bandwidth) {
  if (!bandwidth)
    return;
  close_boxes(bandwidth);
  free(bandwidth->boxes);
  free(bandwidth);
}

/* The kernel takes any CPU of a socket to mean the listed one, so a second would count double. */
static int add_boxes(const struct controller_pmu *pmu, void *context) {
  const struct choice *choice = context;
  struct bandwidth *bandwidth = choice->bandwidth;
  cpu_list_for_each (cpu, &pmu->cpus) {
    int socket = cpu_socket(cpu);
    if (socket < 0)
      return socket;
    if (!cpu_list_has(&choice->sockets, socket))
      continue;
    if (!cpu_list_has(&choice->interruptible_cpus, cpu)) {
      bandwidth->isolated_cpu = cpu;
      continue;
    }
    if (array_reserve(&bandwidth->boxes, &bandwidth->box_capacity, bandwidth->box_count + 1,
                      sizeof *bandwidth->boxes) < 0)
      return -ENOMEM;
    bandwidth->boxes[bandwidth->box_count++] =
        (struct box){.kind = bandwidth->kind, .type = pmu->type, .cpu = cpu, .socket = socket};
  }
  return 0;
}

/* An isolated CPU is interrupted only if Cpus names it. */
static int choose_boxes(struct bandwidth *bandwidth) {
  bandwidth->isolated_cpu = NO_CPU;
  /* A host with none comes here in every interval, so spare it a file for each CPU. */
  if (controllers_are_absent(bandwidth->kind))
    return 0;
  struct choice choice = {.bandwidth = bandwidth};
  int error = cpus_select(&(struct cpu_list){0}, &choice.interruptible_cpus);
  if (error < 0)
    return error;
  cpu_list_for_each (cpu, &bandwidth->cpus) {
    int socket = cpu_socket(cpu);
    if (socket >= SOCKETS_MAX)
      return -ERANGE;
    if (socket == -ENOENT) /* it has just gone offline */
      continue;
    if (socket < 0)
      return socket;
    cpu_list_add(&choice.sockets, socket);
    cpu_list_add(&choice.interruptible_cpus, cpu);
  }
  return controllers_visit(bandwidth->kind, add_boxes, &choice);
}

static void explain_choice(const struct bandwidth *bandwidth, struct diagnosis *ret) {
  if (bandwidth->isolated_cpu != NO_CPU) {
    diagnosis_set(ret, bandwidth->box_count ? FEATURE_WORKING : FEATURE_UNSUPPORTED,
                  "one socket or more is left out: its memory controllers are read on CPU %d, "
                  "which is isolated",
                  bandwidth->isolated_cpu);
    diagnosis_set_remedy(ret, "to allow that, include the CPU in Cpus");
  } else if (bandwidth->box_count) {
    diagnosis_set(ret, FEATURE_WORKING, "from %zu memory channels, on the %s PMUs",
                  bandwidth->box_count, bandwidth->kind->pmu);
  } else {
    explain_absence(bandwidth, ret);
  }
}

/* Some of a socket's channels would pass for all of them, so one failure closes the rest. */
static void open_boxes(struct bandwidth *bandwidth, const struct cpu_list *cpus) {
  close_boxes(bandwidth);
  bandwidth->cpus = *cpus;
  int error = choose_boxes(bandwidth);
  if (error < 0) {
    diagnosis_set(&bandwidth->opening, FEATURE_BROKEN, "cannot list the memory controllers: %s",
                  strerror(-error));
    close_boxes(bandwidth);
    return;
  }
  for (size_t i = 0; error == 0 && i < bandwidth->box_count; i++)
    error = box_open(&bandwidth->boxes[i]);
  if (error == 0) {
    explain_choice(bandwidth, &bandwidth->opening);
    return;
  }
  size_t descriptors = bandwidth->box_count * bandwidth->kind->event_count;
  close_boxes(bandwidth);
  bandwidth->opening = (struct diagnosis){0};
  perf_explain(error, bandwidth->kind->pmu, TARGET_HOST, descriptors, &bandwidth->opening);
}

static void read_boxes(struct bandwidth *bandwidth, struct tally *tally) {
  for (size_t i = 0; i < bandwidth->box_count; i++) {
    struct box *box = &bandwidth->boxes[i];
    double bytes[DIRECTION_COUNT] = {NAN, NAN};
    int error = box_read(box, bytes);
    if (error == -BOX_STARVED)
      tally->starved = true;
    else if (error < 0)
      tally->error = error;
    if (error == -BOX_IMPLAUSIBLE)
      drops_add(DROP_IMPLAUSIBLE_COUNTS, 1);
    tally->has_boxes[box->socket] = true;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
      tally->bytes[box->socket][direction] += bytes[direction];
      tally->sum[direction] += bytes[direction];
    }
  }
}

/* A channel or a whole socket may have no memory, but a running machine reads some. */
static bool stands_still(const struct bandwidth *bandwidth, const struct tally *tally) {
  return bandwidth->box_count > 0 && tally->sum[DIRECTION_READ] == 0;
}

static void diagnose_counting(struct bandwidth *bandwidth, const struct tally *tally) {
  struct diagnosis *counting = &bandwidth->counting;
  counting->state = FEATURE_OFF;
  if (tally->starved) {
    diagnosis_set(counting, FEATURE_BROKEN,
                  "another program holds the counters of the memory controllers");
    diagnosis_set_remedy(counting, "stop that program, or set ReportBandwidth false");
  } else if (tally->error == -BOX_IMPLAUSIBLE) {
    diagnosis_set(counting, FEATURE_BROKEN, "a memory controller gave a count that cannot be true");
    diagnosis_set_remedy(counting, "look for a program that sets their counters without perf");
  } else if (tally->error < 0 && bandwidth->last_error < 0) { /* once is a socket going offline */
    diagnosis_set(counting, FEATURE_BROKEN, "cannot read a memory controller: %s",
                  strerror(-tally->error));
  } else if (stands_still(bandwidth, tally)) {
    diagnosis_set(counting, FEATURE_BROKEN, "no memory controller counts any read");
    diagnosis_set_remedy(counting, "see whether the firmware hides them or another program resets "
                                   "them, or set ReportBandwidth false");
  }
  bandwidth->last_error = tally->error;
}

static void add_value(struct bandwidth *bandwidth, struct bandwidth_value *value,
                      const double bytes[DIRECTION_COUNT], size_t *count) {
  if (isnan(bytes[DIRECTION_READ]))
    return;
  for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
    value->bytes[direction] = bytes[direction];
    value->total_bytes[direction] += (uint64_t)round(bytes[direction]);
  }
  bandwidth->values[(*count)++] = *value;
}

/* Returns how many there are. */
static size_t make_values(struct bandwidth *bandwidth, const struct tally *tally) {
  size_t count = 0;
  if (bandwidth->box_count == 0 || stands_still(bandwidth, tally))
    return 0;
  if (bandwidth->isolated_cpu == NO_CPU)
    add_value(bandwidth, &bandwidth->all, tally->sum, &count);
  for (int socket = 0; bandwidth->options->counters.by_socket && socket < SOCKETS_MAX; socket++)
    if (tally->has_boxes[socket])
      add_value(bandwidth, &bandwidth->sockets[socket], tally->bytes[socket], &count);
  return count;
}

struct bandwidth_results bandwidth_read(struct bandwidth *bandwidth, const struct cpu_list *cpus) {
  if (!bandwidth->kind)
    return (struct bandwidth_results){0};
  struct tally tally = {0};
  read_boxes(bandwidth, &tally);
  diagnose_counting(bandwidth, &tally);
  size_t count = make_values(bandwidth, &tally);
  /* With none open it looks again, as the module may have been loaded since. */
  if (bandwidth->box_count == 0 || tally.error < 0 || !cpu_list_equal(cpus, &bandwidth->cpus))
    open_boxes(bandwidth, cpus);
  return (struct bandwidth_results){.values = bandwidth->values, .count = count};
}

const struct diagnosis *bandwidth_diagnosis(const struct bandwidth *bandwidth) {
  return bandwidth->counting.state == FEATURE_BROKEN ? &bandwidth->counting : &bandwidth->opening;
}
