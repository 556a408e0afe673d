#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "runtimes/python/inbox.h"
#include "runtimes/python/reader.h"

#include <stdio.h>
#include <sys/mman.h>

/* A made-up CPython 3.12, in a file whose offsets are its addresses. */
enum { VERSION = 8, CODE_TYPE = 16, STRING_TYPE = 24, RUNTIME = 32, INTERPRETER = 1024 };
enum { THREAD = 2048, CFRAME = 3072, HEAP = 4096, NATIVE_ID = 7, NOWHERE = 1 << 30 };

static const struct python_exports exports = {RUNTIME, VERSION, CODE_TYPE, STRING_TYPE};

struct fake {
  struct process_memory memory;
  uint64_t free_address, top_frame;
};

static void put_bytes(struct fake *fake, uint64_t address, const void *bytes, size_t size) {
  assert_int_equal(pwrite(fake->memory.fd, bytes, size, (off_t)address), size);
}

static void put(struct fake *fake, uint64_t address, uint64_t word) {
  put_bytes(fake, address, &word, sizeof word);
}

static uint64_t allocate(struct fake *fake) {
  fake->free_address += 512;
  put(fake, fake->free_address, 0);
  return fake->free_address - 512;
}

static uint64_t add_string(struct fake *fake, const void *text, size_t length, uint64_t width) {
  uint64_t string = allocate(fake);
  put(fake, string + 8, STRING_TYPE);
  put(fake, string + 16, length);
  put(fake, string + 32, 1 << 5 | width << 2);
  put_bytes(fake, string + 56, text, length * width);
  return string;
}

static uint64_t add_text(struct fake *fake, const char *text) {
  return add_string(fake, text, strlen(text), 1);
}

static uint64_t push_frame(struct fake *fake, uint64_t code) {
  uint64_t frame = allocate(fake);
  put(fake, frame, code);
  put(fake, frame + 8, fake->top_frame);
  put(fake, CFRAME, frame);
  fake->top_frame = frame;
  return frame;
}

static uint64_t push_function(struct fake *fake, uint64_t name, uint64_t file) {
  uint64_t code = allocate(fake);
  put(fake, code + 8, CODE_TYPE);
  put(fake, code + 112, file);
  put(fake, code + 128, name);
  return push_frame(fake, code);
}

static struct fake start_fake(void) {
  struct fake fake = {.memory = {memfd_create("python", 0), 10000}, .free_address = HEAP};
  put(&fake, VERSION, 0x030c01f0);
  put(&fake, RUNTIME + 40, INTERPRETER);
  put(&fake, INTERPRETER + 72, THREAD);
  put(&fake, THREAD + 144, NATIVE_ID);
  put(&fake, THREAD + 56, CFRAME);
  put_bytes(&fake, push_frame(&fake, 0) + 70, "\3", 1);
  return fake;
}

/* Closes the fake. `ret` gets a label and a bar for each link, "?" for an unread one. */
static int describe(struct fake *fake, char *ret) {
  struct python_layout layout;
  uint32_t version;
  CLEANUP_FREE struct chain *chain = NULL;
  int error = python_layout_read(&fake->memory, &exports, &layout, &version);
  if (error == 0)
    error = reader_walk_thread(&fake->memory, &layout, NATIVE_ID, &chain);
  process_memory_close(&fake->memory);
  if (!chain)
    return error;
  for (struct chain_cursor cursor = chain_begin(chain); chain_next(&cursor);) {
    if (cursor.link.kind == LINK_FUNCTION)
      ret += chain_label(&cursor, ret);
    else
      ret = stpcpy(ret, cursor.link.kind == LINK_ANCHOR ? "anchor" : "?");
    ret = stpcpy(ret, "|");
  }
  stpcpy(ret, chain->cut ? "cut" : "whole");
  return 0;
}

static void assert_chain(struct fake *fake, const char *expected) {
  char text[8192];
  assert_int_equal(describe(fake, text), 0);
  assert_string_equal(text, expected);
}

static void assert_no_chain(struct fake *fake, int error) {
  char text[8192];
  assert_int_equal(describe(fake, text), error);
}

UNIT_TEST(names_of_every_width_become_utf8) {
  struct fake fake = start_fake();
  uint64_t file = add_string(&fake, u"/\x012f/\x03bb.py", 7, 2);
  push_function(&fake, add_text(&fake, "caf\xe9"), file);
  push_function(&fake, add_string(&fake, U"\x1f40d\n\xdc80\x4e2d", 4, 4), file);
  push_function(&fake, add_text(&fake, "new\nline"), add_text(&fake, "/\xe9t\xe9_2024.py"));
  push_function(&fake, add_text(&fake, "tab\t"), file);
  assert_chain(&fake, "tab? (λ.py)|new?line (été_2024.py)|🐍??中 (λ.py)|café (λ.py)|anchor|whole");
}

UNIT_TEST(long_names_are_marked) {
  struct fake fake = start_fake();
  char text[301] = {0}, expected[400];
  memset(text, 'x', 300);
  push_function(&fake, add_text(&fake, text), add_text(&fake, text));
  snprintf(expected, sizeof expected, "%.192s... (...%.64s)|anchor|whole", text, text);
  assert_chain(&fake, expected);
}

UNIT_TEST(a_forged_length_does_not_lead_to_distant_memory) {
  struct fake fake = start_fake();
  uint64_t file = add_text(&fake, "a.py"), distance = 100 * KIB;
  put(&fake, file + 16, distance + 8);
  put_bytes(&fake, file + 56 + distance, "/secrets", 8);
  push_function(&fake, add_text(&fake, "f"), file);
  assert_chain(&fake, "?|anchor|whole");
}

UNIT_TEST(a_frame_whose_names_cannot_be_read_keeps_its_place) {
  struct fake fake = start_fake();
  uint64_t file = add_text(&fake, "a.py"), name = add_text(&fake, "f");
  push_function(&fake, name, file);
  push_function(&fake, NOWHERE, file);
  push_function(&fake, name, NOWHERE);
  push_frame(&fake, NOWHERE);
  push_function(&fake, name, add_text(&fake, "b.py"));
  push_function(&fake, name, 0);
  assert_chain(&fake, "?|f (b.py)|?|?|?|f (a.py)|anchor|whole");
}

UNIT_TEST(a_frame_that_cannot_be_read_cuts_the_chain) {
  struct fake fake = start_fake();
  put(&fake, push_function(&fake, add_text(&fake, "f"), add_text(&fake, "a.py")) + 8, NOWHERE);
  assert_chain(&fake, "f (a.py)|cut");
}

UNIT_TEST(a_frame_without_a_code_object_spoils_the_chain) {
  struct fake fake = start_fake();
  push_frame(&fake, add_text(&fake, "not code"));
  push_function(&fake, add_text(&fake, "f"), add_text(&fake, "a.py"));
  assert_no_chain(&fake, -ENOENT);
}

UNIT_TEST(a_cycle_of_frames_ends) {
  struct fake fake = start_fake();
  uint64_t frame = push_function(&fake, add_text(&fake, "f"), add_text(&fake, "a"));
  put(&fake, frame + 8, frame);
  char text[8192];
  assert_int_equal(describe(&fake, text), 0);
  assert_int_equal(strlen(text), CHAIN_LINKS_MAX * strlen("f (a)|") + strlen("cut"));
}

UNIT_TEST(a_cycle_of_threads_ends) {
  struct fake fake = start_fake();
  put(&fake, THREAD + 144, NATIVE_ID + 1);
  put(&fake, THREAD + 8, THREAD);
  assert_no_chain(&fake, -ENOENT);
  assert_true(fake.memory.budget > 0);
}

UNIT_TEST(unknown_versions_are_refused) {
  /* 3.10, a beta of 3.12, a 3.13 without its table of offsets, 3.15 and 4.12. */
  const uint64_t versions[] = {0x030a00f0, 0x030c00b1, 0x030d00f0, 0x030f00f0, 0x040c00f0};
  for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
    struct fake fake = start_fake();
    put(&fake, VERSION, versions[i]);
    assert_no_chain(&fake, -ENOTSUP);
  }
}

struct interrupt {
  uint32_t tid;
  uint64_t ip, sp, time_ns;
};

static struct sample sample_of(const struct interrupt *at) {
  return (struct sample){.tid = at->tid, .ip = at->ip, .registers_mask = 1, .registers = &at->sp};
}

static int add_marked(struct inbox *inbox, struct interrupt at, uint32_t mark) {
  struct sample sample = sample_of(&at);
  return inbox_add(inbox, &sample, at.time_ns, &(struct chain){.cut = mark});
}

/* 0 for none. */
static uint32_t take_mark(struct inbox *inbox, struct interrupt at) {
  struct sample sample = sample_of(&at);
  CLEANUP_FREE struct chain *chain = inbox_take(inbox, &sample, at.time_ns);
  return chain ? chain->cut : 0;
}

UNIT_TEST(a_sample_gets_its_own_chain_and_not_a_neighbours) {
  struct inbox inbox = {.max_bytes = KIB};
  uint64_t time = 5 * NS_PER_S, ip = 0x4000, sp = 0x7000;
  for (uint32_t i = 0; i < 3; i++)
    add_marked(&inbox, (struct interrupt){1, ip, sp, time + i * UINT64_C(10000)}, i + 1);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp, time - NS_PER_S}), 0);
  assert_int_equal(take_mark(&inbox, (struct interrupt){2, ip, sp, time}), 0);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip + 1, sp, time}), 0);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp + 8, time}), 0);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp, time + 8000}), 2);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp, time + 2000}), 1);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp, time - 5 * NS_PER_MS}), 3);
  assert_int_equal(take_mark(&inbox, (struct interrupt){1, ip, sp, time}), 0);
  inbox_deinit(&inbox);
}

UNIT_TEST(chains_without_samples_are_swept_away) {
  struct inbox inbox = {.max_bytes = KIB};
  add_marked(&inbox, (struct interrupt){.tid = 1}, 1);
  inbox_sweep(&inbox);
  add_marked(&inbox, (struct interrupt){.tid = 2}, 2);
  inbox.max_bytes = inbox.bytes;
  assert_int_equal(add_marked(&inbox, (struct interrupt){.tid = 3}, 3), -ENOSPC);
  inbox_sweep(&inbox);
  assert_int_equal(take_mark(&inbox, (struct interrupt){.tid = 1}), 0);
  assert_int_equal(take_mark(&inbox, (struct interrupt){.tid = 2}), 2);
  assert_int_equal(inbox.bytes, 0);
  inbox_deinit(&inbox);
}

UNIT_MAIN(cmocka_unit_test(names_of_every_width_become_utf8),
          cmocka_unit_test(long_names_are_marked),
          cmocka_unit_test(a_forged_length_does_not_lead_to_distant_memory),
          cmocka_unit_test(a_frame_whose_names_cannot_be_read_keeps_its_place),
          cmocka_unit_test(a_frame_that_cannot_be_read_cuts_the_chain),
          cmocka_unit_test(a_frame_without_a_code_object_spoils_the_chain),
          cmocka_unit_test(a_cycle_of_frames_ends), cmocka_unit_test(a_cycle_of_threads_ends),
          cmocka_unit_test(unknown_versions_are_refused),
          cmocka_unit_test(a_sample_gets_its_own_chain_and_not_a_neighbours),
          cmocka_unit_test(chains_without_samples_are_swept_away))
