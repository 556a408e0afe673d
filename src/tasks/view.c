#include "tasks/view.h"

#include "base/clock.h"
#include "base/drops.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* A restart may take this long, after the last daemon's unfinished interval, and lose nothing. */
#define BACKLOG_NS (30 * NS_PER_S)
#define INTERVAL_MAX_NS (3600 * NS_PER_S)

/* Touching a hole would allocate a page at our expense, and one that is swapped out would make us
 * wait. That one is sent for, and will be there next time. */
static bool map_if_resident(char *page) {
  unsigned char state;
  if (mincore(page, 1, &state) < 0 || !(state & 1)) {
    madvise(page, 1, MADV_WILLNEED);
    return false;
  }
  /* Without CAP_FOWNER, mincore calls every page resident once the client has made its file
   * read-only. This fails where a touch would raise SIGBUS; Linux before 5.14 lacks it. */
  return madvise(page, 1, MADV_POPULATE_READ) == 0 || errno == EINVAL;
}

static bool page_is_present(struct view *view, char *page) {
  if ((uintptr_t)page != view->last_page) {
    view->last_page = (uintptr_t)page;
    view->last_page_is_present = map_if_resident(page);
  }
  return view->last_page_is_present;
}

static bool is_present(struct view *view, const void *start, size_t size) {
  size_t page_size = (size_t)getpagesize();
  const char *end = (const char *)start + size;
  for (char *page = (char *)start - (uintptr_t)start % page_size; page < end; page += page_size)
    if (!page_is_present(view, page))
      return false;
  return true;
}

static bool header_is_present(struct view *view) {
  view->last_page = 0;
  return is_present(view, &view->region->header, sizeof view->region->header);
}

int view_check_memory(int fd) {
  /* Asked first, because the other two calls can hang on a file of another kind. */
  int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || !(seals & F_SEAL_GROW))
    return -EPERM;
  struct statfs filesystem;
  struct stat status;
  if (fstatfs(fd, &filesystem) < 0 || fstat(fd, &status) < 0)
    return -errno;
  /* Huge pages can be sealed too, and raise SIGBUS when their pool is empty. Pages allocated past
   * the end would be ours to free, however many. */
  bool fits = filesystem.f_type == TMPFS_MAGIC && status.st_size == sizeof(struct region) &&
              status.st_blocks <= 2 * status.st_size / S_BLKSIZE;
  return fits ? 0 : -EPROTO;
}

int view_open(struct view *view, int fd) {
  int error = view_check_memory(fd);
  if (error < 0)
    return error;
  struct region *region = mmap(NULL, sizeof *region, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (region == MAP_FAILED)
    return -errno;
  madvise(region, sizeof *region, MADV_DONTFORK);
  madvise(region, sizeof *region, MADV_DONTDUMP);
  view->region = region;
  return 0;
}

int view_seal_memory(int fd) {
  if (fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) == 0)
    return 0;
  return errno == EINVAL ? -ENOTSUP : -EPROTO;
}

int view_start(struct view *view, uint64_t slow_ns) {
  if (!header_is_present(view) || view->region->header.magic != REGION_MAGIC)
    return -EPROTO;
  view->region->header.slow_ns = slow_ns;
  return 0;
}

void view_close(struct view *view) {
  if (view->region)
    munmap(view->region, sizeof *view->region);
  *view = (struct view){0};
}

void view_ask_for_check(struct view *view) {
  if (header_is_present(view))
    view->region->header.next_check_ns = 0;
}

void view_rest(struct view *view, uint64_t interval_ns) {
  if (header_is_present(view))
    view->region->header.interval_ns = interval_ns;
  madvise(view->region, sizeof *view->region, MADV_DONTNEED);
}

bool view_name(struct view *view, uint8_t name, char ret[REGION_NAME_SIZE]) {
  const volatile char *text = view->region->names[name];
  view->last_page = 0;
  if (!is_present(view, view->region->names[name], REGION_NAME_SIZE))
    return false;
  for (size_t i = 0; i < REGION_NAME_SIZE; i++) {
    ret[i] = text[i];
    if (!ret[i])
      return i > 0;
    if ((unsigned char)ret[i] < ' ' || ret[i] == 0x7f)
      ret[i] = '?';
  }
  return false;
}

/* The maximum goes first: a task that the cells below miss will then raise it again. */
static bool take_block(struct region_block *block, uint64_t slow_ns, uint8_t *ret_name,
                       struct batch *ret) {
  uint64_t label = block->label, max_ns = atomic_exchange(&block->max_ns, 0), cells[REGION_CELLS];
  uint8_t name = (uint8_t)label, row = (uint8_t)(label >> 8);
  for (unsigned i = 0; i < REGION_CELLS; i++)
    cells[i] = block->cells[i] ? atomic_exchange(&block->cells[i], 0) : 0;
  if (label != region_label(name, row) || name == REGION_NO_TASK ||
      !batch_decode(row, cells, max_ns, slow_ns, ret)) {
    drops_add(DROP_TASK_RECORDS, 1);
    return false;
  }
  *ret_name = name;
  return ret->count;
}

/* How many blocks are in use; none when the header has been written over. */
static size_t count_blocks(struct view *view) {
  if (!header_is_present(view))
    return 0;
  uint32_t count = view->region->header.block_count;
  if (view->region->header.magic == REGION_MAGIC && count <= REGION_BLOCKS)
    return count;
  drops_add(DROP_TASK_RECORDS, 1);
  return 0;
}

static bool holds_tasks(struct view *view, struct region_block *block) {
  return is_present(view, block, sizeof *block) && block->max_ns;
}

size_t view_take(struct view *view, uint64_t slow_ns, batch_handler *handler, void *context) {
  size_t count = count_blocks(view);
  /* The limit keeps one client from wrapping the host's total. */
  if (header_is_present(view) && view->region->header.magic == REGION_MAGIC) {
    uint64_t missed = atomic_exchange(&view->region->header.missed_tasks, 0);
    drops_add(DROP_MISSED_TASKS, SMALLER(missed, UINT32_MAX));
  }
  for (size_t i = 0; i < count; i++) {
    struct region_block *block = &view->region->blocks[i];
    struct batch batch;
    uint8_t name;
    if (holds_tasks(view, block) && take_block(block, slow_ns, &name, &batch))
      handler(name, &batch, context);
  }
  return count;
}

size_t view_drop_backlog(struct view *view, uint64_t client_now_ns) {
  size_t count = count_blocks(view);
  uint64_t interval_ns = count ? view->region->header.interval_ns : 0;
  int64_t age_max_ns = (int64_t)(BACKLOG_NS + SMALLER(interval_ns, INTERVAL_MAX_NS));
  for (size_t i = 0; i < count; i++) {
    struct region_block *block = &view->region->blocks[i];
    struct batch batch;
    uint8_t name;
    if (holds_tasks(view, block) && (int64_t)(client_now_ns - block->since_ns) > age_max_ns &&
        take_block(block, 0, &name, &batch))
      drops_add(DROP_MISSED_TASKS, batch.count);
  }
  madvise(view->region, sizeof *view->region, MADV_DONTNEED);
  return count;
}

/* A thread's ring as it stood at one moment. */
struct ring {
  struct view *view;
  struct region_thread *thread;
  uint32_t oldest, length;
};

static bool read_change(const struct ring *ring, uint32_t age_rank, uint64_t *ret) {
  uint32_t position = (ring->oldest + age_rank) % ring->length;
  uint16_t page = ring->thread->pages[position / REGION_PAGE_CHANGES];
  if (page >= REGION_PAGES)
    return false;
  _Atomic uint64_t *change = &ring->view->region->pages[page][position % REGION_PAGE_CHANGES];
  if (!is_present(ring->view, change, sizeof *change))
    return false;
  *ret = *change;
  return true;
}

/* The thread goes on overwriting the oldest changes, which then look too new. If the one found is
 * still there afterwards, so was the one after it. */
static int search_ring(const struct ring *ring, uint64_t time_ns) {
  uint32_t low = 0, high = ring->length;
  uint64_t found = 0, change;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (!read_change(ring, middle, &change))
      return -ESTALE;
    if (region_change_age_ns(change, time_ns) >= 0) {
      found = change;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (!low) {
    bool may_have_wrapped = ring->length && ring->length % REGION_PAGE_CHANGES == 0;
    return may_have_wrapped ? -ESTALE : REGION_NO_TASK;
  }
  return read_change(ring, low - 1, &change) && change == found ? (uint8_t)found : -ESTALE;
}

/* A thread id can return, so the latest thread to have had it by then is the one. */
static struct region_thread *find_thread(struct view *view, uint32_t tid, uint64_t time_ns) {
  struct region *region = view->region;
  uint32_t count = header_is_present(view) ? region->header.thread_count : 0;
  if (count > REGION_THREADS || !is_present(view, region->tids, count * sizeof region->tids[0]))
    return NULL;
  struct region_thread *found = NULL;
  uint64_t found_since_ns = 0;
  for (uint32_t i = 0, tries = 4; i < count && tries; i++) {
    if (region->tids[i] != tid)
      continue;
    tries--;
    struct region_thread *thread = &region->threads[i];
    uint64_t since_ns = is_present(view, thread, sizeof *thread) ? thread->since_ns : UINT64_MAX;
    if (since_ns <= time_ns && since_ns >= found_since_ns) {
      found = thread;
      found_since_ns = since_ns;
    }
  }
  return found;
}

int view_task_at(struct view *view, uint32_t client_tid, uint64_t client_time_ns) {
  struct region_thread *thread = find_thread(view, client_tid, client_time_ns);
  if (!thread)
    return -ENOENT;
  uint64_t cursor = thread->cursor;
  struct ring ring = {view, thread, .oldest = (uint32_t)cursor, .length = (uint32_t)(cursor >> 32)};
  if (ring.length > REGION_THREAD_PAGES * REGION_PAGE_CHANGES || ring.oldest > ring.length)
    return -ESTALE;
  return search_ring(&ring, client_time_ns);
}
