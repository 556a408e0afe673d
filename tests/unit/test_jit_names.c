#include "unit.h"

#include "base/util.h"
#include "symbolizer/jit_names.h"

#include <stdio.h>
#include <sys/mman.h>

struct listing {
  int fd;
  struct jit_names names;
};

static void listing_deinit(struct listing *listing) {
  jit_names_deinit(&listing->names);
  close(listing->fd);
}

#define LISTING(variable, kind, ranges)                                                            \
  __attribute__((cleanup(listing_deinit))) struct listing variable = {                             \
      memfd_create("listing", 0), {.format = (kind), .max_ranges = (ranges)}}

static void append(const struct listing *listing, const void *bytes, size_t size) {
  assert_int_equal(write(listing->fd, bytes, size), size);
}

static const char *name_at(struct listing *listing, uint64_t address) {
  static char name[64];
  assert_int_equal(jit_names_update(&listing->names, listing->fd), 0);
  return jit_names_find(&listing->names, listing->fd, address, name, sizeof name) ? name : "none";
}

static void append_record(const struct listing *listing, uint32_t kind, const uint64_t *words,
                          size_t size, const char *name, uint32_t code_size) {
  uint32_t head[6] = {kind, (uint32_t)(sizeof head + size + strlen(name) + 1 + code_size)};
  CLEANUP_FREE char *code = calloc(code_size + 1, 1);
  append(listing, head, sizeof head);
  append(listing, words, size);
  append(listing, name, strlen(name) + 1);
  append(listing, code, code_size);
}

static void append_load(const struct listing *listing, uint64_t start, uint32_t size,
                        const char *name) {
  uint64_t words[] = {start, start, size, 1};
  append_record(listing, 0, words, sizeof words, name, size);
}

static void append_header(const struct listing *listing) {
  uint32_t header[10] = {0x4A695444, 1, sizeof header};
  append(listing, header, sizeof header);
}

UNIT_TEST(test_a_line_counts_once_it_is_whole) {
  LISTING(map, JIT_PERF_MAP, 100);
  dprintf(map.fd, "0x1000 0x10 JS:*first a.js:1\r\nnonsense\n2000 0 empty\n2000 10 sec");
  assert_string_equal(name_at(&map, 0x100f), "first a.js:1");
  assert_string_equal(name_at(&map, 0x1010), "none");
  assert_string_equal(name_at(&map, 0x2000), "none");
  dprintf(map.fd, "ond\n");
  assert_string_equal(name_at(&map, 0x2000), "second");
}

UNIT_TEST(test_only_what_was_added_is_read) {
  LISTING(map, JIT_PERF_MAP, 100);
  dprintf(map.fd, "1000 10 first\n%0200d\n", 0);
  assert_string_equal(name_at(&map, 0x1000), "first");
  assert_int_equal(pwrite(map.fd, "3", 1, 0), 1);
  dprintf(map.fd, "2000 10 second\n");
  assert_string_equal(name_at(&map, 0x2000), "second");
  assert_string_equal(name_at(&map, 0x3000), "none");
  assert_string_equal(name_at(&map, 0x1000), "none");
}

UNIT_TEST(test_newer_code_replaces_all_that_it_overlaps) {
  LISTING(map, JIT_PERF_MAP, 100);
  dprintf(map.fd, "1000 100 large\n2010 10 a\n2020 10 b\n");
  assert_string_equal(name_at(&map, 0x1000), "large");
  dprintf(map.fd, "2000 100 covering\n1080 10 small\n");
  assert_string_equal(name_at(&map, 0x1080), "small");
  assert_string_equal(name_at(&map, 0x1000), "none");
  assert_string_equal(name_at(&map, 0x2020), "covering");
}

UNIT_TEST(test_a_map_that_was_written_anew_is_read_anew) {
  LISTING(map, JIT_PERF_MAP, 100);
  dprintf(map.fd, "1000 10 old\n");
  assert_string_equal(name_at(&map, 0x1000), "old");
  lseek(map.fd, 0, SEEK_SET);
  dprintf(map.fd, "3000 10 longer_than_before\n");
  assert_string_equal(name_at(&map, 0x3000), "longer_than_before");
  assert_string_equal(name_at(&map, 0x1000), "none");
}

UNIT_TEST(test_the_oldest_go_at_the_cap) {
  LISTING(map, JIT_PERF_MAP, 64);
  for (int i = 1; i <= 10000; i++)
    dprintf(map.fd, "%x 10 f%d\n", 16 * (i * 7919 % 10007), i);
  assert_string_equal(name_at(&map, 16 * 7919), "none");
  assert_string_equal(name_at(&map, 16 * (9960 * 7919 % 10007)), "f9960");
  assert_in_range(map.names.count, 41, 64);
  assert_int_equal(map.names.count + map.names.dropped, 10000);
}

UNIT_TEST(test_a_jitdump_loads_and_moves_code) {
  LISTING(dump, JIT_DUMP, 100);
  assert_string_equal(name_at(&dump, 0x1000), "none");
  append_header(&dump);
  append_load(&dump, 0x100000, 200000, "large");
  append_load(&dump, 0x1000, 16, "moving");
  uint64_t move[] = {0x2000, 0x1000, 0x2000, 16, 1};
  append_record(&dump, 2, move, sizeof move, "", 0);
  assert_string_equal(name_at(&dump, 0x2000), "none");
  append_record(&dump, 1, move, sizeof move, "", 0);
  assert_string_equal(name_at(&dump, 0x2008), "moving");
  assert_string_equal(name_at(&dump, 0x110000), "large");
}

UNIT_TEST(test_a_jitdump_waits_for_a_whole_record_and_stops_at_damage) {
  LISTING(dump, JIT_DUMP, 100);
  append_header(&dump);
  append_load(&dump, 0x1000, 16, "first");
  off_t size = lseek(dump.fd, 0, SEEK_CUR);
  assert_int_equal(ftruncate(dump.fd, size - 1), 0);
  assert_string_equal(name_at(&dump, 0x1000), "none");
  assert_int_equal(ftruncate(dump.fd, size + 64), 0);
  assert_int_equal(jit_names_update(&dump.names, dump.fd), -EBADMSG);
  char name[4];
  assert_true(jit_names_find(&dump.names, dump.fd, 0x1000, name, sizeof name));
  assert_string_equal(name, "fir");
}

UNIT_MAIN(cmocka_unit_test(test_a_line_counts_once_it_is_whole),
          cmocka_unit_test(test_only_what_was_added_is_read),
          cmocka_unit_test(test_newer_code_replaces_all_that_it_overlaps),
          cmocka_unit_test(test_a_map_that_was_written_anew_is_read_anew),
          cmocka_unit_test(test_the_oldest_go_at_the_cap),
          cmocka_unit_test(test_a_jitdump_loads_and_moves_code),
          cmocka_unit_test(test_a_jitdump_waits_for_a_whole_record_and_stops_at_damage))
