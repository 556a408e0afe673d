/* The glue to collectd, and the only file that includes its headers. */
#include <collectd.h>
#include <plugin.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/rules.h"
#include "monitor/monitor.h"
#include "output/series/names.h"
#include "output/series/series.h"

#include <malloc.h>

#define PLUGIN_NAME "cpustall"
#define SNAPSHOT_PERIOD TIME_T_TO_CDTIME_T(60)

_Static_assert(DATA_MAX_NAME_LEN >= SERIES_NAME_SIZE,
               "collectd must be configured with --with-data-max-name-len=128 or more");

static struct options options;
static bool has_options;
static int config_failure; /* not a mistake, so collectd goes on, but without us */
static struct series *series;

/* A flush can come from any thread at any time, even during shutdown. */
static pthread_mutex_t monitor_lock = PTHREAD_MUTEX_INITIALIZER;
static struct monitor *monitor;

/* A thread that was stuck at shutdown may wake after collectd has freed its loggers. */
static pthread_rwlock_t log_lock = PTHREAD_RWLOCK_INITIALIZER;
static bool log_closed;

static void log_to_collectd(enum log_level level, const char *message) {
  static const int severities[] = {[LOG_LEVEL_ERROR] = LOG_ERR,
                                   [LOG_LEVEL_WARNING] = LOG_WARNING,
                                   [LOG_LEVEL_NOTICE] = LOG_NOTICE,
                                   [LOG_LEVEL_INFO] = LOG_INFO,
                                   /* Only a debug build of collectd passes LOG_DEBUG on. */
                                   [LOG_LEVEL_DEBUG] = LOG_INFO};
  pthread_rwlock_rdlock(&log_lock);
  if (!log_closed)
    plugin_log(severities[level], PLUGIN_NAME " plugin: %s", message);
  pthread_rwlock_unlock(&log_lock);
}

static void close_log(void) {
  pthread_rwlock_wrlock(&log_lock);
  log_closed = true;
  pthread_rwlock_unlock(&log_lock);
}

static int need_options(void) {
  int error = has_options ? 0 : options_init(&options);
  has_options = error == 0;
  return error;
}

static int copy_value(const oconfig_value_t *value, struct setting *into) {
  if (value->type == OCONFIG_TYPE_NUMBER)
    return setting_add_number(into, value->value.number);
  if (value->type == OCONFIG_TYPE_BOOLEAN)
    return setting_add_boolean(into, value->value.boolean);
  return setting_add_string(into, value->value.string);
}

static int copy_item(const oconfig_item_t *item, unsigned depth, struct setting *into) {
  for (int i = 0; i < item->values_num; i++)
    if (copy_value(&item->values[i], into) < 0)
      return -ENOMEM;
  /* The rules refuse a block long before this depth. */
  for (int i = 0; i < item->children_num && depth < SETTING_DEPTH_MAX; i++) {
    struct setting *child = setting_add_child(into, item->children[i].key);
    if (!child || copy_item(&item->children[i], depth + 1, child) < 0)
      return -ENOMEM;
  }
  return 0;
}

static int cpustall_config(oconfig_item_t *item) {
  __attribute__((cleanup(setting_deinit))) struct setting block = {0};
  struct config_error mistake;
  int error = config_failure ? config_failure : need_options();
  if (error == 0)
    error = copy_item(item, 0, &block);
  if (error < 0) {
    config_failure = error;
    return 0;
  }
  error = config_apply(&block, &options, &mistake);
  if (error == -EINVAL) {
    log_message(LOG_LEVEL_ERROR, "%s", mistake.problem.text);
    return -1;
  }
  config_failure = error;
  return 0;
}

static void dispatch_value(const struct series_value *value, void *context) {
  value_list_t *list = context;
  if (value->is_derive)
    list->values[0].derive = value->derive;
  else
    list->values[0].gauge = value->gauge;
  stpcpy(list->plugin, value->plugin);
  stpcpy(list->plugin_instance, value->plugin_instance);
  stpcpy(list->type, value->type);
  stpcpy(list->type_instance, value->type_instance);
  plugin_dispatch_values(list);
}

static void dispatch_interval(const struct interval *interval,
                              __attribute__((unused)) void *context) {
  value_t value;
  value_list_t list = {.values = &value, .values_len = 1, .time = cdtime()};
  series_send(series, interval, clock_monotonic_ns(), dispatch_value, &list);
}

/* collectd backs off from a failed read, for up to a day, so trouble shows in health instead. */
static int cpustall_read(void) {
  if (monitor)
    monitor_read(monitor, dispatch_interval, NULL);
  return 0;
}

static int cpustall_flush(__attribute__((unused)) cdtime_t timeout, const char *identifier,
                          __attribute__((unused)) user_data_t *data) {
  pthread_mutex_lock(&monitor_lock);
  /* With an identifier, someone wants one series out of a writer's cache. */
  if (monitor && !identifier)
    monitor_flush(monitor);
  pthread_mutex_unlock(&monitor_lock);
  return 0;
}

static int write_snapshot(__attribute__((unused)) user_data_t *data) {
  return cpustall_flush(0, NULL, NULL);
}

/* collectd has just changed to BaseDir, but another plugin may leave it later. */
static int anchor_to_base_dir(char **path) {
  if (!**path || **path == '/')
    return 0;
  CLEANUP_FREE char *base = getcwd(NULL, 0);
  char *anchored;
  if (!base || asprintf(&anchored, "%s/%s", base, *path) < 0)
    return negative_errno();
  free(*path);
  *path = anchored;
  return 0;
}

/* Once a large block has been freed, glibc takes later ones from its arenas, and each thread's
 * arena then stays as large as it has ever been. Fixed thresholds turn that off. */
static void return_large_tables_to_kernel(void) {
  mallopt(M_MMAP_THRESHOLD, 256 * KIB);
  mallopt(M_TRIM_THRESHOLD, MIB);
}

static int start(void) {
  return_large_tables_to_kernel();
  int error = config_failure ? config_failure : need_options();
  options.hostname = hostname_g;
  if (options.debug)
    log_enable_debug();
  if (error == 0)
    error = anchor_to_base_dir(&options.snapshots.directory);
  if (error == 0 && !series)
    error = series_create(&options, &series);
  if (error == 0)
    error = monitor_create(&options, &monitor);
  /* Reads bring a snapshot each minute, unless they are rarer than that. */
  if (error == 0 && plugin_get_interval() > SNAPSHOT_PERIOD)
    plugin_register_complex_read(NULL, PLUGIN_NAME "-snapshot", write_snapshot, SNAPSHOT_PERIOD,
                                 NULL);
  return error;
}

/* Threads must start here, because collectd forks after reading its configuration. */
static int cpustall_init(void) {
  pthread_mutex_lock(&monitor_lock);
  int error = monitor ? 0 : start();
  pthread_mutex_unlock(&monitor_lock);
  if (error < 0)
    log_message(LOG_LEVEL_ERROR, "cannot start, so nothing is measured: %s", strerror(-error));
  return error;
}

static int cpustall_shutdown(void) {
  pthread_mutex_lock(&monitor_lock);
  monitor_destroy(monitor);
  monitor = NULL;
  pthread_mutex_unlock(&monitor_lock);
  series_destroy(series);
  series = NULL;
  options_deinit(&options);
  has_options = false;
  close_log();
  return 0;
}

__attribute__((visibility("default"))) void module_register(void) {
  log_set_sink(log_to_collectd);
  plugin_register_complex_config(PLUGIN_NAME, cpustall_config);
  plugin_register_init(PLUGIN_NAME, cpustall_init);
  plugin_register_read(PLUGIN_NAME, cpustall_read);
  plugin_register_flush(PLUGIN_NAME, cpustall_flush, NULL);
  plugin_register_shutdown(PLUGIN_NAME, cpustall_shutdown);
}
