#include "unit.h"

#include "monitor/sampler.h"

/* Returns how many of them the recording got. */
static uint64_t take(enum sampler_kind kind, uint32_t type, struct sample sample) {
  struct options options = {0};
  struct sampler_plan plan = {.options = &options};
  struct sampler sampler;
  sampler_init(&sampler, kind, "cpu", &plan, 0);
  sampler.attr.type = type;
  struct analysis *analysis;
  assert_int_equal(
      analysis_create(&(struct analysis_options){.recording_max_bytes = MIB}, &analysis), 0);
  sampler_take_record(&sampler, &(struct record){.kind = RECORD_SAMPLE, .sample = sample},
                      analysis);
  uint64_t samples = analysis_recording(analysis)->samples;
  analysis_destroy(analysis);
  return samples;
}

UNIT_TEST(cycles_of_the_idle_task_are_no_cpu_time) {
  const uint64_t registers[1] = {0};
  assert_int_equal(take(SAMPLER_CPU, PERF_TYPE_RAW, (struct sample){.pid = 0}), 0);
  assert_int_equal(take(SAMPLER_CPU, PERF_TYPE_RAW, (struct sample){.pid = 2}), 1);
  /* A process outside our pid namespace has pid 0 too. */
  assert_int_equal(take(SAMPLER_CPU, PERF_TYPE_RAW, (struct sample){.registers = registers}), 1);
  assert_int_equal(take(SAMPLER_EVENT, PERF_TYPE_RAW, (struct sample){.pid = 0}), 1);
}

UNIT_MAIN(cmocka_unit_test(cycles_of_the_idle_task_are_no_cpu_time))
