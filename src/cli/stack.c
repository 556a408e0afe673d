#include "cli/command.h"
#include "cli/input.h"
#include "output/reports/report.h"
#include "output/reports/text_layout.h"
#include "output/series/hash8.h"
#include "output/series/ranking.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#define HASH_DIGITS 8

enum { OPTION_SINCE = 256, OPTION_UNTIL };

struct search {
  const struct profile *profile;
  uint32_t hash;
  size_t found;
};

/* Takes the hash alone, or a series' name that ends in it. */
static bool parse_hash(const char *text, uint32_t *ret) {
  size_t length = strlen(text);
  if (length < HASH_DIGITS)
    return false;
  const char *digits = text + length - HASH_DIGITS;
  *ret = (uint32_t)strtoul(digits, NULL, 16);
  return strspn(digits, "0123456789abcdefABCDEF") == HASH_DIGITS &&
         (digits == text || !isalnum((unsigned char)digits[-1]));
}

static void print_line(const char *prefix, const char *name) {
  fputs(prefix, stdout);
  report_print_name(stdout, name);
  putchar('\n');
}

static void begin_match(struct search *search, const char *kind, const char *name) {
  if (search->found++)
    putchar('\n');
  print_line(kind, name);
}

static void print_share(const char *role, struct amount amount, struct amount whole,
                        const struct profile_event *event) {
  printf("%s%" PRIu64 " sample%s", role, amount.samples, plural_ending(amount.samples));
  if (whole.weight)
    printf(", %.2f%%", 100.0 * (double)amount.weight / (double)whole.weight);
  print_line(" of ", event->name);
}

static void search_stacks(struct search *search, const struct ranking *ranking,
                          const struct profile_event *event) {
  for (size_t i = 0; i < ranking->stack_count; i++) {
    const struct ranked_stack *stack = &ranking->stacks[i];
    if (ranked_stack_hash8(search->profile, stack) != search->hash)
      continue;
    begin_match(search, "stack in ", profile_text(search->profile, stack->process));
    if (stack->cut)
      print_line("  ", RANKING_CUT_FRAME);
    for (size_t depth = stack->depth; depth-- > 0;)
      print_line("  ", ranked_stack_function(search->profile, stack, depth));
    print_share("", stack->amount, ranking->whole, event);
  }
}

static void search_functions(struct search *search, const struct ranking *ranking,
                             const struct profile_event *event) {
  for (size_t i = 0; i < ranking->function_count; i++) {
    const struct ranked_function *function = &ranking->functions[i];
    if (ranked_function_hash8(search->profile, function) != search->hash)
      continue;
    begin_match(search, "function in ", profile_text(search->profile, function->process));
    print_line("  ", profile_text(search->profile, function->function));
    print_share("self: ", function->self, ranking->whole, event);
    print_share("total: ", function->total, ranking->whole, event);
  }
}

static int search_code(struct search *search) {
  for (uint32_t event = 0; event < search->profile->event_count; event++) {
    struct ranking ranking;
    if (ranking_init(&ranking, search->profile, &(struct ranking_filter){.event = event}) < 0)
      return -ENOMEM;
    search_stacks(search, &ranking, &search->profile->events[event]);
    search_functions(search, &ranking, &search->profile->events[event]);
    ranking_deinit(&ranking);
  }
  return 0;
}

static bool match_name(struct search *search, const char *kind, const char *name) {
  bool matches = name && name[0] && hash8_of(name) == search->hash;
  if (matches)
    begin_match(search, kind, name);
  return matches;
}

/* A scope may be any cgroup above that of the sample. */
static bool match_cgroup(struct search *search, const char *cgroup) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s", cgroup);
  while (!match_name(search, "cgroup ", path)) {
    char *slash = strrchr(path, '/');
    if (!slash)
      return false;
    *slash = '\0';
  }
  return true;
}

static void search_cgroups_and_tasks(struct search *search, const struct latencies *latencies) {
  for (size_t i = 0; i < latencies_count(latencies); i++) {
    struct latency latency = latencies_at(latencies, i);
    if (match_name(search, "cgroup ", latency.scope.cgroup) ||
        (latency.kind == LATENCY_TASK && match_name(search, "task ", latency.name)))
      return;
  }
  const struct profile *profile = search->profile;
  CLEANUP_FREE bool *tried = calloc(profile->texts.count, sizeof *tried);
  for (uint32_t id = 0; id < profile->stacks.count; id++) {
    struct stack_labels labels = profile_stack_at(profile, id).labels;
    bool is_new = !tried || !tried[labels.cgroup];
    if ((is_new && match_cgroup(search, profile_text(profile, labels.cgroup))) ||
        match_name(search, "task ", profile_text(profile, labels.task)))
      return;
    if (tried)
      tried[labels.cgroup] = true;
  }
}

static enum status look_up(uint32_t hash, const struct input *input) {
  struct recording *recording;
  struct problem problem;
  if (input_read(input, &recording, &problem) < 0)
    return command_fail("%s", problem.text);
  struct search search = {.profile = &recording->profile, .hash = hash};
  int error = search_code(&search);
  search_cgroups_and_tasks(&search, &recording->latencies);
  recording_destroy(recording);
  if (error < 0)
    return command_fail("%s", strerror(-error));
  if (!search.found)
    return command_fail("%s has no stack, function, cgroup or task with the hash %08" PRIx32
                        "; a new series reaches the snapshots within a minute",
                        input_name(input), hash);
  return STATUS_DONE;
}

static int take_option(int code, const char *value, void *context, struct problem *problem) {
  struct input *input = context;
  if (code == OPTION_SINCE)
    return input_set_time(input, &input->since_ns, "--since", value, problem);
  return input_set_time(input, &input->until_ns, "--until", value, problem);
}

static enum status run(int argc, char **argv) {
  static const struct option options[] = {{"since", required_argument, NULL, OPTION_SINCE},
                                          {"until", required_argument, NULL, OPTION_UNTIL},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
  static const struct option_set set = {.letters = "", .options = options, .take = take_option};
  struct input input = {.detail = PROFILE_FUNCTIONS};
  enum status status;
  if (!command_read_options(&stack_command, &set, argc, argv, &input, &status))
    return status;
  if (argc - optind < 1 || argc - optind > 2)
    return command_misused(&stack_command, "stack takes a HASH8 and at most one PATH");
  uint32_t hash;
  if (!parse_hash(argv[optind], &hash))
    return command_misused(&stack_command,
                           "HASH8 is the eight hex digits that end a series' name, not '%s'",
                           argv[optind]);
  input.path = optind + 1 < argc ? argv[optind + 1] : USUAL_PROFILE_DIR;
  return look_up(hash, &input);
}

const struct command stack_command = {
    .name = "stack",
    .summary = "show the whole stack or the full name behind a series",
    .help =
        "Usage: cpustall stack [OPTION]... HASH8 [PATH]\n"
        "Show the stack, function, cgroup or task whose series ends in HASH8, which may\n"
        "also be the series' whole name. PATH is as for report, and by default\n" USUAL_PROFILE_DIR
        ".\n\n"
        "  --since TIME, --until TIME\n"
        "                      search only this range of time\n",
    .run = run,
};
