#include "unit.h"

#include "base/util.h"
#include "output/reports/stack_log.h"

#define SLICES 10
#define PROCESSES 3
#define FUNCTIONS 50
#define PERIOD 1000

/* What the stacks of a log add up to. */
struct sums {
  struct stack_counts by_cell[PROCESSES][SLICES];
  uint64_t by_function[FUNCTIONS], by_caller[2], hot;
};

static void count_stack(struct sums *sums, const struct profile_stack *stack, uint32_t slice) {
  sums->by_cell[stack->labels.process][slice].samples += stack->samples;
  sums->by_cell[stack->labels.process][slice].weight += stack->weight;
  sums->by_function[stack->frames[0]] += stack->weight;
  sums->by_caller[stack->frames[1] % 8 == 0] += stack->weight;
  if (stack->depth == 2)
    sums->hot += stack->weight;
}

/* Each slice has a hot stack, and `rare` that all differ. The last process is a quiet one. */
static void fill(struct stack_log *log, size_t rare, struct sums *ret) {
  struct profile profile;
  assert_int_equal(profile_init(&profile, MIB), 0);
  for (uint32_t function = 0, id; function < FUNCTIONS; function++)
    profile_add_frame(&profile, &(struct profile_frame){.function = function}, &id);
  uint64_t seed = 1;
  for (uint32_t slice = 0; slice < SLICES; slice++) {
    for (size_t i = 0; i <= rare; i++) {
      uint32_t frames[] = {unit_random(&seed) % FUNCTIONS, unit_random(&seed), i};
      struct profile_stack stack = {.labels.process = i % 1000 == 1 ? 2 : i % 2,
                                    .frames = frames,
                                    .depth = i ? 3 : 2,
                                    .samples = i ? 1 + unit_random(&seed) % 3 : 5000};
      stack.weight = stack.samples * PERIOD + i % 7;
      count_stack(ret, &stack, slice);
      assert_int_equal(stack_log_add(log, &profile, &stack), 0);
    }
    stack_log_close_slice(log, slice);
  }
  profile_deinit(&profile);
}

static struct sums add_up(const struct stack_log *log) {
  struct sums sums = {0};
  for (size_t row = 0; row < log->tallies.count; row++) {
    struct profile_stack stack = stack_log_at(log, row);
    assert_in_range(log->tallies.rows[row].slice, 0, SLICES - 1);
    count_stack(&sums, &stack, log->tallies.rows[row].slice);
  }
  return sums;
}

static void assert_within(uint64_t found, uint64_t truth, uint64_t percent) {
  assert_in_range(found, truth - truth * percent / 100, truth + truth * percent / 100);
}

UNIT_TEST(a_log_with_room_loses_nothing) {
  struct stack_log log;
  struct sums truth = {0};
  stack_log_init(&log);
  fill(&log, 100, &truth);
  assert_int_equal(tallies_thin(&log.tallies, SLICES * 101), 0);
  struct sums found = add_up(&log);
  assert_memory_equal(&found, &truth, sizeof truth);
  assert_false(log.tallies.resampled);
  stack_log_deinit(&log);
}

UNIT_TEST(resampling_keeps_totals_and_hot_stacks_and_estimates_the_rest) {
  struct stack_log log;
  struct sums truth = {0};
  stack_log_init(&log);
  fill(&log, 45000, &truth);
  assert_true(log.tallies.resampled && log.tallies.count < 300000);
  assert_int_equal(tallies_thin(&log.tallies, 20000), 0);
  assert_in_range(log.tallies.count, 19000, 20000);
  assert_int_equal(log.tallies.stacks.count, log.tallies.count);
  struct sums found = add_up(&log);
  assert_memory_equal(found.by_cell, truth.by_cell, sizeof truth.by_cell);
  assert_int_equal(found.hot, truth.hot);
  /* Drawn at random and not evenly, a function's 400 rows would be 5% out. */
  for (size_t function = 0; function < FUNCTIONS; function++)
    assert_within(found.by_function[function], truth.by_function[function], 2);
  assert_within(found.by_caller[1], truth.by_caller[1], 6);
  size_t quiet_rows = 0;
  for (size_t row = 0; row < log.tallies.count; row++)
    quiet_rows += stack_log_at(&log, row).labels.process == 2;
  assert_true(quiet_rows > 10 * log.tallies.count / 1000);
  stack_log_deinit(&log);
}

UNIT_TEST(with_too_few_rows_for_the_slices_each_process_keeps_its_total) {
  struct stack_log log;
  struct sums truth = {0};
  stack_log_init(&log);
  fill(&log, 100, &truth);
  assert_int_equal(tallies_thin(&log.tallies, 20), 0);
  assert_in_range(log.tallies.count, PROCESSES, 20);
  struct sums found = add_up(&log);
  for (size_t process = 0; process < PROCESSES; process++) {
    uint64_t difference = 0;
    for (size_t slice = 0; slice < SLICES; slice++)
      difference += found.by_cell[process][slice].weight - truth.by_cell[process][slice].weight;
    assert_int_equal(difference, 0);
  }
  stack_log_deinit(&log);
}

UNIT_MAIN(cmocka_unit_test(a_log_with_room_loses_nothing),
          cmocka_unit_test(resampling_keeps_totals_and_hot_stacks_and_estimates_the_rest),
          cmocka_unit_test(with_too_few_rows_for_the_slices_each_process_keeps_its_total))
