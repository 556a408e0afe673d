/* The profile that `llvm-bolt -data` takes when there are no branch records, as DataReader parses
 * it in LLVM's bolt/lib/Profile/DataReader.cpp: a heading, then "1 FUNCTION OFFSET COUNT". */
#include "base/log.h"
#include "output/reports/bolt_binary.h"
#include "output/reports/bolt_samples.h"

#include <inttypes.h>
#include <math.h>

struct writing {
  FILE *out;
  const struct bolt_samples *samples;
  double mean_period;
  uint64_t last_start;
  size_t functions;
  uint64_t written, unnamed; /* samples */
};

/* The word tells BOLT how to get from samples to executions: for cycles and instructions it divides
 * by a block's length. Time falls on long blocks just as cycles do. */
static const char *heading(const struct profile_event *event) {
  if (event->unit == PROFILE_NANOSECONDS || strstr(event->name, "cycles"))
    return "no_lbr cycles";
  if (starts_with(event->name, "branches") || starts_with(event->name, "branch-instructions"))
    return "no_lbr branches";
  return strstr(event->name, "instructions") ? "no_lbr instructions" : "no_lbr";
}

/* The format has no way to write a newline. */
static bool is_writable(const char *name) {
  return name[0] && !strchr(name, '\n');
}

static void print_name(FILE *out, const char *name) {
  for (; *name; name++) {
    if (*name == ' ' || *name == '\\')
      fputc_unlocked('\\', out);
    fputc_unlocked(*name, out);
  }
}

static uint64_t count_of(const struct writing *writing, struct amount amount) {
  if (writing->mean_period == 0)
    return amount.samples;
  /* BOLT multiplies by 1,000 in 64 bits. */
  return (uint64_t)fmin(fmax(round((double)amount.weight / writing->mean_period), 1), 1e15);
}

static void print_line(size_t index, const struct bolt_name *function, void *context) {
  struct writing *writing = context;
  struct amount amount = writing->samples->amounts[index];
  if (!is_writable(function->name)) {
    writing->unnamed += amount.samples;
    return;
  }
  if (!writing->functions)
    fprintf(writing->out, "%s\n", heading(writing->samples->event));
  if (!writing->functions || function->start != writing->last_start)
    writing->functions++;
  writing->last_start = function->start;
  writing->written += amount.samples;
  fputs("1 ", writing->out);
  print_name(writing->out, function->name);
  fprintf(writing->out, " %" PRIx64 " %" PRIu64 "\n",
          writing->samples->addresses[index] - function->start, count_of(writing, amount));
}

/* Counts are by weight, so that minutes sampled at different rates merge truly. In this unit they
 * add up to about the number of samples, even where perf began with a period of 1. */
static double mean_period(const struct bolt_samples *samples) {
  struct amount sum = {0};
  for (size_t i = 0; i < samples->count; i++)
    amount_add(&sum, samples->amounts[i]);
  return sum.samples ? (double)sum.weight / (double)sum.samples : 0;
}

int bolt_write(const struct report *report) {
  const struct bolt_binary *binary = report->options.binary;
  __attribute__((cleanup(bolt_samples_deinit))) struct bolt_samples samples;
  int error = bolt_samples_init(&samples, report);
  if (error < 0)
    return error;
  struct writing writing = {
      .out = report->out, .samples = &samples, .mean_period = mean_period(&samples)};
  error = bolt_binary_name(binary, samples.addresses, samples.count, print_line, &writing,
                           report->problem);
  if (error < 0)
    return error;
  if (!writing.functions)
    return problem_set(report->problem, -ENODATA,
                       "none of the %" PRIu64 " samples in %s is in a function of its symbol table",
                       writing.unnamed, binary->path);
  log_message(LOG_LEVEL_NOTICE,
              "%" PRIu64 " of %" PRIu64 " samples are in %zu function%s of %s, and %" PRIu64
              " in its code that has no name",
              writing.written, samples.whole.samples, writing.functions,
              writing.functions == 1 ? "" : "s", binary->path, writing.unnamed);
  return 0;
}
