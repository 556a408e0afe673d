#include "cli/findings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <yajl/yajl_gen.h>

static const char *const state_names[] = {[SIGNAL_OFF] = "off",
                                          [SIGNAL_UNSUPPORTED] = "unsupported",
                                          [SIGNAL_BROKEN] = "broken",
                                          [SIGNAL_WORKING] = "working"};
static const char *const outcome_names[] = {
    [OUTCOME_PASSED] = "passed", [OUTCOME_FAILED] = "failed", [OUTCOME_SKIPPED] = "skipped"};

/* Snapshots depend on collectd's BaseDir and user, which only the plugin can try. */
static bool is_diagnosed(enum signal_kind signal) {
  return signal != SIGNAL_SNAPSHOTS;
}

bool findings_passed(const struct findings *findings) {
  const size_t *totals = findings->verification.totals;
  return totals[OUTCOME_PASSED] && !totals[OUTCOME_FAILED];
}

static const char *verdict(const struct findings *findings) {
  if (findings->verification.totals[OUTCOME_FAILED])
    return "failed";
  return findings_passed(findings) ? "passed" : "unverified";
}

static void print_verification(const struct findings *findings) {
  const struct verification *verification = &findings->verification;
  for (size_t i = 0; i < verification->count; i++) {
    const struct check *check = &verification->checks[i];
    if (i == 0 || check->workload != check[-1].workload)
      printf("\nworkload %s\n", workload_name(check->workload));
    printf("  %-8s %-13s %s\n", outcome_names[check->outcome], check->name, check->detail);
  }
  const size_t *totals = verification->totals;
  const struct diagnosis *obstacle = &verification->obstacle;
  if (totals[OUTCOME_PASSED] || totals[OUTCOME_FAILED])
    printf("\nVerification %s: %zu checks passed, %zu failed, %zu skipped.\n", verdict(findings),
           totals[OUTCOME_PASSED], totals[OUTCOME_FAILED], totals[OUTCOME_SKIPPED]);
  else if (verification->count)
    printf("\nCould verify nothing: every check was skipped.\n");
  else
    printf("\nCould verify nothing: %s%s%s\n", obstacle->reason,
           obstacle->remedy[0] ? "\nRemedy: " : "", obstacle->remedy);
}

void findings_print_text(const struct findings *findings) {
  const struct utsname *system = &findings->system;
  printf("cpustall %s on %s %s, %s\nCPU: %s\nTarget: %s\n\n", CPUSTALL_VERSION, system->sysname,
         system->release, system->machine, findings->cpu, findings->target);
  for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++) {
    const struct diagnosis *diagnosis = &findings->signals[signal];
    if (!is_diagnosed(signal))
      continue;
    printf("%-9s %-12s %s\n", signal_name(signal), state_names[diagnosis->state],
           diagnosis->reason);
    if (diagnosis->remedy[0])
      printf("%-9s %-12s %s\n", "", "remedy:", diagnosis->remedy);
  }
  if (findings->verified)
    print_verification(findings);
}

static void put_string(yajl_gen json, const char *text) {
  yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

static void put_member(yajl_gen json, const char *key, const char *text) {
  put_string(json, key);
  if (text[0])
    put_string(json, text);
  else
    yajl_gen_null(json);
}

static void put_signals(yajl_gen json, const struct findings *findings) {
  put_string(json, "signals");
  yajl_gen_map_open(json);
  for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++) {
    if (!is_diagnosed(signal))
      continue;
    put_string(json, signal_name(signal));
    yajl_gen_map_open(json);
    put_member(json, "state", state_names[findings->signals[signal].state]);
    put_member(json, "reason", findings->signals[signal].reason);
    put_member(json, "remedy", findings->signals[signal].remedy);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_verification(yajl_gen json, const struct findings *findings) {
  const struct verification *verification = &findings->verification;
  put_string(json, "verification");
  yajl_gen_map_open(json);
  put_member(json, "verdict", verdict(findings));
  put_member(json, "reason", verification->count ? "" : verification->obstacle.reason);
  put_member(json, "remedy", verification->count ? "" : verification->obstacle.remedy);
  put_string(json, "checks");
  yajl_gen_array_open(json);
  for (size_t i = 0; i < verification->count; i++) {
    const struct check *check = &verification->checks[i];
    yajl_gen_map_open(json);
    put_member(json, "workload", workload_name(check->workload));
    put_member(json, "check", check->name);
    put_member(json, "outcome", outcome_names[check->outcome]);
    put_member(json, "detail", check->detail);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

static void print_piece(void *out, const char *text, size_t size) {
  fwrite(text, 1, size, out);
}

int findings_print_json(const struct findings *findings) {
  yajl_gen json = yajl_gen_alloc(NULL);
  if (!json)
    return -ENOMEM;
  yajl_gen_config(json, yajl_gen_beautify, 1);
  yajl_gen_config(json, yajl_gen_print_callback, print_piece, stdout);
  yajl_gen_map_open(json);
  put_member(json, "version", CPUSTALL_VERSION);
  put_member(json, "kernel", findings->system.release);
  put_member(json, "architecture", findings->system.machine);
  put_member(json, "cpu", findings->cpu);
  put_member(json, "target", findings->target);
  put_signals(json, findings);
  if (findings->verified)
    put_verification(json, findings);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}
