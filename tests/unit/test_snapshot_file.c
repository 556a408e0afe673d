#include "recordings.h"

#include "base/drops.h"
#include "output/snapshots/packed.h"
#include "output/snapshots/snapshot.h"
#include "output/snapshots/vocabulary.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#define HEAD "{\"format\":\"cpustall-snapshot\",\"version\":1,"
#define TABLES                                                                                     \
  HEAD "\"events\":[[\"cpu\",\"nanoseconds\",5,2,10]],\"texts\":[\"\",\"f\"],"                     \
       "\"frames\":[[1,0,0,\"user\",16]],\"labels\":[[0,1,0,0,0]],"

static struct problem problem;

static uint32_t random_text(struct profile *profile, uint64_t *seed) {
  char text[24] = "%41";
  for (size_t i = unit_random(seed) % 4, end = 4 + unit_random(seed) % 19; i < end; i++)
    text[i] = (char)(1 + unit_random(seed) % 255);
  return must_add_text(profile, text);
}

static void add_random_stacks(struct profile *profile, uint64_t *seed, unsigned count) {
  uint32_t id, frames[PROFILE_DEPTH_MAX];
  for (enum profile_unit unit = 0; unit <= PROFILE_EVENTS; unit++) {
    profile_add_event(profile, vocabulary_word(&unit_words, unit), unit, &id);
    profile_note_period(profile, id, 7 + unit);
  }
  for (unsigned i = 0; i < 40; i++) {
    struct profile_frame frame = {unit_random(seed), random_text(profile, seed),
                                  random_text(profile, seed), random_text(profile, seed), i % 3};
    /* A function has several addresses, mostly in one file. */
    if (i % 4) {
      struct profile_frame last = profile_frame_at(profile, id);
      last.address = frame.address;
      last.file = i % 5 ? last.file : frame.file;
      frame = last;
    }
    assert_int_equal(profile_add_frame(profile, &frame, &id), 0);
  }
  while (count--) {
    uint64_t bits = unit_random(seed);
    struct profile_stack stack = {.labels = {bits % 3, (bits >> 8) % 3, (bits >> 16) % 2,
                                             (bits >> 24) % 2, bits >> 63, (bits >> 32) % 2},
                                  .frames = frames,
                                  .depth = count % 50 ? unit_random(seed) % 9 : PROFILE_DEPTH_MAX,
                                  .samples = 1 + count,
                                  .weight = unit_random(seed) >> 12};
    for (size_t level = 0; level < stack.depth; level++)
      frames[level] = unit_random(seed) % (level ? 2 : 40);
    profile_add_stack(profile, &stack);
  }
}

static struct recording *random_recording(uint64_t seed, unsigned stacks) {
  struct recording *recording = distinct_recording(EPOCH_NS + seed, MINUTE_NS, 0);
  recording->samples = UINT64_MAX - seed;
  recording->lost = seed;
  recording->memload_threshold_cycles = 30;
  recording->memload_period = 10007;
  recording->max_slowdown = 2.5;
  recording->gap_ns = 11;
  recording->overlap_ns = 13;
  add_random_stacks(&recording->profile, &seed, stacks);
  for (enum latency_kind kind = 0; kind <= LATENCY_TASK_MEMLOAD; kind++) {
    struct scope scope = {kind % 4, (int)kind, "a/\xff \"b\""};
    struct histogram *histogram = latencies_get(&recording->latencies, kind, "n\n%", scope);
    for (unsigned i = 0; i < stacks; i++)
      histogram_add(histogram, unit_random(&seed) >> (20 + i % 44), 1 + i);
    histogram->slow_samples = kind;
    struct recorded_counter counter = {(enum counter_family)kind, "c", 1e17 / 3, 0.1};
    recording_add_counter(recording, &counter);
  }
  return recording;
}

/* Frames come back in the order of their first use. */
static void assert_same_stacks(const struct profile *a, const struct profile *b) {
  assert_int_equal(a->stacks.count, b->stacks.count);
  for (uint32_t id = 0; id < a->stacks.count; id++) {
    struct profile_stack one = profile_stack_at(a, id), other = profile_stack_at(b, id);
    assert_memory_equal(&one.labels, &other.labels, sizeof one.labels);
    assert_true(one.depth == other.depth && one.samples == other.samples &&
                one.weight == other.weight);
    for (size_t level = 0; level < one.depth; level++)
      assert_memory_equal(intern_key(&a->frames, one.frames[level], NULL),
                          intern_key(&b->frames, other.frames[level], NULL),
                          sizeof(struct profile_frame));
  }
}

static void assert_same_entries(const struct intern *a, const struct intern *b) {
  assert_int_equal(a->entries_size, b->entries_size);
  assert_memory_equal(a->entries, b->entries, a->entries_size);
}

static int file_of(const void *bytes, size_t size) {
  int fd = memfd_create("snapshot", 0);
  assert_int_equal(pwrite(fd, bytes, size, 0), size);
  return fd;
}

static int encoded(const struct recording *recording) {
  int fd = file_of("", 0);
  assert_int_equal(snapshot_encode(fd, recording), 0);
  lseek(fd, 0, SEEK_SET);
  return fd;
}

/* Closes `fd`. `ret` is optional. */
static int decode(int fd, size_t max_bytes, struct recording **ret) {
  struct recording *recording;
  assert_int_equal(recording_create(max_bytes, &recording), 0);
  struct snapshot snapshot;
  int error = snapshot_load(&snapshot, fd, RECORDING_BYTES, &problem);
  if (!error)
    error = snapshot_add_to(&snapshot, recording);
  snapshot_deinit(&snapshot);
  close(fd);
  if (ret)
    *ret = recording;
  else
    recording_destroy(recording);
  return error;
}

static int decode_text(const char *json, struct recording **ret) {
  size_t bound = ZSTD_compressBound(strlen(json));
  CLEANUP_FREE char *bytes = malloc(bound);
  return decode(file_of(bytes, ZSTD_compress(bytes, bound, json, strlen(json), 1)), MIB, ret);
}

UNIT_TEST(everything_comes_back_bit_for_bit) {
  for (unsigned seed = 1; seed <= 12; seed++) {
    struct recording *written = random_recording(seed, seed * seed * 20), *read;
    assert_int_equal(decode(encoded(written), RECORDING_BYTES, &read), 0);
    assert_memory_equal(written, read, offsetof(struct recording, profile));
    assert_memory_equal(written->profile.events, read->profile.events, sizeof read->profile.events);
    assert_same_entries(&written->profile.texts, &read->profile.texts);
    assert_same_stacks(&written->profile, &read->profile);
    assert_same_entries(&written->latencies.entries, &read->latencies.entries);
    assert_int_equal(read->counter_count, written->counter_count);
    for (size_t i = 0; i < read->counter_count; i++)
      assert_true(read->counters[i].family == i && read->counters[i].sum == 1e17 / 3 &&
                  read->counters[i].weight == 0.1);
    recording_destroy(written);
    recording_destroy(read);
  }
}

UNIT_TEST(every_counter_that_can_be_configured_is_kept_and_any_more_are_counted) {
  enum { CONFIGURABLE = 64 * 16 };
  struct recording *written = distinct_recording(EPOCH_NS, MINUTE_NS, 0), *read;
  char name[EVENT_NAME_MAX + 1];
  struct counter_value value = {.family = COUNTER_EVENT, .name = name, .value = 7};
  uint64_t drops = drops_total(DROP_UNRECORDED_COUNTERS);
  for (int i = 0; i < RECORDING_COUNTERS_MAX + 3; i++) {
    snprintf(name, sizeof name, "%-*d", EVENT_NAME_MAX, i);
    recording_add_counters(written, (struct counter_results){&value, 1});
  }
  assert_int_equal(drops_total(DROP_UNRECORDED_COUNTERS) - drops, 3);
  assert_int_equal(decode(encoded(written), RECORDING_BYTES, &read), 0);
  double count = 0;
  snprintf(name, sizeof name, "%-*d", EVENT_NAME_MAX, CONFIGURABLE);
  assert_true(recording_counter(read, COUNTER_EVENT, name, &count) && count == 7);
  recording_destroy(written);
  recording_destroy(read);
}

UNIT_TEST(a_small_recording_keeps_the_totals) {
  struct recording *written = random_recording(1, 2000), *read;
  assert_int_equal(decode(encoded(written), 8 * KIB, &read), 0);
  assert_in_range(read->profile.stacks.count, 1, written->profile.stacks.count / 2);
  assert_memory_equal(written->profile.events, read->profile.events, sizeof read->profile.events);
  recording_destroy(written);
  recording_destroy(read);
}

UNIT_TEST(the_longest_names_are_cut_and_still_read) {
  struct recording *written = distinct_recording(EPOCH_NS, MINUTE_NS, 1), *read;
  static char name[2 * SNAPSHOT_TEXT_MAX];
  memset(name, 0xff, sizeof name - 1);
  for (name[0] = 'a'; name[0] <= 'z'; name[0]++)
    must_add_text(&written->profile, name);
  assert_int_equal(decode(encoded(written), RECORDING_BYTES, &read), 0);
  assert_int_equal(read->profile.texts.count, written->profile.texts.count);
  assert_int_equal(strlen(profile_text(&read->profile, 20)), SNAPSHOT_TEXT_MAX);
  recording_destroy(written);
  recording_destroy(read);
}

UNIT_TEST(every_cut_and_every_changed_byte_is_noticed) {
  struct recording *written = distinct_recording(EPOCH_NS, MINUTE_NS, 20);
  CLEANUP_CLOSE int fd = encoded(written);
  uint8_t bytes[4096];
  size_t size = (size_t)read(fd, bytes, sizeof bytes);
  assert_true(snapshot_has_magic(bytes, size));
  assert_false(snapshot_has_magic(bytes, 3) || snapshot_has_magic("PERFILE2", 8));
  assert_int_equal(decode(file_of(bytes, size), MIB, NULL), 0);
  for (size_t at = 0; at < size; at++) {
    assert_int_equal(decode(file_of(bytes, at), MIB, NULL), -EBADMSG);
    bytes[at] ^= 0xff;
    assert_int_equal(decode(file_of(bytes, size), MIB, NULL), -EBADMSG);
    bytes[at] ^= 0xff;
  }
  memcpy(bytes + size, bytes, size);
  assert_int_equal(decode(file_of(bytes, 2 * size), MIB, NULL), -EBADMSG);
  recording_destroy(written);
}

UNIT_TEST(what_makes_no_sense_is_refused_with_its_place) {
  static const char *const cases[][2] = {
      {"[]", "not a snapshot"},
      {"7", "not a snapshot"},
      {"{\"format\":\"other\",\"version\":1}", "not a snapshot"},
      {"{\"samples\":1,\"format\":\"cpustall-snapshot\",\"version\":1}", "not a snapshot"},
      {HEAD "\"samples\":1", "not valid JSON"},
      {HEAD "\"samples\":-1}", "\"samples\""},
      {HEAD "\"samples\":18446744073709551616}", "\"samples\""},
      {HEAD "\"host\":{}}", "\"host\""},
      {HEAD "\"counters\":[[\"event\",\"x\",1e999,1]]}", "\"counters\""},
      {HEAD "\"latencies\":[[\"probe\",\"n\",\"all\",0,\"\",1,1,1,0,1,64]]}", "\"latencies\""},
      {HEAD "\"texts\":[\"\"],\"frames\":[[0,0,0,\"user\",0]]}", "\"frames\""},
      {HEAD "\"texts\":[\"f\"],\"frames\":[[0,1,0,\"user\",0]]}", "\"frames\""},
      {HEAD "\"texts\":[\"\"],\"labels\":[[0,0,0,0,0]]}", "\"labels\""},
      {TABLES "\"stacks\":[[1,1,5,0,0]]}", "\"stacks\""},
      {TABLES "\"stacks\":[[0,1,5,0,1]]}", "\"stacks\""},
      {TABLES "\"stacks\":[[0,1,5,1,0]]}", "\"stacks\""},
      {TABLES "\"stacks\":[[0,1,5,0]]}", "\"stacks\""},
      {TABLES "\"stacks\":[[0,3,5,0,0]]}", "\"stacks\""},
      {HEAD "\"x\":[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]}", "nested"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
    if (decode_text(cases[i][0], NULL) != -EBADMSG || !strstr(problem.text, cases[i][1]))
      fail_msg("%s gave: %s", cases[i][0], problem.text);
}

/* Two texts, then the labels and the counts of a stack. */
#define PACKED_HEAD                                                                                \
  "\2\0f\0"                                                                                        \
  "\0\0\1\0\0\0\0"                                                                                 \
  "\1\5"
#define PACKED_FRAME "\0\1\1\0\0\20"
#define PACKED(text) text, sizeof(text) - 1

static int unpack(const char *bytes, size_t size) {
  __attribute__((cleanup(tables_deinit))) struct stack_tables tables = {.bytes_left = MIB};
  tables_add_event(&tables, &(struct profile_event){.samples = 2, .weight = 10});
  return packed_read(bytes, size, &tables);
}

UNIT_TEST(packed_stacks_that_make_no_sense_are_refused) {
  assert_int_equal(unpack(PACKED(PACKED_HEAD "\0\1" PACKED_FRAME "\1\1\5\1\1\1")), 0);
  static const struct {
    const char *what, *bytes;
    size_t size;
  } cases[] = {
      {"a text without its end", PACKED("\2\0f")},
      {"an endless number", PACKED(PACKED_HEAD "\0\377\377\377\377\377\377\377\377\377\377\1")},
      {"no frames", PACKED(PACKED_HEAD "\0\0")},
      {"callers of a frame to come", PACKED(PACKED_HEAD "\1\1" PACKED_FRAME)},
      {"a frame to come", PACKED(PACKED_HEAD "\0\1\1")},
      {"a function that is no text", PACKED(PACKED_HEAD "\0\1\0\2\1\0\0\20")},
      {"a function without a name", PACKED(PACKED_HEAD "\0\1\0\0\1\0\0\20")},
      {"the same file as no frame", PACKED(PACKED_HEAD "\0\1\0\1\0\20")},
      {"labels to come", PACKED(PACKED_HEAD "\0\1" PACKED_FRAME "\2\1\5\1\0")},
      {"more than the event's samples", PACKED(PACKED_HEAD "\0\1" PACKED_FRAME "\1\2\5\1\0")},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
    if (unpack(cases[i].bytes, cases[i].size) != -EBADMSG)
      fail_msg("took %s", cases[i].what);

  /* The 256 frames after the first make it one too deep. */
  static const char start[] = PACKED_HEAD "\0\201\2" PACKED_FRAME;
  char deep[sizeof start - 1 + PROFILE_DEPTH_MAX];
  memset(mempcpy(deep, start, sizeof start - 1), 1, PROFILE_DEPTH_MAX);
  assert_int_equal(unpack(deep, sizeof deep), -EBADMSG);
}

UNIT_TEST(a_file_that_needs_too_much_memory_is_not_called_damaged) {
  struct recording *written = distinct_recording(EPOCH_NS, MINUTE_NS, 5000);
  for (size_t max_bytes = 4 * KIB; max_bytes <= 256 * KIB; max_bytes *= 2) {
    CLEANUP_CLOSE int fd = encoded(written);
    struct snapshot snapshot;
    assert_int_equal(snapshot_load(&snapshot, fd, max_bytes, &problem), -EFBIG);
    snapshot_deinit(&snapshot);
  }
  recording_destroy(written);
}

UNIT_TEST(an_endless_value_is_refused_before_it_fills_memory) {
  CLEANUP_FREE char *text = calloc(1, 4 * MIB);
  for (size_t size = 16 * KIB; size < 4 * MIB; size += size / 4) {
    memset(stpcpy(text, HEAD "\"texts\":[\"\\n"), 'a', size);
    assert_int_equal(decode_text(text, NULL), -EBADMSG);
  }
  assert_non_null(strstr(problem.text, "too long"));
}

UNIT_TEST(additions_are_passed_over_but_a_later_version_is_not_guessed_at) {
  struct recording *read;
  assert_int_equal(decode_text(TABLES "\"new\":{\"samples\":[1,{\"a\":null}]},\"samples\":2,"
                                      "\"counters\":[[\"new\",\"x\",1,1],[\"event\",\"y\",3,1,[]]],"
                                      "\"stacks\":[[0,1,4,0,0],[0,1,6,1,0]]}",
                               &read),
                   0);
  assert_int_equal(read->samples, 2);
  assert_int_equal(read->counter_count, 1);
  assert_int_equal(profile_stack_at(&read->profile, 1).depth, 2);
  recording_destroy(read);
  assert_int_equal(decode_text("{\"format\":\"cpustall-snapshot\",\"version\":3,\"host\":7}", NULL),
                   -EPROTONOSUPPORT);
  assert_non_null(strstr(problem.text, "newer cpustall"));
}

UNIT_TEST(saving_is_private_and_a_failure_says_where) {
  struct recording *written = distinct_recording(EPOCH_NS, MINUTE_NS, 1);
  char path[64];
  snprintf(path, sizeof path, "%s/saved", (char *)*state);
  umask(0);
  assert_int_equal(snapshot_save(path, written, &problem), 0);
  struct stat status;
  assert_int_equal(stat(path, &status), 0);
  assert_int_equal(status.st_mode & 0777, 0600);
  assert_int_equal(decode(open(path, O_RDONLY), MIB, NULL), 0);
  snprintf(path, sizeof path, "%s/saved/below", (char *)*state);
  assert_int_equal(snapshot_save(path, written, &problem), -ENOTDIR);
  assert_non_null(strstr(problem.text, path));
  recording_destroy(written);
}

UNIT_MAIN(cmocka_unit_test(everything_comes_back_bit_for_bit),
          cmocka_unit_test(every_counter_that_can_be_configured_is_kept_and_any_more_are_counted),
          cmocka_unit_test(a_small_recording_keeps_the_totals),
          cmocka_unit_test(the_longest_names_are_cut_and_still_read),
          cmocka_unit_test(every_cut_and_every_changed_byte_is_noticed),
          cmocka_unit_test(what_makes_no_sense_is_refused_with_its_place),
          cmocka_unit_test(packed_stacks_that_make_no_sense_are_refused),
          cmocka_unit_test(a_file_that_needs_too_much_memory_is_not_called_damaged),
          cmocka_unit_test(an_endless_value_is_refused_before_it_fills_memory),
          cmocka_unit_test(additions_are_passed_over_but_a_later_version_is_not_guessed_at),
          SCRATCH_TEST(saving_is_private_and_a_failure_says_where))
