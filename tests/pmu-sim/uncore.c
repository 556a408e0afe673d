/* Memory controllers, after arch/x86/events/intel/uncore.c and amd/uncore.c. A PMU has a box on
 * some of the sockets, and each box's events live on one CPU of its socket. Boxes share no counters
 * with the cores, so their events stay out of the CPUs' lists. */
#include "sim.h"

#include <errno.h>

#define BOXES_MAX 128
#define BOX_EVENTS_MAX 8
#define BURSTS_MAX 8
#define BOX_COUNTERS 4
#define CODE_FREE_RUNNING 0xff

struct box_event {
  uint64_t code;
  double rate;
  uint64_t bursts[BURSTS_MAX]; /* added by the first read of an event, the second, and so on */
};

static struct box {
  uint32_t type;
  int socket;
  bool intel, free_running;
  double share; /* of the time, that other users leave */
  struct box_event events[BOX_EVENTS_MAX];
  size_t event_count;
} boxes[BOXES_MAX];
static size_t box_count;

static int sockets[CPUS_MAX];
static struct {
  int cpu;
  struct event *groups;
} collectors[CPUS_MAX]; /* by socket */

struct event **uncore_groups(const struct event *event) {
  return &collectors[event->box->socket].groups;
}

static struct box *find_box(uint32_t type, int socket) {
  for (struct box *box = boxes; box < boxes + box_count; box++)
    if (box->type == type && (socket < 0 || box->socket == socket))
      return box;
  return NULL;
}

static struct box_event *find_event(struct box *box, uint64_t code) {
  for (size_t i = 0; i < box->event_count; i++)
    if (box->events[i].code == code)
      return &box->events[i];
  return NULL;
}

void uncore_add_box(uint32_t type, int socket, bool intel, bool free_running) {
  if (box_count == BOXES_MAX)
    give_up("too many boxes");
  boxes[box_count++] = (struct box){
      .type = type, .socket = socket, .intel = intel, .free_running = free_running, .share = 1};
}

static struct box_event *get_event(uint32_t type, int socket, uint64_t code) {
  struct box *box = find_box(type, socket);
  if (find_event(box, code))
    return find_event(box, code);
  if (box->event_count == BOX_EVENTS_MAX)
    give_up("too many events in a box");
  box->events[box->event_count].code = code;
  return &box->events[box->event_count++];
}

void uncore_set_rate(uint32_t type, int socket, uint64_t code, double rate) {
  get_event(type, socket, code)->rate = rate;
}

void uncore_set_burst(uint32_t type, int socket, uint64_t code, size_t read, uint64_t count) {
  if (read >= BURSTS_MAX)
    give_up("too many bursts");
  get_event(type, socket, code)->bursts[read] = count;
}

void uncore_set_share(uint32_t type, int socket, double share) {
  find_box(type, socket)->share = share;
}

void uncore_place_cpu(int cpu, int socket) {
  sockets[cpu] = socket;
}

/* As uncore_change_context: events follow to the new CPU. Without one they die with the old. */
void uncore_set_collector(int socket, int cpu) {
  collectors[socket].cpu = cpu;
  for (struct event *leader = collectors[socket].groups; leader; leader = leader->next_group)
    if (cpu == ANY_CPU)
      group_kill(leader);
}

bool uncore_has_type(uint32_t type) {
  return find_box(type, -1) != NULL;
}

static bool excludes_anything(const struct perf_event_attr *attr) {
  return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle ||
         attr->exclude_guest || attr->exclude_host;
}

static int check_group(const struct event *event) {
  int members = 1;
  if (event->leader == event)
    return 0;
  if (event->leader->box != event->box)
    return -EINVAL;
  for (const struct event *member = event->leader; member; member = member->next_sibling)
    members++;
  return members <= BOX_COUNTERS ? 0 : -EINVAL;
}

/* As uncore_pmu_event_init and amd_uncore_event_init, and the core's checks around them. */
int uncore_admit(struct event *event) {
  bool intel = find_box(event->attr.type, -1)->intel;
  if (event->cpu == ANY_CPU || event->pid >= 0)
    return -EINVAL;
  struct box *box = find_box(event->attr.type, sockets[event->cpu]);
  if (!box || collectors[box->socket].cpu == ANY_CPU)
    return intel ? -EINVAL : -ENODEV;
  if (event->attr.sample_period)
    return intel ? -EINVAL : -EOPNOTSUPP;
  if (excludes_anything(&event->attr))
    return -EINVAL;
  event->box = box;
  event->code = event->attr.config;
  if (box->free_running && (event->code & 0xff) != CODE_FREE_RUNNING)
    return -EINVAL;
  event->cpu = collectors[box->socket].cpu;
  return check_group(event);
}

/* A code that the test gave no rate counts nothing. */
void uncore_advance(struct event *leader, uint64_t now) {
  double elapsed_ns = (double)(now - leader->updated_ns);
  double running_ns = elapsed_ns * leader->box->share;
  leader->updated_ns = now;
  for (struct event *member = leader; member; member = member->next_sibling) {
    const struct box_event *played = find_event(member->box, member->code);
    if (!event_is_on(member))
      continue;
    member->enabled_ns += elapsed_ns;
    member->running_ns += running_ns;
    member->count += played ? running_ns * played->rate / NS_PER_S : 0;
  }
}

void uncore_advance_all(void) {
  uint64_t now = now_ns();
  for (int socket = 0; socket < CPUS_MAX; socket++)
    for (struct event *leader = collectors[socket].groups; leader; leader = leader->next_group)
      uncore_advance(leader, now);
}

void uncore_note_read(struct event *leader) {
  for (struct event *member = leader; member; member = member->next_sibling) {
    const struct box_event *played = find_event(member->box, member->code);
    if (played && member->stream_position < BURSTS_MAX)
      member->count += (double)played->bursts[member->stream_position++];
  }
}
