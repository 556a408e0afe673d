#include "symbolizer/go_table.h"

#include "base/util.h"
#include "symbolizer/go_module.h"

/* From internal/abi/symtab.go. */
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define NO_OFFSET UINT32_MAX

#define INLINE_DEPTH_MAX 128
/* Where Go 1.18 has the address of the functions' data. Later versions have it further on. */
#define FUNCTION_DATA_FIRST_WORD 38
#define FUNCTIONS_CHECKED 16
#define FUNCTIONS_SEARCHED 2000

/* After the last function comes one more, for its end. */
struct go_listing {
  uint32_t start, record;
};

/* runtime._func. Since Go 1.20 the line of the declaration lies between the two. Then come the
 * offsets of its pc-value tables, and those of its data. */
struct record_head {
  uint32_t start, name, arguments_size, defer_return, frame_sizes, files, lines, table_count, unit;
};

struct record_tail {
  uint8_t id, flags, padding, data_count;
};

static bool read_at(const struct go_table *table, uint64_t address, size_t size, void *ret) {
  return elf_file_read_at(table->file, address, size, ret) == size;
}

static uint32_t offset_at(const struct go_table *table, uint64_t array, uint64_t index) {
  uint32_t value;
  return read_at(table, array + index * sizeof value, sizeof value, &value) ? value : NO_OFFSET;
}

/* False unless a string begins there, and is not empty. */
static bool read_string(const struct go_table *table, uint64_t strings, uint32_t offset,
                        char ret[SYMBOL_NAME_MAX]) {
  char text[SYMBOL_NAME_MAX];
  elf_file_read_at(table->file, strings + offset - 1, sizeof text, text);
  memcpy(ret, text + 1, sizeof text - 1);
  ret[SYMBOL_NAME_MAX - 1] = '\0';
  return offset != NO_OFFSET && (!offset || !text[0]) && ret[0];
}

bool go_table_name(const struct go_table *table, uint32_t name, char ret[SYMBOL_NAME_MAX]) {
  return read_string(table, table->names, name, ret);
}

void go_run_init(struct go_run *run, const struct go_table *table,
                 const struct go_function *function, uint32_t offset) {
  *run = (struct go_run){.end = function->start,
                         .value = -1,
                         .function_start = function->start,
                         .function_end = offset ? function->end : function->start,
                         .next_block = table->values + offset,
                         .used = sizeof run->block};
}

static uint32_t take_varint(struct go_run *run, const struct go_table *table) {
  uint32_t value = 0;
  for (unsigned shift = 0; shift < 32; shift += 7) {
    if (run->used == sizeof run->block) {
      elf_file_read_at(table->file, run->next_block, sizeof run->block, run->block);
      run->next_block += sizeof run->block;
      run->used = 0;
    }
    uint8_t byte = run->block[run->used++];
    value |= (uint32_t)(byte & 0x7f) << shift;
    if (!(byte & 0x80))
      break;
  }
  return value;
}

/* Each run is a change of the value, in zigzag form, and a length. A change of 0 ends the table,
 * except in the first run. */
bool go_run_next(struct go_run *run, const struct go_table *table) {
  if (run->end >= run->function_end)
    return false;
  uint32_t change = take_varint(run, table);
  uint64_t length = (uint64_t)take_varint(run, table) * table->pc_quantum;
  if ((!change && run->end != run->function_start) || !length ||
      length > run->function_end - run->end)
    return false;
  run->value = (int32_t)((uint32_t)run->value + (-(change & 1) ^ (change >> 1)));
  run->start = run->end;
  run->end += length;
  return true;
}

/* -1 where the table has none. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t offset, uint64_t address) {
  struct go_run run;
  go_run_init(&run, table, function, offset);
  while (go_run_next(&run, table))
    if (address < run.end)
      return run.value;
  return -1;
}

size_t go_table_search(const struct go_table *table, uint64_t address) {
  size_t low = 0, high = table->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (table->text + table->list[middle + 1].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *ret) {
  if (index >= table->count)
    return false;
  struct {
    struct record_head head;
    uint32_t rest[2 + 16];
  } record;
  elf_file_read_at(table->file, table->functions + table->list[index].record, sizeof record,
                   &record);
  const struct record_head *head = &record.head;
  size_t tail_at = table->has_start_lines ? 1 : 0;
  struct record_tail tail;
  memcpy(&tail, &record.rest[tail_at], sizeof tail);
  *ret = (struct go_function){
      .start = table->text + table->list[index].start,
      .end = table->text + table->list[index + 1].start,
      .name = head->name,
      .flags = tail.flags,
      .frame_sizes = head->frame_sizes,
      .files = head->files,
      .lines = head->lines,
      .unit = head->unit,
      .inline_tree = NO_OFFSET,
  };
  size_t tree_at = tail_at + 1 + head->table_count + FUNCDATA_INLINE_TREE;
  if (head->table_count > PCDATA_INLINE_INDEX && tail.data_count > FUNCDATA_INLINE_TREE &&
      tree_at < ARRAY_LENGTH(record.rest)) {
    ret->inlined_calls = record.rest[tail_at + 1 + PCDATA_INLINE_INDEX];
    ret->inline_tree = record.rest[tree_at];
  }
  return head->start == table->list[index].start;
}

uint32_t go_table_line(const struct go_table *table, const struct go_function *function,
                       uint64_t address, char ret_file[SYMBOL_NAME_MAX]) {
  int32_t file = value_at(table, function, function->files, address);
  int32_t line = value_at(table, function, function->lines, address);
  if (file < 0 || line <= 0)
    return 0;
  uint32_t offset = offset_at(table, table->units, (uint64_t)function->unit + (uint32_t)file);
  return read_string(table, table->files, offset, ret_file) ? (uint32_t)line : 0;
}

/* Of runtime.inlinedCall: the function's name, and an instruction on the line of the call. */
static bool read_inlined_call(const struct go_table *table, const struct go_function *function,
                              int32_t index, uint32_t *ret_name, uint64_t *ret_address) {
  uint32_t fields[2];
  uint64_t at = table->has_start_lines ? 16 * (uint64_t)index + 4 : 20 * (uint64_t)index + 12;
  if (!table->function_data || function->inline_tree == NO_OFFSET ||
      !read_at(table, table->function_data + function->inline_tree + at, sizeof fields, fields))
    return false;
  *ret_name = fields[0];
  *ret_address = function->start + fields[1];
  return *ret_address < function->end;
}

/* Returns 0 if the tree makes no sense. A call always comes after the one that it lies in. */
static size_t frames_in(const struct go_table *table, const struct go_function *function,
                        uint64_t address, struct go_frame ret[INLINE_DEPTH_MAX]) {
  size_t count = 0;
  int32_t index = value_at(table, function, function->inlined_calls, address);
  while (index >= 0) {
    struct go_frame *frame = &ret[count++];
    frame->address = address;
    if (count == INLINE_DEPTH_MAX ||
        !read_inlined_call(table, function, index, &frame->name, &address))
      return 0;
    int32_t outer = value_at(table, function, function->inlined_calls, address);
    if (outer >= index)
      return 0;
    index = outer;
  }
  ret[count++] = (struct go_frame){function->name, address};
  return count;
}

size_t go_table_frames(const struct go_table *table, uint64_t address, struct go_function *function,
                       struct go_frame ret[FRAMES_PER_ADDRESS_MAX]) {
  size_t index = go_table_search(table, address);
  if (!go_table_function(table, index, function) || address < function->start)
    return 0;
  /* The last byte of padding stands for a return to the next function's first instruction, which
   * is how a signal handler ends. */
  if (address + 1 == function->end && value_at(table, function, function->lines, address) < 0) {
    address++;
    if (!go_table_function(table, index + 1, function))
      return 0;
  }
  struct go_frame frames[INLINE_DEPTH_MAX];
  size_t count = frames_in(table, function, address, frames);
  if (!count)
    frames[count++] = (struct go_frame){function->name, function->end};
  size_t kept = SMALLER(count, (size_t)FRAMES_PER_ADDRESS_MAX);
  memcpy(ret, frames + count - kept, kept * sizeof *ret);
  return kept;
}

static bool find_inlined_code(const struct go_table *table, const struct go_function *function,
                              uint64_t *ret) {
  struct go_run run;
  go_run_init(&run, table, function, function->inlined_calls);
  for (int runs = 0; runs < 2 && go_run_next(&run, table); runs++) {
    *ret = run.start;
    if (run.value >= 0)
      return true;
  }
  return false;
}

static bool inline_trees_make_sense(const struct go_table *table) {
  size_t checked = 0;
  for (size_t i = 0; i < FUNCTIONS_SEARCHED && checked < FUNCTIONS_CHECKED; i++) {
    struct go_function function;
    struct go_frame frames[INLINE_DEPTH_MAX];
    char name[SYMBOL_NAME_MAX];
    uint64_t address;
    if (!go_table_function(table, i, &function) || !find_inlined_code(table, &function, &address))
      continue;
    if (!frames_in(table, &function, address, frames) ||
        !go_table_name(table, frames[0].name, name))
      return false;
    checked++;
  }
  return true;
}

/* The word that points to it moves from version to version under one magic number, so the right
 * one is told by what it points to. */
static void find_function_data(struct go_table *table, const struct go_module *module) {
  for (size_t word = FUNCTION_DATA_FIRST_WORD; word < GO_MODULE_WORDS; word++) {
    table->function_data = module->words[word];
    if (inline_trees_make_sense(table))
      return;
  }
  table->function_data = 0;
}

static int read_list(struct go_table *table, const struct go_module *module, size_t max_bytes) {
  uint64_t count = module->header.function_count;
  if (count >= max_bytes / sizeof *table->list)
    return -EFBIG;
  size_t size = (count + 1) * sizeof *table->list;
  table->list = malloc(size);
  if (!table->list)
    return -ENOMEM;
  /* The ends differ if a linker has put code of its own between Go's sections. */
  if (!read_at(table, table->functions, size, table->list) || table->text > INT64_MAX ||
      table->text + table->list[0].start != module->words[GO_MODULE_MIN_PC] ||
      table->text + table->list[count].start != module->words[GO_MODULE_MAX_PC])
    return -ENOTSUP;
  for (size_t i = 0; i < count; i++)
    if (table->list[i].start > table->list[i + 1].start)
      return -ENOTSUP;
  table->count = count;
  return 0;
}

int go_table_init(struct go_table *table, const struct elf_file *file, size_t max_bytes) {
  struct go_module module;
  *table = (struct go_table){0};
  int error = go_module_find(file, &module);
  if (error < 0)
    return error;
  const struct go_header *header = &module.header;
  uint64_t start = module.words[GO_MODULE_HEADER];
  *table = (struct go_table){
      .file = file,
      .has_start_lines = header->magic == GO_MAGIC_1_20,
      .pc_quantum = header->pc_quantum,
      .text = module.words[GO_MODULE_TEXT],
      .names = start + header->names,
      .units = start + header->units,
      .files = start + header->files,
      .values = start + header->values,
      .functions = start + header->functions,
  };
  error = read_list(table, &module, max_bytes);
  if (error < 0)
    go_table_deinit(table);
  else
    find_function_data(table, &module);
  return error;
}

void go_table_deinit(struct go_table *table) {
  free(table->list);
  *table = (struct go_table){0};
}

size_t go_table_bytes(const struct go_table *table) {
  return table->count * sizeof *table->list;
}
