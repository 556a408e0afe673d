#include "cli/moment.h"

#include "base/clock.h"
#include "base/util.h"

#include <ctype.h>
#include <string.h>

/* Later seconds overflow 64 bits of nanoseconds. */
#define SECONDS_MAX ((int64_t)(UINT64_MAX / NS_PER_S))
/* A bare number below this is more likely a span that lacks its unit. */
#define PLAUSIBLE_EPOCH 1000000000

static bool read_number(const char **text, int64_t *ret) {
  if (!isdigit((unsigned char)**text))
    return false;
  char *end;
  *ret = strtoll(*text, &end, 10);
  *text = end;
  return *ret <= SECONDS_MAX;
}

static bool parse_span(const char *text, int64_t *ret_seconds) {
  static const char units[] = "smhdw";
  static const int64_t lengths[] = {1, 60, 3600, 86400, 604800};
  *ret_seconds = 0;
  do {
    int64_t count;
    const char *unit = read_number(&text, &count) && *text ? strchr(units, *text++) : NULL;
    if (!unit || *ret_seconds > SECONDS_MAX)
      return false;
    *ret_seconds += count * lengths[unit - units];
  } while (*text);
  return true;
}

static bool parse_epoch(const char *text, int64_t *ret) {
  bool marked = *text == '@';
  text += marked;
  return read_number(&text, ret) && !*text && (marked || *ret >= PLAUSIBLE_EPOCH);
}

static const char *read_time_of_day(const char *text, struct tm *time) {
  time->tm_sec = 0;
  text = strptime(text, "%H:%M", time);
  return text && *text == ':' ? strptime(text, ":%S", time) : text;
}

static int64_t local_seconds(struct tm time) {
  time.tm_isdst = -1;
  return mktime(&time);
}

static bool parse_time_of_day(const char *text, time_t now, int64_t *ret) {
  struct tm time;
  text = localtime_r(&now, &time) ? read_time_of_day(text, &time) : NULL;
  if (!text || *text)
    return false;
  if (local_seconds(time) > now)
    time.tm_mday--;
  *ret = local_seconds(time);
  return true;
}

static bool parse_date(const char *text, int64_t *ret) {
  struct tm time = {0};
  text = strptime(text, "%Y-%m-%d", &time);
  if (text && (*text == 'T' || *text == ' '))
    text = read_time_of_day(text + 1, &time);
  struct tm normal = time, zone = {0};
  int64_t as_utc = timegm(&normal);
  if (!text || normal.tm_mday != time.tm_mday)
    return false;
  if (!*text) {
    *ret = local_seconds(time);
    return true;
  }
  text = strcmp(text, " UTC") == 0 ? "" : strptime(text, "%z", &zone);
  *ret = as_utc - zone.tm_gmtoff;
  return text && !*text;
}

bool moment_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns) {
  int64_t now = (int64_t)(now_ns / NS_PER_S), seconds = 0;
  if (strcmp(text, "now") == 0 || parse_span(text, &seconds)) {
    *ret_ns = seconds < now ? now_ns - (uint64_t)seconds * NS_PER_S : 1;
    return true;
  }
  if (!parse_epoch(text, &seconds) && !parse_time_of_day(text, now, &seconds) &&
      !parse_date(text, &seconds))
    return false;
  *ret_ns = seconds > 0 ? (uint64_t)SMALLER(seconds, SECONDS_MAX) * NS_PER_S : 1;
  return true;
}
