#include "cli/findings.h"

#include "output/reports/names.h"
#include "output/snapshots/json.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

static const char *const state_names[] = {[FEATURE_OFF] = "off",
                                          [FEATURE_UNSUPPORTED] = "unsupported",
                                          [FEATURE_BROKEN] = "broken",
                                          [FEATURE_WORKING] = "working"};
static const char *const outcome_names[] = {
    [OUTCOME_PASSED] = "passed", [OUTCOME_FAILED] = "failed", [OUTCOME_SKIPPED] = "skipped"};

/* Snapshots are not tried: the daemon's own are looked at. */
static bool is_diagnosed(enum feature_kind feature) {
  return feature != FEATURE_SNAPSHOTS;
}

static const char *state_of(const struct daemon_finding *finding) {
  return finding->unknown ? "unknown" : state_names[finding->diagnosis.state];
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

static void print_diagnosis(const char *name, const char *state,
                            const struct diagnosis *diagnosis) {
  printf("%-10s %-12s %s\n", name, state, diagnosis->reason);
  if (diagnosis->remedy[0])
    printf("%-10s %-12s %s\n", "", "remedy:", diagnosis->remedy);
}

static void print_jit_hint(const struct jit_hint *hint) {
  struct diagnosis diagnosis;
  if (hint->processes == 1)
    diagnosis_set(&diagnosis, FEATURE_BROKEN, "pid %d lists no compiled code", hint->first_pid);
  else
    diagnosis_set(&diagnosis, FEATURE_BROKEN,
                  "%zu processes, such as pid %d, list no compiled code", hint->processes,
                  hint->first_pid);
  diagnosis_set_remedy(&diagnosis, "%s", hint->remedy);
  print_diagnosis(hint->runtime, "no names", &diagnosis);
}

void findings_print_text(const struct findings *findings) {
  const struct utsname *system = &findings->system;
  printf("cpustall %s on %s %s, %s\nCPU: %s\nSettings: %s\nTarget: %s\n\n", CPUSTALL_VERSION,
         system->sysname, system->release, system->machine, findings->cpu,
         findings->config ? findings->config : "the defaults", findings->target);
  for (enum feature_kind feature = 0; feature < FEATURE_COUNT; feature++) {
    const struct diagnosis *diagnosis = &findings->features[feature];
    if (is_diagnosed(feature))
      print_diagnosis(feature_name(feature), state_names[diagnosis->state], diagnosis);
  }
  print_diagnosis("python", state_names[findings->python.state], &findings->python);
  for (size_t i = 0; i < findings->jits.count; i++)
    print_jit_hint(&findings->jits.items[i]);
  const struct daemon_status *daemon = &findings->daemon;
  printf("\n");
  print_diagnosis("collectd", state_of(&daemon->process), &daemon->process.diagnosis);
  print_diagnosis("snapshots", state_of(&daemon->snapshots), &daemon->snapshots.diagnosis);
  if (findings->verified)
    print_verification(findings);
}

/* The text may quote a path, which need not be UTF-8. */
static void put_member(yajl_gen json, const char *key, const char *text) {
  char escaped[4 * PATH_MAX];
  name_escape(text, escaped, sizeof escaped);
  json_string(json, key);
  if (text[0])
    json_string(json, escaped);
  else
    yajl_gen_null(json);
}

/* Null for 0. */
static void put_number(yajl_gen json, const char *key, long long number) {
  json_string(json, key);
  if (number)
    yajl_gen_integer(json, number);
  else
    yajl_gen_null(json);
}

static void put_diagnosis(yajl_gen json, const char *state, const struct diagnosis *diagnosis) {
  put_member(json, "state", state);
  put_member(json, "reason", diagnosis->reason);
  put_member(json, "remedy", diagnosis->remedy);
}

static void put_features(yajl_gen json, const struct findings *findings) {
  json_member_open_map(json, "signals");
  for (enum feature_kind feature = 0; feature < FEATURE_COUNT; feature++) {
    if (!is_diagnosed(feature))
      continue;
    json_member_open_map(json, feature_name(feature));
    put_diagnosis(json, state_names[findings->features[feature].state],
                  &findings->features[feature]);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_daemon(yajl_gen json, const struct daemon_status *daemon) {
  json_member_open_map(json, "collectd");
  put_diagnosis(json, state_of(&daemon->process), &daemon->process.diagnosis);
  put_number(json, "pid", daemon->pid);
  yajl_gen_map_close(json);
  json_member_open_map(json, "snapshots");
  put_diagnosis(json, state_of(&daemon->snapshots), &daemon->snapshots.diagnosis);
  put_number(json, "last_stored", daemon->last_snapshot_s);
  yajl_gen_map_close(json);
}

static void put_jit_hints(yajl_gen json, const struct jit_hints *hints) {
  json_member_open_array(json, "unnamed_jits");
  for (const struct jit_hint *hint = hints->items; hint < hints->items + hints->count; hint++) {
    yajl_gen_map_open(json);
    put_member(json, "runtime", hint->runtime);
    put_number(json, "processes", (long long)hint->processes);
    put_number(json, "pid", hint->first_pid);
    put_member(json, "remedy", hint->remedy);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static void put_verification(yajl_gen json, const struct findings *findings) {
  const struct verification *verification = &findings->verification;
  json_member_open_map(json, "verification");
  put_member(json, "verdict", verdict(findings));
  put_member(json, "reason", verification->count ? "" : verification->obstacle.reason);
  put_member(json, "remedy", verification->count ? "" : verification->obstacle.remedy);
  json_member_open_array(json, "checks");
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
  put_member(json, "config", findings->config ? findings->config : "");
  put_member(json, "target", findings->target);
  put_features(json, findings);
  json_member_open_map(json, "python");
  put_diagnosis(json, state_names[findings->python.state], &findings->python);
  yajl_gen_map_close(json);
  put_jit_hints(json, &findings->jits);
  put_daemon(json, &findings->daemon);
  if (findings->verified)
    put_verification(json, findings);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}
