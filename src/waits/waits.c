#include "waits/waits.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "waits/observer.h"
#include "waits/obstacles.h"

#include <math.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* By default, one look a second for each CPU, within these bounds. A look finds the caches cold, so
 * with its share of a census it takes about 0.02% of a CPU-second. */
#define DEFAULT_FREQUENCY_MIN 2
#define DEFAULT_FREQUENCY_MAX 100
/* Of MaxCpuPercent. */
#define CENSUS_SHARE 0.25
/* What a thread takes in a census, with room for its arrays to grow. */
#define BYTES_PER_THREAD 128
/* An observer that is at work and uses no CPU for this long has hung. */
#define HUNG_NS (5 * NS_PER_S)

/* The scopes of one read, scope all first. */
struct readings {
  struct cgroup_list cgroups;
  struct pressure *totals;
  struct wait_values *values;
};

struct waits {
  struct wait_setting setting;
  int wake_fd;
  bool unsupported; /* threads cannot be watched here */
  struct readings last;
  struct observer *hung[HUNG_PROCESSES_MAX];
  pid_t hung_pids[HUNG_PROCESSES_MAX];
  uint64_t seen_cpu_ns, progress_ns; /* of the observer */

  pthread_mutex_t mutex;     /* keeps the observer in place while the other thread calls it */
  struct observer *observer; /* NULL while there is none */
  uint64_t hung_cpu_ns, hung_census_cpu_ns;
};

static double frequency_of(const struct wait_setting *setting) {
  if (setting->options->frequency != WAIT_FREQUENCY_BY_HOST)
    return (double)setting->options->frequency;
  return fmin(fmax(setting->cpu_count, DEFAULT_FREQUENCY_MIN), DEFAULT_FREQUENCY_MAX);
}

static void readings_deinit(struct readings *readings) {
  cgroup_list_deinit(&readings->cgroups);
  free(readings->totals);
  free(readings->values);
  *readings = (struct readings){0};
}

int waits_create(const struct wait_setting *setting, struct waits **ret) {
  struct waits *waits = malloc(sizeof *waits);
  if (!waits)
    return -ENOMEM;
  *waits = (struct waits){.setting = *setting,
                          .wake_fd = descriptor_move_high(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
                          .unsupported = kernel_lacks_schedstat(),
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
  int error = waits->wake_fd;
  if (error < 0) {
    waits_destroy(waits, 0);
    return error;
  }
  *ret = waits;
  return 0;
}

void waits_destroy(struct waits *waits, uint64_t timeout_ns) {
  if (!waits)
    return;
  observer_destroy(waits->observer, timeout_ns);
  for (size_t i = 0; i < HUNG_PROCESSES_MAX; i++)
    observer_destroy(waits->hung[i], 0);
  readings_deinit(&waits->last);
  cleanup_close(&waits->wake_fd);
  pthread_mutex_destroy(&waits->mutex);
  free(waits);
}

bool waits_have_stacks(const struct waits *waits) {
  return waits->setting.stack_size && frequency_of(&waits->setting) > 0 && !waits->unsupported;
}

int waits_fd(const struct waits *waits) {
  return waits->wake_fd;
}

struct wait_sample *waits_take_sample(struct waits *waits, uint64_t time_ns) {
  pthread_mutex_lock(&waits->mutex);
  struct wait_sample *sample =
      waits->observer ? observer_take_sample(waits->observer, time_ns) : NULL;
  pthread_mutex_unlock(&waits->mutex);
  return sample;
}

uint64_t waits_cpu_ns(struct waits *waits) {
  pthread_mutex_lock(&waits->mutex);
  uint64_t cpu_ns = waits->hung_cpu_ns;
  if (waits->observer)
    cpu_ns += observer_status(waits->observer).cpu_ns;
  pthread_mutex_unlock(&waits->mutex);
  return cpu_ns;
}

uint64_t waits_census_cpu_ns(struct waits *waits) {
  pthread_mutex_lock(&waits->mutex);
  uint64_t cpu_ns = waits->hung_census_cpu_ns;
  if (waits->observer)
    cpu_ns += observer_status(waits->observer).census_cpu_ns;
  pthread_mutex_unlock(&waits->mutex);
  return cpu_ns;
}

void waits_set_slowdown(struct waits *waits, double slowdown) {
  pthread_mutex_lock(&waits->mutex);
  if (waits->observer)
    observer_set_slowdown(waits->observer, slowdown);
  pthread_mutex_unlock(&waits->mutex);
}

static void set_observer(struct waits *waits, struct observer *observer) {
  pthread_mutex_lock(&waits->mutex);
  if (waits->observer) {
    struct observer_status status = observer_status(waits->observer);
    waits->hung_cpu_ns += status.cpu_ns;
    waits->hung_census_cpu_ns += status.census_cpu_ns;
  }
  waits->observer = observer;
  pthread_mutex_unlock(&waits->mutex);
  waits->seen_cpu_ns = 0;
  waits->progress_ns = clock_monotonic_ns();
}

static int start_observer(struct waits *waits) {
  const struct wait_setting *setting = &waits->setting;
  struct observer_options options = {
      .census = {.target = *setting->target,
                 .with_looks = frequency_of(setting) > 0,
                 .max_threads = setting->max_bytes / 2 / BYTES_PER_THREAD},
      .frequency = frequency_of(setting),
      .max_cpu_share = CENSUS_SHARE * setting->max_cpu_percent / 100,
      .stack_size = setting->stack_size,
      .max_queue_bytes = setting->max_bytes / 2,
      .wake_fd = waits->wake_fd,
  };
  memcpy(options.hung, waits->hung_pids, sizeof options.hung);
  struct observer *observer;
  int error = observer_create(&options, &observer);
  if (error == 0)
    set_observer(waits, observer);
  return error;
}

static void forget_ended_observers(struct waits *waits) {
  for (size_t i = 0; i < HUNG_PROCESSES_MAX; i++) {
    if (!waits->hung[i] || !observer_has_ended(waits->hung[i]))
      continue;
    observer_destroy(waits->hung[i], 0);
    waits->hung[i] = NULL;
    waits->hung_pids[i] = 0;
    if (waits->observer)
      observer_set_hung(waits->observer, waits->hung_pids);
  }
}

static bool has_hung(struct waits *waits, const struct observer_status *status) {
  uint64_t now_ns = clock_monotonic_ns();
  if (!status->working || status->cpu_ns != waits->seen_cpu_ns)
    waits->progress_ns = now_ns;
  waits->seen_cpu_ns = status->cpu_ns;
  return now_ns - waits->progress_ns >= HUNG_NS;
}

/* Returns false when too many have been left behind already. */
static bool leave_observer(struct waits *waits, const struct observer_status *status) {
  size_t place = 0;
  while (place < HUNG_PROCESSES_MAX && waits->hung[place])
    place++;
  if (place == HUNG_PROCESSES_MAX)
    return false;
  waits->hung[place] = waits->observer;
  waits->hung_pids[place] = status->reading_pid;
  set_observer(waits, NULL);
  observer_stop(waits->hung[place]);
  if (status->reading_pid)
    log_message(LOG_LEVEL_WARNING,
                "reading the stack of process %d has hung, so its waits have no stacks for now",
                status->reading_pid);
  return true;
}

/* Keeps an observer at work. Returns whether there is one whose sums can be trusted. */
static bool supervise(struct waits *waits, struct wait_report *report) {
  forget_ended_observers(waits);
  struct observer_status status = {0};
  if (waits->observer)
    status = observer_status(waits->observer);
  report->bytes = status.bytes;
  struct obstacles obstacles = {
      .unsupported = waits->unsupported, .error = status.census_error, .access = status.access};
  if (waits->observer && has_hung(waits, &status))
    obstacles.hung = !leave_observer(waits, &status);
  if (!waits->observer && !waits->unsupported)
    obstacles.error = start_observer(waits);
  obstacles_explain(&obstacles, frequency_of(&waits->setting), waits_have_stacks(waits),
                    &report->diagnosis);
  return waits->observer && !obstacles.hung && !obstacles.error;
}

static const struct pressure *earlier_totals(const struct readings *last, struct scope scope) {
  static const struct pressure unknown;
  if (!last->totals)
    return &unknown;
  if (scope.kind == SCOPE_ALL)
    return &last->totals[0];
  for (size_t i = 0; i < last->cgroups.count; i++)
    if (strcmp(last->cgroups.items[i].path, scope.cgroup) == 0)
      return &last->totals[i + 1];
  return &unknown;
}

static int readings_init(struct readings *readings, const struct cgroup_list *scopes) {
  *readings = (struct readings){.totals = calloc(scopes->count + 1, sizeof *readings->totals),
                                .values = calloc(scopes->count + 1, sizeof *readings->values)};
  if (!readings->totals || !readings->values || cgroup_list_copy(scopes, &readings->cgroups) < 0) {
    readings_deinit(readings);
    return -ENOMEM;
  }
  for (size_t i = 0; i < scopes->count; i++)
    readings->values[i + 1].scope =
        (struct scope){.kind = SCOPE_CGROUP, .cgroup = readings->cgroups.items[i].path};
  return 0;
}

void waits_read(struct waits *waits, const struct cgroup_list *scopes, struct wait_report *ret) {
  *ret = (struct wait_report){0};
  bool watched = supervise(waits, ret);
  if (waits->observer)
    observer_set_scopes(waits->observer, scopes);
  uint64_t identity;
  bool present = target_identify(waits->setting.target, &identity, &ret->diagnosis) == 0;
  struct readings now;
  if (readings_init(&now, scopes) < 0)
    return;
  for (size_t i = 0; i <= scopes->count; i++) {
    struct wait_values *values = &now.values[i];
    if (values->scope.kind == SCOPE_CGROUP)
      pressure_read_cgroup(values->scope.cgroup, &now.totals[i]);
    else if (present)
      pressure_read_target(waits->setting.target, &now.totals[i]);
    pressure_between(earlier_totals(&waits->last, values->scope), &now.totals[i], values->pressure);
    if (waits->observer)
      values->threads = observer_settle(waits->observer, values->scope);
    if (!watched || !present)
      values->threads = waiting_threads_unknown();
  }
  readings_deinit(&waits->last);
  waits->last = now;
  ret->results = (struct wait_results){now.values, scopes->count + 1};
}

static int survey_access(const struct target *target, struct access *ret) {
  struct members members = {0};
  int error = members_update(&members, target);
  size_t position = 0;
  for (struct member *member; error == 0 && (member = members_next(&members, &position));) {
    member_check_access(member, clock_monotonic_ns());
    access_add(ret, member);
  }
  members_deinit(&members);
  return error;
}

void waits_diagnose(const struct wait_setting *setting, struct diagnosis *ret) {
  uint64_t identity;
  if (target_identify(setting->target, &identity, ret) < 0)
    return;
  double frequency = frequency_of(setting);
  struct obstacles obstacles = {.unsupported = kernel_lacks_schedstat()};
  if (frequency > 0)
    obstacles.error = survey_access(setting->target, &obstacles.access);
  obstacles_explain(&obstacles, frequency, setting->stack_size && frequency > 0, ret);
}
