/* Made-up records about this very process, so that its own functions supply the names. */
#include "base/clock.h"
#include "base/drops.h"
#include "base/hash.h"
#include "dso/dso_file.h"
#include "stacks/address_space.h"
#include "stacks/proc_maps.h"
#include "stacks/stacks.h"
#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define NO_SUCH_PID 0x7f000000
#define USER ((uint64_t)PERF_CONTEXT_USER)
#define KERNEL ((uint64_t)PERF_CONTEXT_KERNEL)
#define INSIDE(function) ((uint64_t)(function) + 1)

static struct stacks *stacks;
static struct profile profile;
static uint32_t self;

static void begin(struct stacks_options options) {
  options.max_bytes = options.max_bytes ? options.max_bytes : 64 * MIB;
  options.own_processes = true;
  assert_int_equal(stacks_create(&options, &stacks), 0);
  assert_int_equal(profile_init(&profile, 16 * MIB), 0);
  self = (uint32_t)getpid();
}

static void end(void) {
  stacks_destroy(stacks, 60 * NS_PER_S);
  profile_deinit(&profile);
}

static void add(struct sample sample) {
  static unsigned count;
  char label[16]; /* makes each sample a stack of its own */
  snprintf(label, sizeof label, "%u", count++);
  sample.misc = sample.misc ? sample.misc : PERF_RECORD_MISC_USER;
  stacks_add(stacks, &sample, &(struct sample_labels){.event = "cpu", .weight = 1, .task = label},
             &profile);
}

/* "process: leaf caller ...", then "cut" if it is. */
static const char *last_stack(void) {
  static char text[4096];
  assert_true(profile.stacks.count);
  struct profile_stack stack = profile_stack_at(&profile, (uint32_t)profile.stacks.count - 1);
  char *at = text + sprintf(text, "%s:", profile_text(&profile, stack.labels.process));
  for (size_t i = 0; i < stack.depth; i++)
    at += sprintf(at, " %s",
                  profile_text(&profile, profile_frame_at(&profile, stack.frames[i]).function));
  sprintf(at, "%s", stack.labels.cut ? " cut" : "");
  return text;
}

static const char *stack_of(struct sample sample) {
  add(sample);
  stacks_flush(stacks, &profile, 0);
  return last_stack();
}

static void note_name(uint32_t pid, const char *name, bool exec) {
  stacks_note(stacks, &(struct record){.kind = RECORD_COMM, .comm = {pid, pid, exec, name}});
}

static void note_task(enum record_kind kind, uint32_t pid, uint32_t tid, uint32_t parent,
                      uint64_t seconds) {
  stacks_note(stacks, &(struct record){.kind = kind,
                                       .time_ns = seconds * NS_PER_S,
                                       .task = {pid, parent, tid, parent}});
}

static void note_mapping(struct mapping_record mapping) {
  mapping.executable = true;
  stacks_note(stacks, &(struct record){.kind = RECORD_MAPPING, .mapping = mapping});
}

/* Tells of this program's code as if `pid` had mapped it, under a path with `slashes` to spare. */
static void map_our_code(uint32_t pid, int slashes, const struct file_identity *identity) {
  struct proc_maps maps = {0};
  proc_maps_read(self, 0, MAPPINGS_MAX, &maps);
  for (size_t i = 0; i < maps.count; i++) {
    struct mapping_record mapping = maps.mappings[i].record;
    if (INSIDE(stacks_add) - mapping.start >= mapping.length)
      continue;
    char path[4096];
    memset(path, '/', (size_t)slashes);
    snprintf(path + slashes, sizeof path - (size_t)slashes, "%s", mapping.path);
    mapping.pid = pid;
    mapping.path = path;
    mapping.file = identity ? *identity : mapping.file;
    note_mapping(mapping);
  }
  proc_maps_deinit(&maps);
}

UNIT_TEST(mappings_cover_each_other_as_pages_would) {
  struct mapped_files files;
  mapped_files_init(&files, &(struct dsos){0}, false, MIB);
  struct address_spaces spaces = {.files = &files};
  struct address_space *space = NULL;
  uint64_t seed = 1, positions[256] = {0};
  for (uint64_t round = 1; round < 2000; round++) {
    uint64_t start = unit_random(&seed) % 240, before[256];
    struct mapping mapping = {
        .start = start,
        .end = start + 1 + unit_random(&seed) % 16,
        .position = round * 1000,
        .file = mapped_files_get(&files, DSO_FILE, "/x", &(struct file_identity){.inode = round})};
    struct address_space *shared = round % 2 ? address_space_share(space) : NULL;
    memcpy(before, positions, sizeof before);
    assert_int_equal(address_space_map(&spaces, &space, &mapping), 0);
    mapped_file_release(&files, mapping.file);
    for (uint64_t at = mapping.start; at < mapping.end; at++)
      positions[at] = mapping.position + at - start;
    for (uint64_t at = 0; at < ARRAY_LENGTH(positions); at++) {
      const struct mapping *now = address_space_find(space, at);
      const struct mapping *then = address_space_find(shared, at);
      assert_int_equal(now ? now->position + at - now->start : 0, positions[at]);
      assert_int_equal(then ? then->position + at - then->start : 0, shared ? before[at] : 0);
    }
    address_space_release(&spaces, shared);
  }
  address_space_release(&spaces, space);
  assert_int_equal(spaces.bytes + files.used_bytes, 0);
  mapped_files_deinit(&files);
}

UNIT_TEST(an_address_alone_is_a_whole_stack_in_each_new_profile) {
  begin((struct stacks_options){0});
  add((struct sample){.pid = self, .ip = INSIDE(stacks_note)});
  for (int i = 0; i < 2; i++) {
    assert_string_equal(stack_of((struct sample){.pid = self, .ip = INSIDE(stacks_add)}),
                        "test_stacks: stacks_add");
    profile_deinit(&profile);
    assert_int_equal(profile_init(&profile, MIB), 0);
  }
  assert_string_equal(stack_of((struct sample){.pid = NO_SUCH_PID, .ip = 8}),
                      "[unknown]: [unknown]");
  end();
}

UNIT_TEST(a_precise_address_corrects_the_top_of_the_stack) {
  begin((struct stacks_options){0});
  uint64_t chain[] = {USER, INSIDE(table_get), INSIDE(stacks_add), INSIDE(begin)};
  struct sample sample = {.pid = self, .chain = chain, .chain_length = ARRAY_LENGTH(chain)};
  sample.ip = INSIDE(table_get) + 1;
  assert_string_equal(stack_of(sample), "test_stacks: table_get stacks_add begin");
  sample.ip = INSIDE(stacks_add);
  assert_string_equal(stack_of(sample), "test_stacks: stacks_add begin");
  sample.ip = INSIDE(hash_u64);
  assert_string_equal(stack_of(sample), "test_stacks: hash_u64 table_get stacks_add begin");
  end();
}

UNIT_TEST(a_capture_is_named_only_where_build_ids_agree) {
  begin((struct stacks_options){.recorded = true});
  CLEANUP_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
  struct file_identity own;
  assert_int_equal(dso_file_read_build_id(stacks_symbolizer(stacks), fd, &own), 0);
  struct file_identity other = own;
  other.build_id[0]++;
  const struct file_identity *identities[] = {&own, &other, NULL};
  for (size_t i = 0; i < ARRAY_LENGTH(identities); i++) {
    note_name(self, "recorded", true);
    map_our_code(self, 0, identities[i]);
    const char *expected = i ? "recorded: test_stacks+0x" : "recorded: stacks_add";
    assert_memory_equal(stack_of((struct sample){.pid = self, .ip = INSIDE(stacks_add)}), expected,
                        strlen(expected));
  }
  end();
}

UNIT_TEST(kernel_threads_lose_their_numbers_and_a_foreign_kernel_its_names) {
  static const char *const names[][2] = {
      {"kworker/3:1-events", "kworker"}, {"jbd2/sda1-8", "jbd2"}, {"kswapd0", "kswapd"}};
  begin((struct stacks_options){.recorded = true});
  note_mapping((struct mapping_record){.kernel = true,
                                       .file_offset = 0xffffffff81000000,
                                       .file = {.build_id = {1}, .build_id_size = 20},
                                       .path = "[kernel.kallsyms]_text"});
  note_mapping((struct mapping_record){
      .kernel = true, .start = 0xffffffffc0000000, .length = 4096, .path = "/lib/ext4.ko"});
  uint64_t chain[] = {KERNEL, 0xffffffffc0000010, 0xffffffff81000101};
  struct sample sample = {
      .misc = PERF_RECORD_MISC_KERNEL, .ip = chain[1], .chain = chain, .chain_length = 3};
  assert_string_equal(stack_of(sample), "swapper: ext4.ko+0x10 [kernel]+0xffffffff81000100");
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
    note_name(sample.pid = 7, names[i][0], false);
    assert_int_equal(strcspn(stack_of(sample), ":"), strlen(names[i][1]));
    assert_memory_equal(last_stack(), names[i][1], strlen(names[i][1]));
  }
  sample = (struct sample){.misc = PERF_RECORD_MISC_GUEST_KERNEL, .pid = 7, .ip = chain[1]};
  assert_string_equal(stack_of(sample), "kswapd0: [guest]");
  end();
}

UNIT_TEST(a_kernel_thread_born_later_has_its_own_name) {
  begin((struct stacks_options){0});
  const uint32_t kthreadd = NO_SUCH_PID, child = NO_SUCH_PID + 1;
  note_name(kthreadd, "kthreadd", false);
  note_task(RECORD_FORK, child, child, kthreadd, 1);
  note_name(child, "ksoftirqd/7", false);
  assert_string_equal(
      stack_of((struct sample){.misc = PERF_RECORD_MISC_KERNEL, .pid = child, .ip = 8}),
      "ksoftirqd: [kernel]");
  end();
}

UNIT_TEST(mappings_are_read_again_after_a_loss) {
  begin((struct stacks_options){0});
  struct sample sample = {.pid = self, .ip = INSIDE(stacks_add)};
  note_name(self, "before", true);
  note_mapping((struct mapping_record){
      .pid = self, .start = sample.ip - 1, .length = 16, .path = "/gone.so"});
  assert_string_equal(stack_of(sample), "before: gone.so");
  stacks_note(stacks, &(struct record){.kind = RECORD_LOST});
  assert_string_equal(stack_of(sample), "test_stacks: stacks_add");
  end();
}

UNIT_TEST(a_process_lasts_as_long_as_its_threads_and_a_reused_pid_starts_afresh) {
  begin((struct stacks_options){0});
  struct sample sample = {.pid = NO_SUCH_PID, .ip = INSIDE(stacks_add)};
  note_name(sample.pid, "first", true);
  map_our_code(sample.pid, 0, NULL);
  note_task(RECORD_FORK, sample.pid, sample.pid + 1, sample.pid, 1);
  note_task(RECORD_EXIT, sample.pid, sample.pid, 1, 1);
  note_task(RECORD_FORK, sample.pid + 2, sample.pid + 2, 1, 10);
  assert_string_equal(stack_of(sample), "first: stacks_add");
  note_task(RECORD_EXIT, sample.pid, sample.pid + 1, 1, 10);
  assert_string_equal(stack_of(sample), "first: stacks_add");
  note_name(sample.pid + 2, "second", true);
  note_task(RECORD_FORK, sample.pid, sample.pid, sample.pid + 2, 10);
  assert_string_equal(stack_of(sample), "second: [unknown]");
  end();
}

UNIT_TEST(memory_stays_under_the_cap_as_processes_and_files_pile_up) {
  const size_t cap = 4 * MIB;
  begin((struct stacks_options){.max_bytes = cap});
  uint64_t dropped = drops_total(DROP_PROCESSES);
  for (uint32_t i = 0; i < 150; i++) {
    note_name(NO_SUCH_PID + i, "many", true);
    map_our_code(NO_SUCH_PID + i, (int)i, NULL);
    assert_string_equal(stack_of((struct sample){.pid = NO_SUCH_PID + i, .ip = INSIDE(stacks_add)}),
                        "many: stacks_add");
    stacks_service(stacks, &profile);
    assert_in_range(stacks_bytes(stacks), 1, cap);
  }
  for (uint32_t i = 0; i < 50000; i++) {
    note_task(RECORD_FORK, NO_SUCH_PID + 1000 + i, NO_SUCH_PID + 1000 + i, 1, 0);
    assert_in_range(stacks_bytes(stacks), 1, cap);
  }
  assert_true(drops_total(DROP_PROCESSES) > dropped);
  char path[4000] = {0};
  memset(path, '/', sizeof path - 1);
  for (uint64_t i = 1; i < MAPPINGS_MAX; i++) {
    note_mapping((struct mapping_record){
        .pid = NO_SUCH_PID, .start = i, .length = 1, .file = {.inode = i}, .path = path});
    assert_in_range(stacks_bytes(stacks), 1, cap);
  }
  end();
}

UNIT_TEST(a_stack_can_be_weighed_after_it_was_taken) {
  begin((struct stacks_options){0});
  struct sample sample = {.misc = PERF_RECORD_MISC_USER, .pid = self, .ip = INSIDE(stacks_add)};
  struct sample_labels labels = {
      .event = "wait", .weight = 5, .innermost = (const char *[]){"[lock]", NULL}, .keep_as = 7};
  assert_int_equal(stacks_add_weight(stacks, &labels, &profile), -ENOENT);
  stacks_add(stacks, &sample, &labels, &profile);
  stacks_flush(stacks, &profile, 0);
  labels.weight = 20;
  assert_int_equal(stacks_add_weight(stacks, &labels, &profile), 0);
  stacks_flush(stacks, &profile, 0);
  assert_string_equal(last_stack(), "test_stacks: [lock] stacks_add");
  assert_int_equal(profile.stacks.count, 1);
  assert_int_equal(profile_stack_at(&profile, 0).weight, 25);
  end();
}

UNIT_TEST(given_frames_go_inside_and_outside_the_sampled_one) {
  begin((struct stacks_options){.use_workers = true});
  struct sample sample = {.misc = PERF_RECORD_MISC_USER, .pid = self, .ip = INSIDE(stacks_add)};
  char inner[] = "[lock]", outer[] = "[short wait]";
  struct sample_labels labels = {
      .event = "wait", .innermost = (const char *[]){"futex", inner, NULL}, .outermost = outer};
  stacks_add(stacks, &sample, &labels, &profile);
  memset(inner, 'x', strlen(inner));
  memset(outer, 'x', strlen(outer));
  stacks_finish(stacks, &profile, 60 * NS_PER_S);
  assert_string_equal(last_stack(), "test_stacks: futex [lock] stacks_add [short wait]");
  end();
}

UNIT_TEST(a_sample_waits_for_its_file_and_outlasts_its_process) {
  begin((struct stacks_options){.use_workers = true});
  note_name(NO_SUCH_PID, "before", true);
  map_our_code(NO_SUCH_PID, 0, NULL);
  add((struct sample){.pid = NO_SUCH_PID, .ip = INSIDE(stacks_add)});
  note_name(NO_SUCH_PID, "after", true);
  stacks_finish(stacks, &profile, 60 * NS_PER_S);
  assert_string_equal(last_stack(), "before: stacks_add");
  end();
}

/* Until stacks_service is called, no job is delivered. */
UNIT_TEST(a_full_queue_costs_names_but_no_samples) {
  begin((struct stacks_options){.use_workers = true, .max_bytes = 4 * MIB});
  uint64_t unwaited = drops_total(DROP_UNWAITED_SAMPLES);
  note_name(NO_SUCH_PID, "stuck", true);
  map_our_code(NO_SUCH_PID, 0, NULL);
  for (uint32_t i = 0; i < 4000; i++)
    add((struct sample){.pid = NO_SUCH_PID, .ip = INSIDE(stacks_add)});
  assert_in_range(stacks_bytes(stacks), 1, 4 * MIB);
  assert_in_range(drops_total(DROP_UNWAITED_SAMPLES) - unwaited, 1, 3999);
  stacks_finish(stacks, &profile, 60 * NS_PER_S);
  assert_int_equal(profile.events[0].samples, 4000);
  end();
}

UNIT_MAIN(cmocka_unit_test(mappings_cover_each_other_as_pages_would),
          cmocka_unit_test(an_address_alone_is_a_whole_stack_in_each_new_profile),
          cmocka_unit_test(a_precise_address_corrects_the_top_of_the_stack),
          cmocka_unit_test(a_capture_is_named_only_where_build_ids_agree),
          cmocka_unit_test(kernel_threads_lose_their_numbers_and_a_foreign_kernel_its_names),
          cmocka_unit_test(a_kernel_thread_born_later_has_its_own_name),
          cmocka_unit_test(mappings_are_read_again_after_a_loss),
          cmocka_unit_test(a_process_lasts_as_long_as_its_threads_and_a_reused_pid_starts_afresh),
          cmocka_unit_test(memory_stays_under_the_cap_as_processes_and_files_pile_up),
          cmocka_unit_test(a_stack_can_be_weighed_after_it_was_taken),
          cmocka_unit_test(given_frames_go_inside_and_outside_the_sampled_one),
          cmocka_unit_test(a_sample_waits_for_its_file_and_outlasts_its_process),
          cmocka_unit_test(a_full_queue_costs_names_but_no_samples))
