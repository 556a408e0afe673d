#include "symbolizer/go_names.h"

bool go_names_write(const struct go_table *table, uint64_t address, bool with_lines,
                    struct answer *answer) {
  struct go_function function;
  struct go_frame frames[FRAMES_PER_ADDRESS_MAX];
  char names[FRAMES_PER_ADDRESS_MAX][SYMBOL_NAME_MAX];
  size_t count = go_table_frames(table, address, &function, frames);
  for (size_t i = 0; i < count; i++)
    if (!go_table_name(table, frames[i].name, names[i]))
      return false;
  if (!count)
    return false;
  struct address_name header = {
      .function_start = NO_FUNCTION_START, .frame_count = (uint32_t)count, .is_go = true};
  answer_add(answer, &header, sizeof header);
  for (size_t i = 0; i < count; i++) {
    char file[SYMBOL_NAME_MAX];
    uint32_t line = with_lines ? go_table_line(table, &function, frames[i].address, file) : 0;
    answer_add_frame(answer, names[i], line ? file : "", line);
  }
  return true;
}
