/* What a live JVM cannot be made to do on cue. tests/system/test_java.py has the real ones. */
#include "unit.h"

#include "base/clock.h"
#include "jvm_image.h"
#include "runtimes/jvm/jvm.h"

#include <poll.h>
#include <semaphore.h>
#include <stdio.h>

#define CALLERS "app.Main$$Lambda.run app.Caller.outer app.Main.main"
#define WHOLE "app.Leaf.step app.Leaf.work " CALLERS

static struct jvm_scene scene;
static struct jvm_reader reader;

static void start(uint32_t version) {
  scene_init(&scene, version);
  image_open(&scene.image, &reader);
}

static void finish(void) {
  jvm_reader_deinit(&reader);
  image_deinit(&scene.image);
}

/* The names, innermost first, and "..." if the walk did not reach native code. */
static const char *walk(uint64_t sampled_ms, uint64_t read_ms) {
  static char text[1024];
  scene.sample.time_ns = sampled_ms * NS_PER_MS;
  assert_int_equal(jvm_reader_prepare(&reader, scene.image.symbols, read_ms * NS_PER_MS), 0);
  struct jvm_frames frames;
  jvm_walk(&reader, &scene.sample, &frames);
  FILE *out = fmemopen(text, sizeof text, "w");
  fputs("", out);
  for (size_t i = 0; i < frames.depth; i++)
    fprintf(out, i ? " %s" : "%s", jvm_reader_name(&reader, frames.names[i]));
  if (frames.end == JVM_WALK_NATIVE)
    assert_int_equal(frames.caller.pc, IMAGE_NATIVE_PC);
  else
    fputs("...", out);
  fclose(out);
  return text;
}

static void replace_nmethod(unsigned place) {
  image_nmethod(&scene.image, place, 9, image_method(&scene.image, "New", "outer"),
                image_method(&scene.image, "New", "inner"));
}

UNIT_TEST(inlined_compiled_and_interpreted_frames_lead_to_native_code) {
  for (uint32_t version = 21; version <= 25; version += 4) {
    start(version);
    assert_string_equal(walk(100, 200), WHOLE);
    finish();
  }
}

UNIT_TEST(a_deoptimised_frame_is_named_by_the_address_that_it_keeps) {
  start(21);
  scene.stack[6] = scene.stack[5];
  scene.stack[5] = scene.caller + IMAGE_DEOPT_OFFSET;
  assert_string_equal(walk(100, 200), WHOLE);
  finish();
}

UNIT_TEST(an_address_that_follows_no_call_is_no_caller) {
  start(21);
  assert_string_equal(walk(100, 200), WHOLE);
  scene.stack[5]++;
  assert_string_equal(walk(300, 400), "app.Leaf.step app.Leaf.work...");
  finish();
}

UNIT_TEST(new_code_that_does_not_fit_its_frame_is_not_named) {
  start(21);
  scene.stack[5]++;
  scene.sample.stack_size = 8 * KIB;
  CLEANUP_FREE uint8_t *stack = calloc(1, scene.sample.stack_size);
  memcpy(stack, scene.stack, sizeof scene.stack);
  scene.sample.stack = stack;
  assert_string_equal(walk(100, 200), "...");
  finish();
}

UNIT_TEST(a_sample_from_around_a_replacement_gets_neither_name) {
  start(21);
  assert_string_equal(walk(100, 200), WHOLE);
  replace_nmethod(3);
  assert_string_equal(walk(300, 400), "...");
  assert_string_equal(walk(500, 600), "New.inner New.outer " CALLERS);
  finish();
}

UNIT_TEST(callers_are_read_again_when_their_lease_ends) {
  start(21);
  assert_string_equal(walk(100, 200), WHOLE);
  replace_nmethod(2);
  image_name_method(&scene.image, scene.main_method, "New", "main");
  assert_string_equal(walk(1300, 1400), "app.Leaf.step app.Leaf.work New.inner New.outer New.main");
  finish();
}

UNIT_TEST(an_interpreted_frame_of_another_class_is_not_named) {
  start(21);
  scene.stack[IMAGE_INTERPRETED_FP - 6] += 8;
  assert_string_equal(walk(100, 200),
                      "app.Leaf.step app.Leaf.work app.Main$$Lambda.run app.Caller.outer...");
  finish();
}

UNIT_TEST(what_was_seen_lately_outlasts_the_process) {
  start(21);
  assert_string_equal(walk(100, 200), WHOLE);
  assert_int_equal(ftruncate(scene.image.fd, 0), 0);
  assert_string_equal(walk(300, 400), WHOLE);
  assert_string_equal(walk(1300, 1400), WHOLE);
  assert_string_equal(walk(5000, 5100), "...");
  finish();
}

UNIT_TEST(a_word_that_is_pushed_for_a_moment_is_no_return_address) {
  start(21);
  uint64_t old_return = scene.stack[11];
  memmove(scene.stack + 1, scene.stack, sizeof scene.stack - sizeof scene.stack[0]);
  scene.stack[0] = old_return;
  scene.sample.stack_address -= 8;
  scene.sample.registers.sp -= 8;
  memcpy(scene.image.bytes + scene.sample.registers.pc, "\x48\x8f\x44\x24\x10", 5);
  assert_string_equal(walk(100, 200), WHOLE);
  finish();
}

UNIT_TEST(a_full_cache_gives_up_its_leaves_before_its_callers) {
  start(21);
  scene.sample.registers.pc = scene.leaf + IMAGE_CODE_OFFSET;
  assert_string_equal(walk(100, 200), WHOLE);
  reader.max_bytes = jvm_reader_bytes(&reader) * 5 / 4;
  image_name_method(&scene.image, scene.main_method, "Read", "again");
  for (int i = 1; i < IMAGE_RETURN_OFFSET - IMAGE_CODE_OFFSET; i++) {
    scene.sample.registers.pc++;
    assert_string_equal(walk(100, 200), WHOLE);
    assert_in_range(jvm_reader_bytes(&reader), 1, reader.max_bytes + 256);
  }
  reader.max_bytes = 1;
  assert_non_null(strstr(walk(100, 200), "Read.again"));
  finish();
}

UNIT_TEST(scopes_that_run_in_a_circle_end) {
  start(21);
  memcpy(scene.image.bytes + scene.caller + IMAGE_TABLES_OFFSET + 16 + 1, (uint8_t[]){2, 3}, 2);
  assert_null(strstr(walk(100, 200), "Lambda"));
  finish();
}

UNIT_TEST(a_jvm_is_refused_for_its_version_and_awaited_while_it_starts) {
  start(22);
  assert_int_equal(jvm_reader_prepare(&reader, scene.image.symbols, 1), -ENOTSUP);
  assert_int_equal(reader.layout.version, 22);
  finish();
  start(21);
  image_put(&scene.image, IMAGE_CALL_STUB_RETURN, 0, 8);
  assert_int_equal(jvm_reader_prepare(&reader, scene.image.symbols, 1), -EAGAIN);
  image_put(&scene.image, IMAGE_CALL_STUB_RETURN, scene.stack[IMAGE_INTERPRETED_FP + 1], 8);
  assert_string_equal(walk(100, 200), WHOLE);
  finish();
}

static sem_t go_on;

static void hang(struct job *job) {
  (void)job;
  sem_wait(&go_on);
}

static void ignore_delivery(struct delivered_job *job) {
  (void)job;
}

static void ignore_job(struct job *job) {
  (void)job;
}

/* A sample that is given up at once, as one that has waited too long is. */
static enum runtime_step first_answer(void *jvm, uint64_t time_ns) {
  void *memo = NULL;
  struct stack_walk empty = {0};
  struct runtime_frame frame = {
      .time_ns = time_ns, .walk = &empty, .may_wait = true, .memo = &memo};
  enum runtime_step answer = jvm_runtime.step(jvm, &frame);
  jvm_runtime.forget(memo);
  return answer;
}

UNIT_TEST(samples_stop_waiting_for_a_reader_that_hangs) {
  if (NATIVE_MACHINE != EM_X86_64)
    skip();
  struct jobs jobs = {0};
  struct delivered_job hanging = {.job = {.run = hang, .destroy = ignore_job},
                                  .deliver = ignore_delivery};
  sem_init(&go_on, 0, 0);
  assert_int_equal(worker_create("test", 8, &jobs.worker), 0);
  assert_int_equal(jobs_start(&jobs, &hanging, &(uint64_t){0}), -EINPROGRESS);
  void *shared, *jvm;
  const struct runtime_symbol symbols[JVM_SYMBOL_COUNT] = {0};
  const struct runtime_process process = {.pid = (uint32_t)getpid(), .symbols = symbols};
  assert_int_equal(jvm_runtime.create(&jobs, MIB, &shared), 0);
  assert_int_equal(jvm_runtime.attach(shared, &process, &jvm), 0);

  uint64_t now_ns = clock_monotonic_ns();
  assert_int_equal(first_answer(jvm, now_ns), RUNTIME_WAIT);
  assert_int_equal(first_answer(jvm, now_ns + NS_PER_S), RUNTIME_WAIT);
  assert_int_equal(first_answer(jvm, now_ns + 600 * NS_PER_S), RUNTIME_DECLINED);

  jvm_runtime.detach(shared, jvm);
  jvm_runtime.destroy(shared);
  sem_post(&go_on);
  while (jobs.running.count) {
    poll(&(struct pollfd){.fd = worker_fd(jobs.worker), .events = POLLIN}, 1, -1);
    jobs_deliver(&jobs);
  }
  assert_true(jobs_deinit(&jobs, 60 * NS_PER_S));
}

UNIT_MAIN(cmocka_unit_test(inlined_compiled_and_interpreted_frames_lead_to_native_code),
          cmocka_unit_test(a_deoptimised_frame_is_named_by_the_address_that_it_keeps),
          cmocka_unit_test(an_address_that_follows_no_call_is_no_caller),
          cmocka_unit_test(new_code_that_does_not_fit_its_frame_is_not_named),
          cmocka_unit_test(a_sample_from_around_a_replacement_gets_neither_name),
          cmocka_unit_test(callers_are_read_again_when_their_lease_ends),
          cmocka_unit_test(an_interpreted_frame_of_another_class_is_not_named),
          cmocka_unit_test(what_was_seen_lately_outlasts_the_process),
          cmocka_unit_test(a_word_that_is_pushed_for_a_moment_is_no_return_address),
          cmocka_unit_test(a_full_cache_gives_up_its_leaves_before_its_callers),
          cmocka_unit_test(samples_stop_waiting_for_a_reader_that_hangs),
          cmocka_unit_test(scopes_that_run_in_a_circle_end),
          cmocka_unit_test(a_jvm_is_refused_for_its_version_and_awaited_while_it_starts))
