/* Decides which entries of an untrusted .eh_frame the unwinding libraries may see. Both believe
 * what they read: libdw allocates gigabytes for one large register number, and libunwind follows
 * an expression that loops and dies of one that divides. The screen interprets nothing; it only
 * passes entries made of the operations that compilers and assemblers emit. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One function's entry. The offsets are from the start of the section. */
struct screened_entry {
  int64_t code_offset;
  uint64_t code_size;
  uint32_t entry_offset;
};

typedef int screened_handler(const struct screened_entry *entry, void *context);

/* Returns how many entries were refused, or the handler's error. `address` is the section's. */
long frame_screen(const void *section, size_t size, uint64_t address, screened_handler *handle,
                  void *context);
