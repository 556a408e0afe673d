#include "counters/event_list.h"

#include "counters/event_name.h"
#include "counters/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum field { CODE, UMASK, UMASK_EXT, EDGE, ANY, INVERT, CMASK, MSR_VALUE, PERIOD, FIELD_COUNT };

static const struct {
  const char *key;
  uint64_t highest;
} fields[FIELD_COUNT] = {
    [CODE] = {"EventCode", 0xfff},
    [UMASK] = {"UMask", 0xff},
    [UMASK_EXT] = {"UMaskExt", 0xff},
    [EDGE] = {"EdgeDetect", 1},
    [ANY] = {"AnyThread", 1},
    [INVERT] = {"Invert", 1},
    [CMASK] = {"CounterMask", 0xff},
    [MSR_VALUE] = {"MSRValue", UINT64_MAX},
    [PERIOD] = {"SampleAfterValue", INT64_MAX},
};

/* An offcore event lists two codes; the kernel wants the first and finds the other itself. */
static int read_field(yajl_val event, enum field field, uint64_t *ret, struct problem *problem) {
  yajl_val value = json_member(event, fields[field].key);
  *ret = YAJL_IS_TRUE(value);
  if (!value || YAJL_IS_NULL(value) || YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value))
    return 0;
  const char *text = json_text(value) ? json_text(value) : "a list or object";
  char first[40];
  size_t length = field == CODE || field == UMASK ? strcspn(text, ",") : strlen(text);
  snprintf(first, sizeof first, "%.*s", (int)length, text);
  if (length >= sizeof first || !text_to_number(first, ret) || *ret > fields[field].highest)
    return problem_set(problem, -EINVAL, "%s is \"%.40s\"; expected a number from 0 to %#" PRIx64,
                       fields[field].key, text, fields[field].highest);
  return 0;
}

/* The layout of IA32_PERFEVTSELx (Intel SDM vol. 3B); AMD adds the code's high bits at 32. */
static uint64_t encode(const char *name, const uint64_t values[FIELD_COUNT]) {
  uint64_t select = (values[CODE] & 0xff) | values[UMASK] << 8 | (values[CODE] >> 8) << 32;
  /* Intel numbers the fixed counters as unit masks of event 0. Linux knows the first two by their
   * architectural codes, which also lets them move to a general counter. */
  if (select == 0x100 && !strcasestr(name, "PREC_DIST"))
    select = 0xc0;
  else if (select == 0x200)
    select = 0x3c;
  return select | values[EDGE] << 18 | values[ANY] << 21 | values[INVERT] << 23 |
         values[CMASK] << 24 | values[UMASK_EXT] << 40;
}

static bool is_core_event(yajl_val event) {
  const char *unit = json_text(json_member(event, "Unit"));
  return json_member(event, "MetricName") == NULL && (!unit || strncasecmp(unit, "cpu", 3) == 0);
}

static int add_event(yajl_val event, struct dictionary *events, struct problem *problem) {
  char name[EVENT_NAME_MAX + 1], spelling[96];
  const char *written = json_text(json_member(event, "EventName"));
  if (!written || !text_copy_trimmed(name, sizeof name, written) || !*name)
    return problem_set(problem, -EINVAL, "it needs an EventName of 1 to %d characters",
                       EVENT_NAME_MAX);
  uint64_t values[FIELD_COUNT];
  for (enum field field = 0; field < FIELD_COUNT; field++)
    if (read_field(event, field, &values[field], problem) < 0)
      return -EINVAL;
  /* perf leaves out the code 0 of the fixed counters. */
  if (!json_text(json_member(event, "EventCode")) && (values[UMASK] < 1 || values[UMASK] > 7))
    return problem_set(problem, -EINVAL, "it has no EventCode");
  snprintf(spelling, sizeof spelling, "r%" PRIx64 ":config1=%#" PRIx64 ":period=%" PRIu64,
           encode(name, values), values[MSR_VALUE], values[PERIOD]);
  int error = dictionary_set(events, name, spelling);
  return error < 0 ? problem_set(problem, error, "there is no room for more events") : 0;
}

static int add_events(yajl_val list, struct dictionary *events, struct problem *problem) {
  size_t core_events = 0;
  for (size_t i = 0; i < json_list_length(list); i++) {
    yajl_val event = json_list_item(list, i);
    struct problem inner;
    if (!is_core_event(event))
      continue;
    int error = add_event(event, events, &inner);
    const char *name = json_text(json_member(event, "EventName"));
    if (error < 0)
      return problem_set(problem, error, "event %zu (%.80s): %s", i + 1, name ? name : "unnamed",
                         inner.text);
    core_events++;
  }
  if (core_events == 0)
    return problem_set(problem, -EINVAL,
                       "it lists no core events, and uncore events and metrics are not supported");
  return 0;
}

int event_list_load(yajl_val document, struct dictionary *events, struct problem *problem) {
  yajl_val list = YAJL_IS_ARRAY(document) ? document : json_member(document, "Events");
  if (!YAJL_IS_ARRAY(list))
    return problem_set(problem, -EINVAL, "expected a list of events, alone or under \"Events\"");
  struct dictionary longer;
  int error = dictionary_copy(&longer, events) < 0 ? problem_set(problem, -ENOMEM, "out of memory")
                                                   : add_events(list, &longer, problem);
  if (error < 0) {
    dictionary_deinit(&longer);
    return error;
  }
  dictionary_deinit(events);
  *events = longer;
  return 0;
}
