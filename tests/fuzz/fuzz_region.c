/* The daemon's reading of a client's region. A region is too large and sparse to be the input, so
 * the input is a list of writes to it, mixed with the daemon's reads. */
#include "base/cursor.h"
#include "tasks/client.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#define SLOW_NS 1000000
#define STEPS_MAX 64

enum step { WRITE, LABEL, TAKE, DROP_BACKLOG, JOIN, REST, STEP_KINDS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_bytes(struct region *region, struct cursor *input) {
  static const size_t parts[] = {0,
                                 offsetof(struct region, tids),
                                 offsetof(struct region, names),
                                 offsetof(struct region, threads),
                                 offsetof(struct region, blocks),
                                 offsetof(struct region, pages)};
  size_t offset = parts[cursor_u16(input) % ARRAY_LENGTH(parts)];
  offset += cursor_u32(input);
  size_t size = cursor_u16(input) % 1024;
  cursor_copy(input, (char *)region + offset % (sizeof *region - 1024), size);
}

/* The check in a label is more than a fuzzer would guess. */
static void write_label(struct region *region, struct cursor *input) {
  uint16_t block = cursor_u16(input) % REGION_BLOCKS, key = cursor_u16(input);
  region->blocks[block].label = region_label((uint8_t)key, (uint8_t)(key >> 8));
}

static void check_name(const char *name) {
  assert(*name && strlen(name) < REGION_NAME_SIZE && !strpbrk(name, "\n\r\t\033\177"));
}

static void check_batch(uint16_t name, const char *cgroup, const struct batch *batch, void *names) {
  static struct histogram histogram;
  histogram = (struct histogram){0};
  batch_add_to(batch, &histogram);
  check_name(task_names_text(names, name));
  assert(!cgroup && histogram.samples && histogram.slow_samples <= histogram.samples);
  assert(histogram_weight_within(&histogram, 0, UINT64_MAX) == histogram.samples);
  assert(histogram.max <= REGION_LONGEST_NS && histogram.bins[histogram_bin_of(histogram.max)]);
}

static void take_step(struct client *client, struct task_names *names, struct cursor *input) {
  const char *name = NULL;
  uint32_t tid;
  switch ((enum step)(cursor_u16(input) % STEP_KINDS)) {
  case WRITE:
    write_bytes(client->view.region, input);
    break;
  case LABEL:
    write_label(client->view.region, input);
    break;
  case TAKE:
    client_take(client, names, SLOW_NS, 1, user_keep, client->user);
    break;
  case DROP_BACKLOG:
    view_drop_backlog(&client->view, cursor_u64(input));
    break;
  case JOIN:
    tid = cursor_u32(input);
    if (client_task_at(client, names, tid, cursor_u64(input), 1, &name) == 0 && name)
      check_name(name);
    break;
  default:
    view_rest(&client->view, 1);
    client_forget_names(client);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct task_names names;
  names = (struct task_names){0};
  struct client client = {.user = user_create(1, 1), .left_ns = UINT64_MAX};
  CLEANUP_CLOSE int fd = memfd_create("region", MFD_ALLOW_SEALING);
  if (ftruncate(fd, sizeof(struct region)) < 0 ||
      fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0 ||
      write(fd, &(uint64_t){REGION_MAGIC}, 8) != 8 || view_open(&client.view, fd) < 0 ||
      view_seal_memory(fd) < 0 || client_start(&client, SLOW_NS, 1) < 0)
    abort();
  struct cursor input = cursor_over(data, size);
  for (int i = 0; i < STEPS_MAX && input.left && !input.overrun; i++)
    take_step(&client, &names, &input);
  user_hand_over(client.user, check_batch, &names);
  view_close(&client.view);
  user_destroy(client.user);
  return 0;
}
