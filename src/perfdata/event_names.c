#include "perfdata/event_names.h"

#include "base/util.h"

#include <stdio.h>

#define TRACING_MAGIC "\027\010Dtracing"
/* Enough for the first two lines of a format file. */
#define FORMAT_HEAD_SIZE 160

static const char *const hardware_names[] = {
    [PERF_COUNT_HW_CPU_CYCLES] = "cycles",
    [PERF_COUNT_HW_INSTRUCTIONS] = "instructions",
    [PERF_COUNT_HW_CACHE_REFERENCES] = "cache-references",
    [PERF_COUNT_HW_CACHE_MISSES] = "cache-misses",
    [PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "branches",
    [PERF_COUNT_HW_BRANCH_MISSES] = "branch-misses",
    [PERF_COUNT_HW_BUS_CYCLES] = "bus-cycles",
    [PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = "stalled-cycles-frontend",
    [PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = "stalled-cycles-backend",
    [PERF_COUNT_HW_REF_CPU_CYCLES] = "ref-cycles",
};

static const char *const software_names[] = {
    [PERF_COUNT_SW_CPU_CLOCK] = "cpu-clock",
    [PERF_COUNT_SW_TASK_CLOCK] = "task-clock",
    [PERF_COUNT_SW_PAGE_FAULTS] = "page-faults",
    [PERF_COUNT_SW_CONTEXT_SWITCHES] = "context-switches",
    [PERF_COUNT_SW_CPU_MIGRATIONS] = "cpu-migrations",
    [PERF_COUNT_SW_PAGE_FAULTS_MIN] = "minor-faults",
    [PERF_COUNT_SW_PAGE_FAULTS_MAJ] = "major-faults",
    [PERF_COUNT_SW_ALIGNMENT_FAULTS] = "alignment-faults",
    [PERF_COUNT_SW_EMULATION_FAULTS] = "emulation-faults",
    [PERF_COUNT_SW_DUMMY] = "dummy",
    [PERF_COUNT_SW_BPF_OUTPUT] = "bpf-output",
    [PERF_COUNT_SW_CGROUP_SWITCHES] = "cgroup-switches",
};

static const char *const cache_names[] = {
    [PERF_COUNT_HW_CACHE_L1D] = "L1-dcache", [PERF_COUNT_HW_CACHE_L1I] = "L1-icache",
    [PERF_COUNT_HW_CACHE_LL] = "LLC",        [PERF_COUNT_HW_CACHE_DTLB] = "dTLB",
    [PERF_COUNT_HW_CACHE_ITLB] = "iTLB",     [PERF_COUNT_HW_CACHE_BPU] = "branch",
    [PERF_COUNT_HW_CACHE_NODE] = "node",
};

/* By operation, then by whether only misses count. */
static const char *const cache_access_names[][2] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"loads", "load-misses"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"stores", "store-misses"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetches", "prefetch-misses"},
};

/* Without it, two events of a capture could share a name and be added up. */
static const char *mode_suffix(const struct perf_event_attr *attr) {
  if (attr->exclude_kernel == attr->exclude_user)
    return "";
  return attr->exclude_kernel ? ":u" : ":k";
}

void event_name_from_attr(const struct perf_event_attr *attr, char *ret, size_t size) {
  /* On a hybrid CPU, the upper half names the PMU. */
  uint32_t generic = (uint32_t)attr->config;
  uint32_t cache = generic & 0xff, operation = generic >> 8 & 0xff, result = generic >> 16;
  const char *suffix = mode_suffix(attr);
  if (attr->type == PERF_TYPE_HARDWARE && generic < ARRAY_LENGTH(hardware_names))
    snprintf(ret, size, "%s%s", hardware_names[generic], suffix);
  else if (attr->type == PERF_TYPE_SOFTWARE && attr->config < ARRAY_LENGTH(software_names))
    snprintf(ret, size, "%s%s", software_names[attr->config], suffix);
  else if (attr->type == PERF_TYPE_HW_CACHE && cache < ARRAY_LENGTH(cache_names) &&
           operation < ARRAY_LENGTH(cache_access_names) &&
           result <= PERF_COUNT_HW_CACHE_RESULT_MISS)
    snprintf(ret, size, "%s-%s%s", cache_names[cache], cache_access_names[operation][result],
             suffix);
  else
    snprintf(ret, size, "type=%u,config=0x%llx%s", attr->type, attr->config, suffix);
}

/* A copy of a file of tracefs, after its size. */
static struct cursor take_file(struct cursor *data) {
  uint64_t size = cursor_u64(data);
  const void *text = cursor_take(data, size, 1);
  return cursor_over(text, size);
}

static void read_formats(struct cursor *data, const char *system, tracepoint_handler *handle,
                         void *context) {
  for (uint32_t left = cursor_u32(data); left && !data->overrun; left--) {
    struct cursor format = take_file(data);
    char head[FORMAT_HEAD_SIZE] = "", name[FORMAT_HEAD_SIZE];
    cursor_copy(&format, head, SMALLER(format.left, sizeof head - 1));
    char *id = strstr(head, "\nID: ");
    if (!id || !starts_with(head, "name: "))
      continue;
    *id = '\0';
    snprintf(name, sizeof name, "%s:%s", system, head + strlen("name: "));
    handle(strtoull(id + strlen("\nID: "), NULL, 10), name, context);
  }
}

/* The layout is that of tracing_data_get() in perf's util/trace-event-info.c. */
void tracing_data_read(struct cursor data, tracepoint_handler *handle, void *context) {
  const void *magic = cursor_take(&data, strlen(TRACING_MAGIC), 1);
  if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0)
    return;
  cursor_string(&data);     /* the version */
  cursor_take(&data, 2, 1); /* the byte order and the size of a long */
  cursor_u32(&data);        /* the size of a page */
  cursor_string(&data);     /* "header_page" */
  take_file(&data);
  cursor_string(&data); /* "header_event" */
  take_file(&data);
  read_formats(&data, "ftrace", handle, context);
  for (uint32_t left = cursor_u32(&data); left && !data.overrun; left--) {
    const char *system = cursor_string(&data);
    if (system)
      read_formats(&data, system, handle, context);
  }
}
