#include "unit.h"

#include "base/clock.h"
#include "base/util.h"
#include "cli/moment.h"

/* 2025-06-01 10:00:00 UTC, which is noon in the zone of these tests. */
#define NOW UINT64_C(1748772000)
#define HOUR 3600

static bool parse(const char *text, uint64_t *ret_ns) {
  setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  tzset();
  return moment_parse(text, NOW * NS_PER_S, ret_ns);
}

UNIT_TEST(each_form_gives_its_time) {
  static const struct {
    const char *text;
    uint64_t seconds;
  } cases[] = {
      {"now", NOW},
      {"15m", NOW - 900},
      {"1h30m5s", NOW - 5405},
      {"1w2d", NOW - 9 * 24 * HOUR},
      {"03:12", NOW - 9 * HOUR + 720},
      {"12:00:01", NOW + 1 - 24 * HOUR},
      {"2025-06-01", NOW - 12 * HOUR},
      {"2025-06-01 12:00", NOW},
      {"2025-01-01 01:00", 1735689600},
      {"2025-06-01T10:00:07Z", NOW + 7},
      {"2025-06-01T05:00-05:00", NOW},
      {"2025-06-01 10:00:00 UTC", NOW},
      {"15min", NOW - 900},
      {"1H", NOW - HOUR},
      {"2 hours 5 mins ago", NOW - 2 * HOUR - 300},
      {"now-6h", NOW - 6 * HOUR},
      {"today", NOW - 12 * HOUR},
      {"yesterday", NOW - 36 * HOUR},
      {"Yesterday 12:00", NOW - 24 * HOUR},
      {"2025-06-01T10:00:07.250Z", NOW + 7},
      {"20250601T100007Z", NOW + 7},
      {"1748772000123", NOW},
      {"@5", 5},
      {"1748772000", NOW},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
    uint64_t time_ns = 0;
    if (!parse(cases[i].text, &time_ns) || time_ns != cases[i].seconds * NS_PER_S)
      fail_msg("%s gave %llu", cases[i].text, (unsigned long long)time_ns);
  }
}

UNIT_TEST(a_time_before_1970_is_not_taken_for_an_open_end) {
  static const char *const texts[] = {"9999w", "@0", "1960-01-01"};
  for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
    uint64_t time_ns = 0;
    assert_true(parse(texts[i], &time_ns));
    assert_int_equal(time_ns, 1);
  }
}

UNIT_TEST(anything_else_is_refused) {
  static const char *const texts[] = {
      "",         "15",     "m",          "15x",           "-5m",        "1.5h",
      "25:00",    "03:12x", "2025-02-30", "2025-06-01 12", "@",          "99999999999999999999s",
      "26-12-28", "1M",     "5ms",        "ago",           "yesterdayx", "20250601T1000Z"};
  for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
    uint64_t time_ns;
    if (parse(texts[i], &time_ns))
      fail_msg("took '%s'", texts[i]);
  }
}

UNIT_MAIN(cmocka_unit_test(each_form_gives_its_time),
          cmocka_unit_test(a_time_before_1970_is_not_taken_for_an_open_end),
          cmocka_unit_test(anything_else_is_refused))
