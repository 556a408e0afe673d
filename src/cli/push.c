#include "base/log.h"
#include "cli/command.h"
#include "cli/input.h"
#include "output/reports/text_layout.h"
#include "output/series/hash8.h"
#include "push/pusher.h"
#include "push/stop.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
  OPTION_FOLLOW = CHAR_MAX + 1,
  OPTION_SINCE,
  OPTION_LABEL,
  OPTION_STATE,
  OPTION_CREDENTIALS,
  OPTION_TENANT,
  OPTION_CA_FILE,
  OPTION_CLIENT_CERT,
};

struct request {
  struct input input;
  struct receiver_options receiver;
  struct string_list labels;
  const char *state_path;
  bool follow;
};

static void request_deinit(struct request *request) {
  string_list_deinit(&request->labels);
}

static int take_option(int code, const char *value, void *context, struct problem *problem) {
  struct request *request = context;
  switch (code) {
  case OPTION_SINCE:
    return input_set_time(&request->input, &request->input.since_ns, "--since", value, problem);
  case OPTION_LABEL:
    return labels_add_own(&request->labels, value, problem);
  case OPTION_STATE:
    request->state_path = value;
    return value[0] ? 0 : problem_set(problem, -EINVAL, "--state takes a file");
  case OPTION_CREDENTIALS:
    request->receiver.credentials_file = value;
    return 0;
  case OPTION_TENANT:
    request->receiver.tenant = value;
    return 0;
  case OPTION_CA_FILE:
    request->receiver.ca_file = value;
    return 0;
  case OPTION_CLIENT_CERT:
    request->receiver.client_cert_file = value;
    return 0;
  default:
    request->follow = true;
    return 0;
  }
}

/* One for each receiver, tenant and directory. */
static int name_state_file(const struct request *request, char ret[PATH_MAX],
                           struct problem *problem) {
  const char *base = getenv("XDG_STATE_HOME"), *below = "";
  if (!base || base[0] != '/') {
    base = getenv("HOME");
    below = "/.local/state";
  }
  if (!base || base[0] != '/')
    return problem_set(problem, -ENOENT, "HOME is not set, so name a state file with --state");
  CLEANUP_FREE char *directory = realpath(request->input.path, NULL);
  char key[3 * PATH_MAX];
  snprintf(key, sizeof key, "%s\n%s\n%s", request->receiver.url, request->receiver.tenant ?: "",
           directory ?: request->input.path);
  snprintf(ret, PATH_MAX, "%s%s/cpustall/push-%08" PRIx32, base, below, hash8_of(key));
  return 0;
}

static int send_path(const struct request *request, struct pusher *pusher,
                     struct problem *problem) {
  struct stat status;
  if (stat(pusher->path, &status) < 0)
    return problem_set(problem, -errno, "%s: %s", pusher->path, strerror(errno));
  if (!S_ISDIR(status.st_mode) && (request->follow || request->state_path))
    return problem_set(problem, -ENOTDIR, "%s: --follow and --state are for a directory",
                       pusher->path);
  if (!S_ISDIR(status.st_mode))
    return pusher_send_file(pusher, problem);
  char usual[PATH_MAX];
  int error = request->state_path ? 0 : name_state_file(request, usual, problem);
  return error
             ?: pusher_send_directory(pusher, request->state_path ?: usual, request->follow,
                                      problem);
}

/* Returns whether anything was given up. */
static bool sum_up(const struct pusher *pusher) {
  uint64_t stored = pusher->delivery.stored_profiles, refused = pusher->delivery.refused_profiles;
  uint64_t lost = pusher->lost_snapshots;
  if (refused || lost)
    log_message(
        LOG_LEVEL_WARNING,
        "pushed %" PRIu64 " profile%s; gave up %" PRIu64 " profile%s and %" PRIu64 " snapshot%s",
        stored, plural_ending(stored), refused, plural_ending(refused), lost, plural_ending(lost));
  else if (stored)
    log_message(LOG_LEVEL_NOTICE, "pushed %" PRIu64 " profile%s", stored, plural_ending(stored));
  return refused || lost;
}

static enum status push(const struct request *request) {
  CLEANUP_CLOSE int stop = stop_open();
  if (stop < 0)
    return command_fail("cannot watch for signals: %s", strerror(-stop));
  struct pusher pusher = {.path = request->input.path,
                          .own_labels = &request->labels,
                          .since_ns = request->input.since_ns,
                          .recording_max_bytes = INPUT_RECORDING_MAX_BYTES,
                          .delivery = {.stop = stop, .patient = request->follow}};
  struct problem problem;
  int error = receiver_create(&request->receiver, &pusher.delivery.receiver, &problem);
  if (error == -EINVAL)
    return command_misused(&push_command, "%s", problem.text);
  if (!error)
    error = send_path(request, &pusher, &problem);
  receiver_destroy(pusher.delivery.receiver);
  bool gave_up = sum_up(&pusher);
  if (error == -EINTR && request->follow)
    return STATUS_DONE;
  if (error < 0)
    return command_fail("%s", problem.text);
  return gave_up ? STATUS_FAILED : STATUS_DONE;
}

static enum status run(int argc, char **argv) {
  static const struct option options[] = {
      {"follow", no_argument, NULL, OPTION_FOLLOW},
      {"since", required_argument, NULL, OPTION_SINCE},
      {"label", required_argument, NULL, OPTION_LABEL},
      {"state", required_argument, NULL, OPTION_STATE},
      {"credentials", required_argument, NULL, OPTION_CREDENTIALS},
      {"tenant", required_argument, NULL, OPTION_TENANT},
      {"ca-file", required_argument, NULL, OPTION_CA_FILE},
      {"client-cert", required_argument, NULL, OPTION_CLIENT_CERT},
      {"help", no_argument, NULL, 'h'},
      {0}};
  static const struct option_set set = {.letters = "", .options = options, .take = take_option};
  __attribute__((cleanup(request_deinit))) struct request request = {0};
  enum status status;
  if (!command_read_options(&push_command, &set, argc, argv, &request, &status))
    return status;
  if (argc - optind < 1 || argc - optind > 2)
    return command_misused(&push_command, "push takes Pyroscope's URL, and perhaps a PATH");
  request.receiver.url = argv[optind];
  request.input.path = optind + 1 < argc ? argv[optind + 1] : USUAL_PROFILE_DIR;
  return push(&request);
}

const struct command push_command = {
    .name = "push",
    .summary = "send snapshots to Pyroscope, for flame graphs in Grafana",
    .help = "Usage: cpustall push [OPTION]... URL [PATH]\n"
            "Send to Pyroscope the snapshots that it has not had yet. PATH is a\n"
            "ProfileDir or one snapshot, and by default " USUAL_PROFILE_DIR ".\n\n"
            "  --follow            go on, and send each new snapshot\n"
            "  --since TIME        leave out what is older; by default 50m, on a first run\n"
            "  --label NAME=VALUE  add a label to every profile; may be repeated\n"
            "  --state FILE        keep the position there, not in ~/.local/state\n"
            "  --credentials FILE  a file with the line USER:PASSWORD or Bearer TOKEN\n"
            "  --tenant NAME       for a Pyroscope with several tenants\n"
            "  --ca-file FILE      trust these certificates, not the system's\n"
            "  --client-cert FILE  a certificate and its key, for mutual TLS\n\n"
            "A proxy is taken from https_proxy, http_proxy and no_proxy.\n\n"
            "Example:\n"
            "  cpustall push http://pyroscope:4040 --follow --label region=west\n",
    .run = run,
};
