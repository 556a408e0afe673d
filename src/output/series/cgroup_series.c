#include "output/series/cgroup_series.h"

#include "output/series/names.h"

#include <stdio.h>
#include <string.h>

/* What is left of a name after "path-", "head-" or "tail-". */
#define PART_SIZE (SERIES_NAME_SIZE - 5)
/* conf/prometheus/prometheus.yml has a rule for each slash of a part. */
#define PART_SLASHES_MAX 8
#define SPELLING_SIZE sizeof "%00"

static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.@:";

/* Spells the start of `text` in bytes that every writer takes, and returns the rest. */
static const char *spell(const char *text, char ret[SPELLING_SIZE]) {
  /* systemd's escape stays in one piece: a name that ends in a backslash breaks InfluxDB's input.
   */
  if (text[0] == '\\' && text[1] == 'x') {
    snprintf(ret, SPELLING_SIZE, "\\x");
    return text + 2;
  }
  if (*text == '/') /* which collectd would turn into an underscore */
    snprintf(ret, SPELLING_SIZE, ",");
  else if (strchr(plain, *text))
    snprintf(ret, SPELLING_SIZE, "%c", *text);
  else
    snprintf(ret, SPELLING_SIZE, "%%%02X", (unsigned char)*text);
  return text + 1;
}

/* Returns what did not fit. */
static const char *fill_part(const char *text, char ret[PART_SIZE]) {
  char *end = ret;
  size_t slashes = 0;
  *end = '\0';
  while (*text) {
    char spelling[SPELLING_SIZE];
    const char *rest = spell(text, spelling);
    slashes += *text == '/';
    if (slashes > PART_SLASHES_MAX || (size_t)(end - ret) + strlen(spelling) >= PART_SIZE)
      break;
    end = stpcpy(end, spelling);
    text = rest;
  }
  return text;
}

static void send_part(const char *kind, const char *part, const char *scope_name,
                      struct sender *sender) {
  char name[SERIES_NAME_SIZE];
  snprintf(name, sizeof name, "%s-%s", kind, part);
  send_gauge(sender, (struct family){"cpustall_cgroup", scope_name, "gauge"}, name, 1);
}

void cgroup_series_send(const char *path, const char *scope_name, struct sender *sender) {
  char head[PART_SIZE], tail[PART_SIZE];
  const char *rest = fill_part(path, head);
  if (!*rest) {
    send_part("path", head, scope_name, sender);
    return;
  }
  if (*fill_part(rest, tail))
    return;
  send_part("head", head, scope_name, sender);
  send_part("tail", tail, scope_name, sender);
}
