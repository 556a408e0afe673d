/* The inlined calls, file and line at an address, from DWARF. libdw's own search walks a whole
 * compilation unit for every address, so each unit is flattened into ranges when first asked. */
#pragma once

#include <elfutils/libdw.h>

/* One function of those that an address belongs to. An outer one's line is that of its call. */
struct dwarf_frame {
  const char *function; /* perhaps mangled */
  const char *file;     /* NULL when unknown */
  uint32_t line;        /* 0 when unknown */
};

struct dwarf_frames;

/* Borrows `dwarf`. -ENODATA if it has no unit. */
int dwarf_frames_create(Dwarf *dwarf, struct dwarf_frames **ret);
void dwarf_frames_destroy(struct dwarf_frames *frames);
size_t dwarf_frames_bytes(const struct dwarf_frames *frames);

/* Returns how many frames there are, or -ENOMEM; 0 if no unit covers the address. The last is the
 * function that the others were inlined into, and has no name: the symbols know it best. If they
 * do not fit, the innermost are left out. The strings last as long as the Dwarf. */
int dwarf_frames_find(struct dwarf_frames *frames, uint64_t address, struct dwarf_frame *ret,
                      size_t max);
