/* The memory that an instrumented process shares with the daemon, and all that the two agree on.
 *
 * The collector connects to a stream socket and sends one byte with a sealed memfd of this layout.
 * It then adds each task that ends to a cell, and the daemon takes cells by swapping in zero. A
 * task is therefore in exactly one place at any time, whichever side stops or starts again.
 *
 * The daemon adds F_SEAL_FUTURE_WRITE once it has mapped the memfd, which therefore serves one
 * connection: for the next, the collector moves to a new one.
 *
 * Neither side trusts an index that it reads here. Times are the process's CLOCK_MONOTONIC. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

/* The last byte is the layout's version. */
#define REGION_MAGIC UINT64_C(0x6370757374616c02)
#define REGION_SOCKET_VARIABLE "CPUSTALL_ITT_SOCKET"
#define REGION_DEFAULT_SOCKET "/run/cpustall/itt.sock"

#define REGION_NAMES 256
#define REGION_NAME_SIZE 256
#define REGION_THREADS 1024
#define REGION_BLOCKS 32768
#define REGION_PAGES 8192
#define REGION_PAGE_CHANGES 512
#define REGION_THREAD_PAGES 256
#define REGION_CACHE_LINE 64

/* These two have no text. */
enum { REGION_NO_TASK, REGION_OTHER_TASK, REGION_FIRST_NAME };

/* A row is one power of two of durations, cut into cells where latency/histogram.h cuts bins. */
#define REGION_ROWS 48
#define REGION_CELL_BITS 5
#define REGION_CELLS (1U << REGION_CELL_BITS)
#define REGION_LONGEST_NS (UINT64_C(1) << (REGION_ROWS + REGION_CELL_BITS - 1))

/* The tasks of one name and row. Each thread has its own while they last, to share no cache line.
 * Tasks over `slow_ns` get blocks apart, so a cell's mean tells whether all of it is slow. */
struct region_block {
  alignas(REGION_CACHE_LINE) _Atomic uint64_t label;
  _Atomic uint64_t max_ns;   /* raised after adding to a cell; 0 means nothing to take */
  _Atomic uint64_t since_ns; /* when the oldest task in it ended */
  /* A count above a sum of offsets from the cell's shortest duration, so both move as one. */
  _Atomic uint64_t cells[REGION_CELLS];
};

/* A ring of changes that grows a page at a time. A change is a time and, in the low byte, the
 * name of the innermost task from then on. */
struct region_thread {
  alignas(REGION_CACHE_LINE) _Atomic uint64_t cursor; /* changes held << 32 | the next to write */
  _Atomic uint64_t since_ns;                          /* older changes are an earlier thread's */
  _Atomic uint16_t pages[REGION_THREAD_PAGES];
};

struct region_header {
  _Atomic uint64_t magic;
  _Atomic uint64_t slow_ns;       /* the daemon's SlowMs */
  _Atomic uint64_t interval_ns;   /* how long the daemon lets tasks gather */
  _Atomic uint64_t next_check_ns; /* of the connection; a daemon that lets go clears it */
  _Atomic uint32_t block_count, thread_count;
  char rest_of_line[24]; /* every task reads the line above, so writes stay off it */
  _Atomic uint64_t missed_tasks;
};

/* Pages exist only once the collector has used them. */
struct region {
  struct region_header header;
  _Atomic uint32_t tids[REGION_THREADS]; /* in the process's own pid namespace */
  alignas(REGION_NAME_SIZE) char names[REGION_NAMES][REGION_NAME_SIZE];
  struct region_thread threads[REGION_THREADS];
  struct region_block blocks[REGION_BLOCKS];
  alignas(4096) _Atomic uint64_t pages[REGION_PAGES][REGION_PAGE_CHANGES];
};

/* The upper bytes are a check, which tells a label from the bytes of a stray write. */
static inline uint64_t region_label(uint8_t name, uint8_t row) {
  uint64_t key = (uint64_t)row << 8 | name;
  return (key + 1) * UINT64_C(0x9e3779b97f4a7c15) << 16 | key;
}

/* A row's cells are 2^this nanoseconds wide. */
static inline unsigned region_row_shift(unsigned row) {
  return row ? row - 1 : 0;
}

/* Where the count begins. The offsets of a full count just fit below it. */
static inline unsigned region_count_shift(unsigned row) {
  return 64 - (64 - region_row_shift(row)) / 2;
}

static inline uint64_t region_cell_shortest_ns(unsigned row, unsigned cell) {
  return ((uint64_t)(row ? REGION_CELLS + cell : cell) << region_row_shift(row)) + 1;
}

struct region_place {
  unsigned row, cell;
  uint64_t addend;
};

/* For 1 <= duration_ns <= REGION_LONGEST_NS. */
static inline struct region_place region_place_of(uint64_t duration_ns) {
  uint64_t below = duration_ns - 1;
  unsigned shift = 63 - (unsigned)__builtin_clzll(below | REGION_CELLS) - REGION_CELL_BITS;
  unsigned bin = shift * REGION_CELLS + (unsigned)(below >> shift), row = bin / REGION_CELLS;
  uint64_t offset = below & ((UINT64_C(1) << shift) - 1);
  return (struct region_place){row, bin % REGION_CELLS,
                               UINT64_C(1) << region_count_shift(row) | offset};
}

static inline uint64_t region_change(uint64_t time_ns, uint8_t name) {
  return time_ns << 8 | name;
}

/* How long before `time_ns` a change was made; right within a year either way. */
static inline int64_t region_change_age_ns(uint64_t change, uint64_t time_ns) {
  return (int64_t)((time_ns << 8) - (change & ~UINT64_C(0xff))) / 256;
}
