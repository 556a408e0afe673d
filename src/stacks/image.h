/* What we keep of one body of code: an ELF file, the vdso, the kernel or a JIT's output. Loading
 * may block, and touches nothing but its arguments, so it runs on the worker. */
#pragma once

#include "stacks/listed_symbols.h"
#include "stacks/owner.h"
#include "stacks/symbols.h"
#include "stacks/unwind_table.h"

#define IMAGE_SEGMENTS_MAX 8
/* The process, a living ancestor, and ourselves. */
#define IMAGE_ROOTS_MAX 3

enum image_kind { IMAGE_FILE, IMAGE_VDSO, IMAGE_KERNEL, IMAGE_MODULE, IMAGE_JIT };

/* Changes when a file does. */
struct file_stamp {
  uint64_t inode, size, changed_ns;
};

/* Where a capture's kernel had the symbol _text, or else _stext. */
struct kernel_anchor {
  uint64_t address;
  bool is_stext;
};

struct image_request {
  enum image_kind kind;
  const char *path;
  struct file_identity identity;
  bool recorded; /* perhaps on another machine, so only a build-id can vouch for a file */
  struct owner owner;
  uint32_t pid;                    /* 0 when there is no process to ask */
  uint32_t roots[IMAGE_ROOTS_MAX]; /* pids whose root directories to search; the last is 0 */
  uint64_t start, end;             /* of a mapping of the file in `pid` */
  struct kernel_anchor kernel_anchor;
  size_t max_bytes;
};

/* Turns a position, which is a file offset or a run-time address, into the image's addresses. */
struct segment {
  uint64_t position, size, address;
};

struct image {
  struct segment segments[IMAGE_SEGMENTS_MAX];
  size_t segment_count;
  uint64_t entry_point;
  struct kernel_text kernel_text; /* whose symbols, unlike those of modules, never change */
  struct file_identity identity;
  struct symbols symbols;
  struct unwind_table *unwind_table; /* NULL when there is none that we can use */
  bool damaged;                      /* some of it was corrupt or over the cap, and left out */
  bool confidential; /* it has names that not everyone who can map the file may read */
};

/* `stamp` is that of the file last loaded, or zero. -EALREADY means that it has not changed. */
int image_load(const struct image_request *request, struct file_stamp *stamp, struct image **ret);
void image_destroy(struct image *image);
size_t image_bytes(const struct image *image);
bool image_address_of(const struct image *image, uint64_t position, uint64_t *ret);
