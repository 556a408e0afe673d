#include "tasks/collector/store.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* The rest is kept for blocks that threads share, enough for every name and row. */
#define PRIVATE_BLOCKS (REGION_BLOCKS / 2)

/* Any other file has no seals, or has F_SEAL_SEAL. */
static bool is_new_memory(int fd) {
  struct stat status;
  int seals = fcntl(fd, F_GET_SEALS);
  return seals >= 0 && !(seals & F_SEAL_SEAL) && fstat(fd, &status) == 0 && status.st_size == 0;
}

static bool open_memory(struct private_fd *ret) {
  /* Growing a file past this limit would raise SIGXFSZ. */
  struct rlimit limit;
  ret->fd = -1;
  if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur < sizeof(struct region) ||
      !private_fd_adopt(ret, memfd_create("cpustall-itt", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                        is_new_memory))
    return false;
  if (ftruncate(ret->fd, sizeof(struct region)) == 0 &&
      fcntl(ret->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
    return true;
  private_fd_close(ret);
  return false;
}

/* The daemon reads only pages that exist. Under strict overcommit the first touch of one can raise
 * SIGBUS, where asking for it (Linux 5.14 and later) gives an error. */
static bool commit(const void *start, size_t size) {
  size_t page_size = (size_t)getpagesize(), before = (uintptr_t)start % page_size;
  char *first = (char *)start - before;
  if (!size || madvise(first, before + size, MADV_POPULATE_WRITE) == 0)
    return true;
  if (errno == EFAULT || errno == ENOMEM)
    return false;
  for (size_t offset = 0; offset < before + size; offset += page_size)
    (void)*(volatile char *)(first + offset);
  return true;
}

/* With no descriptor the memory is anonymous, until store_share succeeds. It starts inaccessible
 * so that a program under mlockall(MCL_FUTURE) does not get all of it allocated. */
static struct region *map_region(const struct private_fd *memory) {
  bool anonymous = memory->fd < 0;
  int flags = MAP_SHARED | MAP_NORESERVE | (anonymous ? MAP_ANONYMOUS : 0);
  struct region *region = mmap(NULL, sizeof *region, PROT_NONE, flags, memory->fd, 0);
  if (region == MAP_FAILED)
    return NULL;
  munlock(region, sizeof *region);
  madvise(region, sizeof *region, MADV_DONTDUMP);
  if ((anonymous || private_fd_is_ours(memory)) &&
      mprotect(region, sizeof *region, PROT_READ | PROT_WRITE) == 0 &&
      commit(region, offsetof(struct region, names)))
    return region;
  munmap(region, sizeof *region);
  return NULL;
}

struct store *store_create(uint64_t slow_ns) {
  struct store *store = collector_allocate(sizeof *store);
  if (!store)
    return NULL;
  open_memory(&store->memory);
  store->region = map_region(&store->memory);
  if (!store->region) {
    private_fd_close(&store->memory);
    munmap(store, sizeof *store);
    return NULL;
  }
  store->name_count = REGION_FIRST_NAME;
  store->region->header.slow_ns = slow_ns;
  store->region->header.magic = REGION_MAGIC;
  return store;
}

static bool copy_part(void *to, const void *from, size_t size) {
  if (!commit(to, size))
    return false;
  memcpy(to, from, size);
  return true;
}

static bool copy_all_but_tasks(const struct store *store, struct region *to) {
  const struct region *from = store->region;
  if (!copy_part(to, from, offsetof(struct region, names) + store->name_count * REGION_NAME_SIZE) ||
      !copy_part(to->threads, from->threads, store->thread_count * sizeof to->threads[0]) ||
      !copy_part(to->pages, from->pages, store->page_count * sizeof to->pages[0]) ||
      !commit(to->blocks, store->block_count * sizeof to->blocks[0]))
    return false;
  to->header.missed_tasks = 0;
  for (uint32_t i = 0; i < store->block_count; i++)
    to->blocks[i].label = from->blocks[i].label;
  return true;
}

/* Takes them as the daemon does, since a daemon may still be reading `from`. */
static void move_block(struct region_block *to, struct region_block *from) {
  uint64_t max_ns = atomic_exchange(&from->max_ns, 0), moved = 0;
  for (unsigned i = 0; i < REGION_CELLS; i++) {
    uint64_t cell = atomic_exchange(&from->cells[i], 0);
    to->cells[i] += cell;
    moved |= cell;
  }
  if (!moved)
    return;
  to->since_ns = max_ns ? from->since_ns : collector_now_ns();
  if (to->max_ns <= max_ns)
    to->max_ns = LARGER(max_ns, 1);
}

/* `fresh` takes over the region's address. */
static bool replace_region(struct store *store, struct region *fresh) {
  const size_t size = sizeof *fresh;
  struct region *old = mremap(store->region, 0, size, MREMAP_MAYMOVE);
  if (old == MAP_FAILED)
    return false;
  bool moved =
      mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, store->region) != MAP_FAILED;
  if (moved) {
    store->region->header.missed_tasks += atomic_exchange(&old->header.missed_tasks, 0);
    for (uint32_t i = 0; i < store->block_count; i++)
      move_block(&store->region->blocks[i], &old->blocks[i]);
  }
  munmap(old, size);
  return moved;
}

bool store_share(struct store *store) {
  if (private_fd_is_ours(&store->memory) &&
      !(fcntl(store->memory.fd, F_GET_SEALS) & F_SEAL_FUTURE_WRITE))
    return true;
  private_fd_close(&store->memory);
  if (!open_memory(&store->memory))
    return false;
  struct region *fresh = map_region(&store->memory);
  if (fresh && copy_all_but_tasks(store, fresh) && replace_region(store, fresh))
    return true;
  if (fresh)
    munmap(fresh, sizeof *fresh);
  private_fd_close(&store->memory);
  return false;
}

/* The name, or REGION_NO_TASK and the free slot where it belongs. */
static uint8_t find_name(struct store *store, const char *text, size_t *ret_slot) {
  for (size_t slot = collector_hash(text);; slot++) {
    *ret_slot = slot % ARRAY_LENGTH(store->names_by_hash);
    uint8_t name = store->names_by_hash[*ret_slot];
    if (!name || strncmp(store->region->names[name], text, REGION_NAME_SIZE) == 0)
      return name;
  }
}

static uint8_t add_name(struct store *store, const char *text, size_t slot) {
  uint32_t name = store->name_count;
  if (name == REGION_NAMES || !copy_part(store->region->names[name], text, strlen(text) + 1))
    return REGION_OTHER_TASK;
  store->names_by_hash[slot] = (uint8_t)name;
  store->name_count++;
  return (uint8_t)name;
}

uint8_t store_name(struct store *store, const char *text) {
  size_t slot;
  bool full = store->name_count == REGION_NAMES;
  uint8_t name = find_name(store, text, &slot);
  if (name || full)
    return name ? name : REGION_OTHER_TASK;
  collector_lock();
  name = find_name(store, text, &slot);
  if (!name)
    name = add_name(store, text, slot);
  collector_unlock();
  return name;
}

static uint16_t add_block(struct store *store, uint8_t name, unsigned row) {
  struct region_block *block = &store->region->blocks[store->block_count];
  if (store->block_count == REGION_BLOCKS || !commit(block, sizeof *block))
    return 0;
  block->label = region_label(name, (uint8_t)row);
  store->region->header.block_count = ++store->block_count;
  return (uint16_t)store->block_count;
}

uint16_t store_block(struct store *store, uint8_t name, bool slow, unsigned row) {
  if (store->block_count < PRIVATE_BLOCKS)
    return add_block(store, name, row);
  uint16_t *shared = &store->shared_blocks.at[name][slow][row];
  if (!*shared)
    *shared = add_block(store, name, row);
  return *shared;
}

static int add_page(struct store *store) {
  if (!commit(store->region->pages[store->page_count], sizeof store->region->pages[0]))
    return -1;
  return (int)store->page_count++;
}

int store_page(struct store *store) {
  uint32_t kept_for_threads = REGION_THREADS - store->thread_count;
  return store->page_count + kept_for_threads < REGION_PAGES ? add_page(store) : -1;
}

int store_thread(struct store *store, uint16_t *ret_page) {
  struct region_thread *thread = &store->region->threads[store->thread_count];
  if (store->thread_count == REGION_THREADS || !commit(thread, sizeof *thread))
    return -1;
  int page = add_page(store);
  if (page < 0)
    return -1;
  thread->pages[0] = *ret_page = (uint16_t)page;
  store->region->header.thread_count = ++store->thread_count;
  return (int)store->thread_count - 1;
}
