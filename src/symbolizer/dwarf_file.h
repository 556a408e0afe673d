/* The DWARF of an ELF file. Only the command asks for it, since it can take gigabytes. */
#pragma once

#include "symbolizer/dwarf_frames.h"
#include "symbolizer/protocol.h"

/* All zero has not been opened. */
struct dwarf_file {
  bool opened;
  enum source_state state;
  Dwarf *dwarf, *supplement;
  int supplement_fd;
  struct dwarf_frames *frames; /* NULL without debug information */
};

/* Borrows `fd`. What stands in the way is left in `state`. */
void dwarf_file_open(struct dwarf_file *file, int fd);
void dwarf_file_deinit(struct dwarf_file *file);
size_t dwarf_file_bytes(const struct dwarf_file *file);

void dwarf_file_describe(const struct dwarf_file *file, struct source_description *ret);
/* Takes `fd`, even on failure: the file to which dwz moved what several debug files share. */
int dwarf_file_add_supplement(struct dwarf_file *file, int fd);
