#include "symbolizer/elf_source.h"

#include "base/util.h"
#include "symbolizer/demangle.h"
#include "symbolizer/go_names.h"

void elf_source_describe(struct elf_tables *tables, struct answer *answer) {
  struct source_description description = {.is_go = elf_tables_go(tables)->count > 0};
  dwarf_file_describe(elf_tables_dwarf(tables), &description);
  answer_add(answer, &description, sizeof description);
}

void elf_source_write(struct elf_tables *tables, uint64_t address, struct answer *answer) {
  if (go_names_write(elf_tables_go(tables), address, true, answer))
    return;
  struct dwarf_frames *index = elf_tables_dwarf(tables)->frames;
  struct dwarf_frame frames[FRAMES_PER_ADDRESS_MAX];
  int count = index ? dwarf_frames_find(index, address, frames, ARRAY_LENGTH(frames)) : 0;
  struct address_name header = {.function_start = NO_FUNCTION_START,
                                .frame_count = (uint32_t)LARGER(count, 0)};
  answer_add(answer, &header, sizeof header);
  char symbol[SYMBOL_NAME_MAX];
  if (count > 0)
    frames[count - 1].function =
        elf_pair_symbol((struct elf_pair){.code = tables}, address, symbol) ? symbol : NO_SYMBOL;
  for (int i = 0; i < count; i++) {
    char name[SYMBOL_NAME_MAX];
    demangle(frames[i].function, name);
    answer_add_frame(answer, name, frames[i].file ? frames[i].file : "", frames[i].line);
  }
}
