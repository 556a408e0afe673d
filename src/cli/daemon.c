#include "cli/daemon.h"

#include "base/clock.h"
#include "base/file.h"
#include "config/check.h"
#include "output/snapshots/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define DEBIAN_CONFIG "/etc/collectd/collectd.conf"
#define RPM_CONFIG "/etc/collectd.conf"
#define DEFAULT_BASE_DIR "/var/lib/collectd"
#define RESTART "`systemctl restart collectd`"
#define READ_THE_LOG "its log has the reason: `journalctl -u collectd`"
#define PROC_FILE_MAX (64 * MIB)
/* collectd tells systemd that it is ready before it starts its plugins. */
#define START_UP_S 5
#define SNAPSHOT_EVERY_S 60
#define START_TIME_FIELD 22 /* of /proc/PID/stat */

struct configuration {
  const char *path;
  struct options options;
  struct config_findings findings;
  int error;
  struct problem problem;
};

static int configuration_init(struct configuration *config, const char *path) {
  *config = (struct configuration){.path = path};
  int error = options_init(&config->options);
  if (error == 0)
    config->error = config_check_file(path, &config->options, &config->findings, &config->problem);
  return error;
}

static void configuration_deinit(struct configuration *config) {
  config_findings_deinit(&config->findings);
  options_deinit(&config->options);
}

const char *daemon_system_config(void) {
  return access(DEBIAN_CONFIG, F_OK) < 0 && access(RPM_CONFIG, F_OK) == 0 ? RPM_CONFIG
                                                                          : DEBIAN_CONFIG;
}

bool daemon_config_is_usable(const char *path) {
  struct configuration config;
  if (configuration_init(&config, path) < 0)
    return false;
  bool usable = config.error == 0 && config.findings.loaded;
  configuration_deinit(&config);
  return usable;
}

static int read_proc_file(pid_t pid, const char *name, char **ret, size_t *ret_size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  return file_read(path, PROC_FILE_MAX, ret, ret_size);
}

/* The value of -C, which may follow other letters, as in -fC FILE. */
static const char *config_argument(const char *words, size_t size) {
  for (const char *word = words; word < words + size; word += strlen(word) + 1) {
    const char *letter = word[0] == '-' ? strpbrk(word, "CP") : NULL;
    if (letter && *letter == 'C' && letter[1])
      return letter + 1;
    if (letter && *letter == 'C' && letter + 2 < words + size)
      return letter + 2;
  }
  return daemon_system_config();
}

static bool is_collectd_with(pid_t pid, const struct stat *config) {
  char name[32];
  CLEANUP_FREE char *words = NULL;
  size_t size;
  if (file_read_line(name, sizeof name, "/proc/%d/comm", pid) < 0 ||
      strcmp(name, "collectd") != 0 || read_proc_file(pid, "cmdline", &words, &size) < 0 || !size)
    return false;
  const char *path = config_argument(words, size);
  /* A container's collectd has another file at the same path. Where its root is closed to us, or
   * the path is relative to a directory that it has left, our own view is the best guess. */
  char rooted[PATH_MAX];
  snprintf(rooted, sizeof rooted, "/proc/%d/root%s", pid, path);
  struct stat status;
  int result = path[0] == '/' ? stat(rooted, &status) : -1;
  if (result < 0 && (path[0] != '/' || errno == EACCES))
    result = stat(path, &status);
  return result == 0 && status.st_dev == config->st_dev && status.st_ino == config->st_ino;
}

static pid_t find_collectd(const char *config_path) {
  struct stat config;
  DIR *processes = stat(config_path, &config) == 0 ? opendir("/proc") : NULL;
  if (!processes)
    return 0;
  pid_t found = 0;
  for (const struct dirent *entry = readdir(processes); entry && !found;
       entry = readdir(processes)) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0 && is_collectd_with(pid, &config))
      found = pid;
  }
  closedir(processes);
  return found;
}

/* 0 when unknown. */
static double seconds_running(pid_t pid) {
  CLEANUP_FREE char *text = NULL;
  if (read_proc_file(pid, "stat", &text, NULL) < 0)
    return 0;
  const char *at = strrchr(text, ')');
  for (int field = 2; at && field < START_TIME_FIELD; field++)
    at = strchr(at + 1, ' ');
  if (!at)
    return 0;
  return (double)clock_read_ns(CLOCK_BOOTTIME) / NS_PER_S -
         strtod(at, NULL) / (double)sysconf(_SC_CLK_TCK);
}

static bool holds_perf_event(pid_t pid) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd", pid);
  DIR *descriptors = opendir(path);
  if (!descriptors)
    return false;
  bool found = false;
  for (const struct dirent *entry = readdir(descriptors); entry && !found;
       entry = readdir(descriptors)) {
    char target[64] = "";
    found = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, "anon_inode:[perf_event]") == 0;
  }
  closedir(descriptors);
  return found;
}

/* Returns whether there is something to mend in the file. */
static bool blame_configuration(const struct configuration *config, const char *situation,
                                struct diagnosis *ret) {
  if (config->error == 0 && config->findings.loaded)
    return false;
  if (config->error < 0)
    diagnosis_set(ret, FEATURE_BROKEN, "%s; %s", situation, config->problem.text);
  else
    diagnosis_set(ret, FEATURE_BROKEN, "%s; %s does not load cpustall", situation, config->path);
  if (config->error == 0 || config->error == -ENOENT)
    diagnosis_set_remedy(ret, "run `cpustall-setup`, then " RESTART);
  else
    diagnosis_set_remedy(ret, "mend that, then " RESTART);
  return true;
}

static void examine_stopped(const struct configuration *config, struct diagnosis *ret) {
  if (blame_configuration(config, "not running", ret))
    return;
  diagnosis_set(ret, FEATURE_BROKEN, "not running with %s", config->path);
  diagnosis_set_remedy(ret, RESTART "; if it does not stay up, " READ_THE_LOG);
}

static void examine_running(const struct configuration *config, pid_t pid,
                            struct daemon_finding *ret) {
  struct diagnosis *diagnosis = &ret->diagnosis;
  CLEANUP_FREE char *maps = NULL;
  int error = read_proc_file(pid, "maps", &maps, NULL);
  if (error < 0) {
    ret->unknown = true;
    diagnosis_set(diagnosis, FEATURE_OFF, "running as pid %d; cannot see its plugins: %s", pid,
                  strerror(-error));
    diagnosis_set_remedy(diagnosis, "run doctor as root");
    return;
  }
  const struct options *options = &config->options;
  bool wants_events = config->error == 0 && (options->counters.enable || options->stacks.enable);
  if (!strstr(maps, "/cpustall.so")) {
    char situation[64];
    snprintf(situation, sizeof situation, "running as pid %d, without the plugin", pid);
    if (blame_configuration(config, situation, diagnosis))
      return;
    diagnosis_set(diagnosis, FEATURE_BROKEN, "%s", situation);
    diagnosis_set_remedy(diagnosis, RESTART);
  } else if (wants_events && seconds_running(pid) > START_UP_S && !holds_perf_event(pid)) {
    diagnosis_set(diagnosis, FEATURE_BROKEN,
                  "running as pid %d with the plugin, but it has no perf event open", pid);
    diagnosis_set_remedy(diagnosis,
                         READ_THE_LOG ". If its unit drops capabilities, see \"The least "
                                      "capabilities\" in install.md");
  } else {
    diagnosis_set(diagnosis, FEATURE_WORKING, "running as pid %d, with the plugin", pid);
  }
}

/* Serial numbers give the order, since the clock may have been stepped. */
static int find_last_snapshot(const char *path, int64_t *ret_end_s) {
  CLEANUP_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0)
    return errno == ENOENT ? 0 : negative_errno();
  struct listing listing = {0};
  int error = listing_read(&listing, directory, NULL, NULL);
  for (size_t i = 0; error == 0 && i < listing.count; i++)
    if (listing.files[i].stage != STAGE_DAMAGED && !listing.files[i].retired)
      *ret_end_s = listing.files[i].end_s;
  listing_deinit(&listing);
  return error;
}

static void describe_last_snapshot(int64_t end_s, int64_t age_s, char *ret, size_t size) {
  struct tm parts;
  char moment[40];
  if (!end_s || !localtime_r(&(time_t){end_s}, &parts)) {
    snprintf(ret, size, "none stored yet");
    return;
  }
  strftime(moment, sizeof moment, "%Y-%m-%d %H:%M:%S", &parts);
  /* Ends are rounded up. */
  if (age_s < -1)
    snprintf(ret, size, "last stored %s, ahead of the clock", moment);
  else
    snprintf(ret, size, "last stored %s, %" PRId64 " s ago", moment, LARGER(age_s, 0));
}

static void examine_snapshots(const struct configuration *config, struct daemon_status *status) {
  struct diagnosis *diagnosis = &status->snapshots.diagnosis;
  const char *directory = config->options.snapshots.directory;
  if (!directory[0]) {
    diagnosis_set(diagnosis, FEATURE_OFF, "ProfileDir is empty");
    return;
  }
  const char *base = config->findings.base_dir ? config->findings.base_dir : DEFAULT_BASE_DIR;
  char path[PATH_MAX];
  if (directory[0] == '/')
    snprintf(path, sizeof path, "%s", directory);
  else
    snprintf(path, sizeof path, "%s/%s", base, directory);
  int error = find_last_snapshot(path, &status->last_snapshot_s);
  if (error < 0) {
    status->snapshots.unknown = error == -EACCES;
    diagnosis_set(diagnosis, FEATURE_BROKEN, "cannot list %s: %s", path, strerror(-error));
    return;
  }
  int64_t age_s = (int64_t)(clock_wall_ns() / NS_PER_S) - status->last_snapshot_s;
  char last[100];
  describe_last_snapshot(status->last_snapshot_s, age_s, last, sizeof last);
  double overdue_s = 3 * LARGER(config->findings.interval_s, SNAPSHOT_EVERY_S);
  bool expected = status->process.unknown || status->process.diagnosis.state == FEATURE_WORKING;
  if (!expected) {
    diagnosis_set(diagnosis, FEATURE_OFF, "%s, in %s", last, path);
  } else if ((double)age_s > overdue_s && seconds_running(status->pid) > overdue_s) {
    diagnosis_set(diagnosis, FEATURE_BROKEN, "overdue: %s, in %s", last, path);
    diagnosis_set_remedy(diagnosis, READ_THE_LOG);
  } else {
    diagnosis_set(diagnosis, FEATURE_WORKING, "%s, in %s%s", last, path,
                  status->last_snapshot_s ? "" : "; the first takes a minute or one Interval");
  }
}

int daemon_examine(const char *config_path, struct daemon_status *ret) {
  struct configuration config;
  int error = configuration_init(&config, config_path);
  if (error < 0)
    return error;
  *ret = (struct daemon_status){.pid = find_collectd(config_path)};
  if (ret->pid)
    examine_running(&config, ret->pid, &ret->process);
  else
    examine_stopped(&config, &ret->process.diagnosis);
  examine_snapshots(&config, ret);
  configuration_deinit(&config);
  return 0;
}
