#include "unit.h"

#include "base/clock.h"
#include "base/drops.h"
#include "tasks/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define SLOW_NS (100 * NS_PER_MS)
#define TID 7

static struct region *open_region(struct view *ret) {
  CLEANUP_CLOSE int fd = memfd_create("test", MFD_ALLOW_SEALING);
  assert_int_equal(ftruncate(fd, sizeof(struct region)), 0);
  assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), 0);
  assert_int_equal(write(fd, &(uint64_t){REGION_MAGIC}, 8), 8);
  assert_int_equal(view_open(ret, fd), 0);
  assert_int_equal(view_seal_memory(fd), 0);
  assert_int_equal(view_start(ret, SLOW_NS), 0);
  memset(ret->region->blocks, 0, 2 * REGION_ROWS * sizeof(struct region_block));
  return ret->region;
}

static void add_task(struct region *region, uint64_t duration_ns, uint64_t now_ns) {
  struct region_place place = region_place_of(duration_ns);
  struct region_block *block = &region->blocks[2 * place.row + (duration_ns > SLOW_NS)];
  region->header.block_count = 2 * REGION_ROWS;
  block->label = region_label(REGION_FIRST_NAME, (uint8_t)place.row);
  block->cells[place.cell] += place.addend;
  block->max_ns = LARGER(block->max_ns, duration_ns);
  block->since_ns = now_ns;
}

static void add_to_histogram(uint8_t name, const struct batch *batch, void *histogram) {
  assert_int_equal(name, REGION_FIRST_NAME);
  batch_add_to(batch, histogram);
}

static uint64_t random_duration_ns(uint64_t *seed) {
  uint64_t power = UINT64_C(1) << unit_random(seed) % 52;
  switch (unit_random(seed) % 3) {
  case 0:
    return power + unit_random(seed) % 2;
  case 1:
    return SLOW_NS - 2 + unit_random(seed) % 5;
  default:
    return 1 + unit_random(seed) % power;
  }
}

UNIT_TEST(a_region_yields_the_histogram_of_its_tasks_once) {
  struct view view;
  struct region *region = open_region(&view);
  uint64_t seed = 1;
  for (int round = 0; round < 200; round++) {
    struct histogram expected = {0}, taken = {0};
    for (uint64_t left = unit_random(&seed) % 500; left; left--) {
      uint64_t duration_ns = random_duration_ns(&seed);
      add_task(region, duration_ns, 0);
      histogram_add(&expected, duration_ns, 1);
      expected.slow_samples += duration_ns > SLOW_NS;
    }
    view_take(&view, SLOW_NS, add_to_histogram, &taken);
    taken.weighted_sum = expected.weighted_sum;
    assert_memory_equal(&taken, &expected, sizeof taken);
  }
  view_close(&view);
}

UNIT_TEST(the_offsets_of_a_full_cell_never_reach_its_count) {
  for (unsigned row = 0; row < REGION_ROWS; row++) {
    uint64_t longest_ns = region_cell_shortest_ns(row, REGION_CELLS) - 1;
    uint64_t count = UINT64_MAX >> region_count_shift(row), cells[REGION_CELLS] = {0};
    struct region_place place = region_place_of(longest_ns);
    assert_int_equal(place.row, row);
    cells[place.cell] = place.addend * count;
    struct batch batch;
    assert_true(batch_decode(row, cells, longest_ns, SLOW_NS, &batch));
    assert_int_equal(batch.count, count);
    assert_int_equal(batch.sum_ns, count * longest_ns);
  }
  assert_int_equal(region_place_of(REGION_LONGEST_NS).row, REGION_ROWS - 1);
}

UNIT_TEST(a_maximum_that_fits_no_task_gives_way_to_the_top_cell) {
  struct region_place place = region_place_of(1000000);
  uint64_t cells[REGION_CELLS] = {0};
  cells[place.cell] = place.addend;
  struct batch batch;
  for (uint64_t max_ns = 1; max_ns; max_ns <<= 7) {
    assert_true(batch_decode(place.row, cells, max_ns, SLOW_NS, &batch));
    assert_int_equal(batch.max_ns, 1000000);
  }
  cells[place.cell] += UINT64_C(1) << region_row_shift(place.row);
  assert_false(batch_decode(place.row, cells, 1, SLOW_NS, &batch));
}

UNIT_TEST(a_backlog_may_be_as_old_as_the_last_interval_and_a_restart) {
  struct view view;
  struct region *region = open_region(&view);
  add_task(region, 100, 1000 * NS_PER_S);
  add_task(region, 10000, 1002 * NS_PER_S);
  view_rest(&view, 60 * NS_PER_S);
  uint64_t missed = drops_total(DROP_MISSED_TASKS);
  view_drop_backlog(&view, 1091 * NS_PER_S);
  struct histogram taken = {0};
  view_take(&view, SLOW_NS, add_to_histogram, &taken);
  assert_int_equal(taken.sum, 10000);
  assert_int_equal(drops_total(DROP_MISSED_TASKS) - missed, 1);
  view_close(&view);
}

static size_t residency_checks;
static bool hiding_residency;

int mincore(void *start, size_t size, unsigned char *ret) {
  residency_checks++;
  int result = (int)syscall(SYS_mincore, start, size, ret);
  *ret |= hiding_residency;
  return result;
}

UNIT_TEST(holes_cost_a_check_for_each_page_and_not_each_block) {
  struct view view;
  struct region *region = open_region(&view);
  region->header.block_count = REGION_BLOCKS;
  residency_checks = 0;
  assert_int_equal(view_take(&view, SLOW_NS, NULL, NULL), REGION_BLOCKS);
  assert_in_range(residency_checks, 1, sizeof region->blocks / 4096 + 4);
  view_close(&view);
}

/* Change i is at start_ns + 10 i, in a ring of two pages that lie in reverse order. */
static void write_changes(struct region *region, uint64_t start_ns, uint32_t count) {
  const uint32_t size = 2 * REGION_PAGE_CHANGES;
  region->header.thread_count = 1;
  region->tids[0] = TID;
  region->threads[0].since_ns = start_ns - 5;
  region->threads[0].pages[0] = 1;
  for (uint32_t i = 0; i < count; i++)
    region->pages[i % size < REGION_PAGE_CHANGES][i % REGION_PAGE_CHANGES] =
        region_change(start_ns + 10 * i, (uint8_t)i);
  region->threads[0].cursor = (uint64_t)SMALLER(count, size) << 32 | ((count - 1) % size + 1);
}

UNIT_TEST(a_time_finds_its_task_wherever_the_ring_and_the_clock_wrap) {
  static const uint32_t counts[] = {1, 511, 513, 1024, 1025, 1700, 2048};
  const uint64_t start_ns = (UINT64_C(1) << 56) - 9000;
  struct view view;
  struct region *region = open_region(&view);
  for (size_t c = 0; c < ARRAY_LENGTH(counts); c++) {
    write_changes(region, start_ns, counts[c]);
    for (uint32_t i = 0; i < counts[c]; i++) {
      int expected = i + 2 * REGION_PAGE_CHANGES < counts[c] ? -ESTALE : (uint8_t)i;
      assert_int_equal(view_task_at(&view, TID, start_ns + 10 * i), expected);
      assert_int_equal(view_task_at(&view, TID, start_ns + 10 * i + 9), expected);
    }
    assert_int_equal(view_task_at(&view, TID, start_ns - 6), -ENOENT);
    assert_int_equal(view_task_at(&view, TID + 1, start_ns), -ENOENT);
  }
  view_close(&view);
}

/* Pages past the end of a file raise SIGBUS, as holes do with no memory left to commit. */
static void make_unsuppliable(struct region *region, size_t start) {
  CLEANUP_CLOSE int empty = memfd_create("empty", 0);
  start -= start % (size_t)getpagesize();
  assert_ptr_not_equal(mmap((char *)region + start, sizeof *region - start, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_FIXED, empty, 0),
                       MAP_FAILED);
}

UNIT_TEST(a_page_that_the_kernel_cannot_supply_is_never_touched) {
  struct view view;
  struct region *region = open_region(&view);
  if (madvise(region, 1, MADV_POPULATE_READ) < 0)
    skip();
  add_task(region, 100, 0);
  write_changes(region, 1000, 10);
  hiding_residency = true;
  make_unsuppliable(region, offsetof(struct region, blocks));
  struct histogram taken = {0};
  view_take(&view, SLOW_NS, add_to_histogram, &taken);
  assert_int_equal(taken.samples, 0);
  assert_int_equal(view_task_at(&view, TID, 1000), -ESTALE);

  make_unsuppliable(region, 0);
  char name[REGION_NAME_SIZE];
  assert_false(view_name(&view, REGION_FIRST_NAME, name));
  assert_int_equal(view_take(&view, SLOW_NS, add_to_histogram, &taken), 0);
  assert_int_equal(view_drop_backlog(&view, 0), 0);
  assert_int_equal(view_task_at(&view, TID, 1000), -ENOENT);
  assert_int_equal(view_start(&view, SLOW_NS), -EPROTO);
  view_ask_for_check(&view);
  view_rest(&view, 1);
  hiding_residency = false;
  view_close(&view);
}

UNIT_TEST(a_sample_after_a_client_left_is_not_its_own) {
  static struct task_names names;
  struct client client = {.user = user_create(1, 1), .left_ns = 2000};
  struct region *region = open_region(&client.view);
  write_changes(region, 1000, REGION_FIRST_NAME + 1);
  snprintf(region->names[REGION_FIRST_NAME], REGION_NAME_SIZE, "a.\033b");
  const char *name;
  assert_int_equal(client_task_at(&client, &names, TID, 2000, 1, &name), 0);
  assert_string_equal(name, "a.?b");
  assert_int_equal(client_task_at(&client, &names, TID, 2001, 1, &name), -ENOENT);
  view_close(&client.view);
  user_destroy(client.user);
}

static bool gets_a_place(struct task_names *names, int number, uid_t user, uint64_t now_ns) {
  char text[16];
  snprintf(text, sizeof text, "n%d", number);
  return task_names_add(names, text, user, now_ns) != TASK_NAME_OTHER;
}

UNIT_TEST(names_are_capped_by_user_and_in_all_until_they_fall_idle) {
  static struct task_names names;
  const uint64_t hour_ns = 3600 * NS_PER_S;
  for (int i = 0; i < TASK_NAMES_MAX; i++) {
    assert_true(gets_a_place(&names, i, i / TASK_NAMES_PER_USER, 1));
    assert_true(i < TASK_NAMES_PER_USER || !gets_a_place(&names, -1, 0, 1));
  }
  assert_false(gets_a_place(&names, -1, 99, 1));
  uint16_t kept = task_names_add(&names, "n0", 99, hour_ns);
  task_names_expire(&names, hour_ns + 2);
  assert_true(gets_a_place(&names, -1, 0, hour_ns + 2));
  assert_string_equal(task_names_text(&names, kept), "n0");
}

UNIT_TEST(a_user_who_overspends_waits_and_cannot_escape_the_debt) {
  struct user *user = user_create(1, 0);
  user_charge(user, (size_t)user->work_left + 1000);
  assert_false(user_has_work_left(user, NS_PER_MS));
  assert_true(user_has_work_left(user, NS_PER_S));
  assert_false(user_is_idle(user, NS_PER_S));
  assert_true(user_is_idle(user, 60 * NS_PER_S));
  user_destroy(user);
}

UNIT_MAIN(cmocka_unit_test(a_region_yields_the_histogram_of_its_tasks_once),
          cmocka_unit_test(the_offsets_of_a_full_cell_never_reach_its_count),
          cmocka_unit_test(a_maximum_that_fits_no_task_gives_way_to_the_top_cell),
          cmocka_unit_test(a_backlog_may_be_as_old_as_the_last_interval_and_a_restart),
          cmocka_unit_test(holes_cost_a_check_for_each_page_and_not_each_block),
          cmocka_unit_test(a_time_finds_its_task_wherever_the_ring_and_the_clock_wrap),
          cmocka_unit_test(a_page_that_the_kernel_cannot_supply_is_never_touched),
          cmocka_unit_test(a_sample_after_a_client_left_is_not_its_own),
          cmocka_unit_test(names_are_capped_by_user_and_in_all_until_they_fall_idle),
          cmocka_unit_test(a_user_who_overspends_waits_and_cannot_escape_the_debt))
