#include "cli/moment.h"

#include "base/clock.h"
#include "base/util.h"

#include <ctype.h>
#include <string.h>

/* Later seconds overflow 64 bits of nanoseconds. */
#define SECONDS_MAX ((int64_t)(UINT64_MAX / NS_PER_S))
/* A bare number below this is more likely a span that lacks its unit. */
#define PLAUSIBLE_EPOCH 1000000000
/* As in the address of a Grafana dashboard. */
#define MILLISECOND_EPOCH_DIGITS 13
#define DIGITS "0123456789"

static bool read_number(const char **text, int64_t *ret) {
  if (!isdigit((unsigned char)**text))
    return false;
  char *end;
  *ret = strtoll(*text, &end, 10);
  *text = end;
  return *ret <= SECONDS_MAX;
}

static bool skip_word(const char **text, const char *word) {
  if (strncasecmp(*text, word, strlen(word)) != 0)
    return false;
  *text += strlen(word);
  return true;
}

static void skip_spaces(const char **text) {
  *text += strspn(*text, " ");
}

static bool read_unit(const char **text, int64_t *ret_seconds) {
  static const struct {
    int64_t seconds;
    const char *names[5];
  } units[] = {
      {1, {"s", "sec", "secs", "second", "seconds"}},
      {60, {"m", "min", "mins", "minute", "minutes"}},
      {3600, {"h", "hr", "hrs", "hour", "hours"}},
      {86400, {"d", "day", "days"}},
      {604800, {"w", "week", "weeks"}},
  };
  size_t length = 0;
  while (isalpha((unsigned char)(*text)[length]))
    length++;
  /* To systemd and Grafana, "M" is a month. */
  if (length == 1 && **text == 'M')
    return false;
  for (size_t unit = 0; unit < ARRAY_LENGTH(units); unit++) {
    for (size_t i = 0; i < ARRAY_LENGTH(units[unit].names); i++) {
      const char *name = units[unit].names[i];
      if (name && strlen(name) == length && skip_word(text, name)) {
        *ret_seconds = units[unit].seconds;
        return true;
      }
    }
  }
  return false;
}

/* "1h30m", "15 min ago", or Grafana's "now-15m". */
static bool parse_span(const char *text, int64_t *ret_seconds) {
  skip_word(&text, "now-");
  *ret_seconds = 0;
  do {
    int64_t count, unit;
    if (!read_number(&text, &count) || *ret_seconds > SECONDS_MAX)
      return false;
    skip_spaces(&text);
    if (!read_unit(&text, &unit))
      return false;
    skip_spaces(&text);
    *ret_seconds += count * unit;
  } while (*text && strcasecmp(text, "ago") != 0);
  return true;
}

static bool parse_epoch(const char *text, int64_t *ret) {
  bool marked = skip_word(&text, "@");
  bool milliseconds = strlen(text) == MILLISECOND_EPOCH_DIGITS;
  if (!isdigit((unsigned char)*text))
    return false;
  char *end;
  *ret = strtoll(text, &end, 10);
  if (milliseconds)
    *ret /= 1000;
  return !*end && *ret <= SECONDS_MAX && (marked || *ret >= PLAUSIBLE_EPOCH);
}

/* A fraction of a second is passed over. */
static const char *read_time_of_day(const char *text, struct tm *time) {
  time->tm_sec = 0;
  text = strptime(text, "%H:%M", time);
  if (!text || *text != ':')
    return text;
  text = strptime(text, ":%S", time);
  if (text && *text == '.' && isdigit((unsigned char)text[1]))
    text += 1 + strspn(text + 1, DIGITS);
  return text;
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

/* "today" or "yesterday", at midnight unless a time follows. */
static bool parse_day_name(const char *text, time_t now, int64_t *ret) {
  struct tm today;
  if (!localtime_r(&now, &today))
    return false;
  struct tm time = {.tm_year = today.tm_year, .tm_mon = today.tm_mon, .tm_mday = today.tm_mday};
  if (skip_word(&text, "yesterday"))
    time.tm_mday--;
  else if (!skip_word(&text, "today"))
    return false;
  if (*text == ' ')
    text = read_time_of_day(text + 1, &time);
  *ret = local_seconds(time);
  return text && !*text;
}

/* strptime would take "26" for the year 26, so the digits are counted first. */
static const char *read_date_and_time(const char *text, struct tm *time) {
  size_t digits = strspn(text, DIGITS);
  if (digits == strlen("20270115") && text[digits] == 'T' &&
      strspn(text + digits + 1, DIGITS) == strlen("031200"))
    return strptime(text, "%Y%m%dT%H%M%S", time);
  if (digits != strlen("2027"))
    return NULL;
  text = strptime(text, "%Y-%m-%d", time);
  if (text && (*text == 'T' || *text == ' '))
    text = read_time_of_day(text + 1, time);
  return text;
}

static bool parse_date(const char *text, int64_t *ret) {
  struct tm time = {0};
  text = read_date_and_time(text, &time);
  struct tm normal = time, zone = {0};
  int64_t as_utc = timegm(&normal);
  if (!text || normal.tm_mday != time.tm_mday)
    return false;
  if (!*text) {
    *ret = local_seconds(time);
    return true;
  }
  text = strcasecmp(text, " UTC") == 0 ? "" : strptime(text, "%z", &zone);
  *ret = as_utc - zone.tm_gmtoff;
  return text && !*text;
}

bool moment_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns) {
  int64_t now = (int64_t)(now_ns / NS_PER_S), seconds = 0;
  if (strcasecmp(text, "now") == 0 || parse_span(text, &seconds)) {
    *ret_ns = seconds < now ? now_ns - (uint64_t)seconds * NS_PER_S : 1;
    return true;
  }
  if (!parse_epoch(text, &seconds) && !parse_time_of_day(text, now, &seconds) &&
      !parse_day_name(text, now, &seconds) && !parse_date(text, &seconds))
    return false;
  *ret_ns = seconds > 0 ? (uint64_t)SMALLER(seconds, SECONDS_MAX) * NS_PER_S : 1;
  return true;
}
