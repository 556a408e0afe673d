/* The input is a debug file, which is asked about the addresses where its seeds have code. */
#include "base/util.h"
#include "symbolizer/dwarf_frames.h"

#define CODE_START 0x10000
#define CODE_BYTES 128

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct dwarf_frames *frames, uint64_t address) {
  struct dwarf_frame found[3];
  int count = dwarf_frames_find(frames, address, found, ARRAY_LENGTH(found));
  for (int i = 0; i < count; i++)
    if ((i + 1 < count && !strlen(found[i].function)) || !found[i].line != !found[i].file)
      abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_FREE char *copy = calloc(size + 1, 1);
  memcpy(copy, data, size);
  elf_version(EV_CURRENT);
  Elf *elf = elf_memory(copy, size);
  Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
  struct dwarf_frames *frames = NULL;
  if (dwarf && dwarf_frames_create(dwarf, &frames) == 0)
    for (uint64_t offset = 0; offset < CODE_BYTES; offset += 4)
      check(frames, CODE_START + offset);
  dwarf_frames_destroy(frames);
  dwarf_end(dwarf);
  elf_end(elf);
  return 0;
}
