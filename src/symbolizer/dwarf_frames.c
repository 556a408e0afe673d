#include "symbolizer/dwarf_frames.h"

#include "base/array.h"
#include "base/util.h"

#include <dwarf.h>

#define NESTING_MAX 512

/* Addresses that belong to a unit, a function or an inlined call. */
struct range {
  uint64_t start, end;
  union {
    size_t unit; /* its index */
    struct {
      uint32_t first_call, end_call; /* a function's part of its unit's `calls` */
    };
    Dwarf_Off call; /* its entry */
  };
};

struct ranges {
  struct range *items;
  size_t count, capacity;
};

struct unit {
  Dwarf_Die entry;
  bool flattened;
  struct ranges functions; /* by address */
  struct ranges calls;     /* each before those inlined into it */
};

struct dwarf_frames {
  Dwarf *dwarf;
  struct unit *units;
  size_t unit_count, unit_capacity;
  struct ranges unit_ranges; /* by address */
  size_t flattened_bytes;
};

/* Adds each range of an entry's code, with the rest taken from `model`. */
static int add_ranges(struct ranges *ranges, Dwarf_Die *entry, struct range model) {
  Dwarf_Addr base;
  for (ptrdiff_t next = dwarf_ranges(entry, 0, &base, &model.start, &model.end); next > 0;
       next = dwarf_ranges(entry, next, &base, &model.start, &model.end)) {
    /* Linkers move the ranges of the code that they discard to 0 or 1. */
    if (model.start <= 1 || model.end <= model.start)
      continue;
    if (ranges->count == UINT32_MAX ||
        array_reserve(&ranges->items, &ranges->capacity, ranges->count + 1, sizeof model) < 0)
      return -ENOMEM;
    ranges->items[ranges->count++] = model;
  }
  return 0;
}

static int compare_starts(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

static void sort_ranges(struct ranges *ranges) {
  if (ranges->count)
    qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_starts);
}

static const struct range *find_range(const struct ranges *ranges, uint64_t address) {
  size_t low = 0, high = ranges->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (ranges->items[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low && address < ranges->items[low - 1].end ? &ranges->items[low - 1] : NULL;
}

/* Goes by each unit's own ranges, since clang writes no .debug_aranges. */
static int list_units(struct dwarf_frames *frames) {
  struct unit unit = {0};
  uint8_t type;
  for (Dwarf_CU *at = NULL;
       dwarf_get_units(frames->dwarf, at, &at, NULL, &type, &unit.entry, NULL) == 0;) {
    if (type != DW_UT_compile && type != DW_UT_skeleton)
      continue;
    size_t index = frames->unit_count;
    if (array_reserve(&frames->units, &frames->unit_capacity, index + 1, sizeof unit) < 0 ||
        add_ranges(&frames->unit_ranges, &unit.entry, (struct range){.unit = index}) < 0)
      return -ENOMEM;
    frames->units[frames->unit_count++] = unit;
  }
  sort_ranges(&frames->unit_ranges);
  return frames->unit_count ? 0 : -ENODATA;
}

int dwarf_frames_create(Dwarf *dwarf, struct dwarf_frames **ret) {
  struct dwarf_frames *frames = calloc(1, sizeof *frames);
  if (!frames)
    return -ENOMEM;
  frames->dwarf = dwarf;
  int error = list_units(frames);
  if (error < 0)
    dwarf_frames_destroy(frames);
  else
    *ret = frames;
  return error;
}

void dwarf_frames_destroy(struct dwarf_frames *frames) {
  if (!frames)
    return;
  for (size_t i = 0; i < frames->unit_count; i++) {
    free(frames->units[i].functions.items);
    free(frames->units[i].calls.items);
  }
  free(frames->units);
  free(frames->unit_ranges.items);
  free(frames);
}

size_t dwarf_frames_bytes(const struct dwarf_frames *frames) {
  return frames->unit_capacity * sizeof *frames->units +
         frames->unit_ranges.capacity * sizeof(struct range) + frames->flattened_bytes;
}

static int flatten_children(struct unit *unit, Dwarf_Die *parent, unsigned nesting);

static int flatten_function(struct unit *unit, Dwarf_Die *entry, unsigned nesting) {
  struct range model = {.first_call = (uint32_t)unit->calls.count};
  int error = flatten_children(unit, entry, nesting);
  model.end_call = (uint32_t)unit->calls.count;
  return error < 0 ? error : add_ranges(&unit->functions, entry, model);
}

static int flatten_entry(struct unit *unit, Dwarf_Die *entry, unsigned nesting) {
  switch (dwarf_tag(entry)) {
  case DW_TAG_subprogram:
    return flatten_function(unit, entry, nesting);
  case DW_TAG_inlined_subroutine:
    if (add_ranges(&unit->calls, entry, (struct range){.call = dwarf_dieoffset(entry)}) < 0)
      return -ENOMEM;
    return flatten_children(unit, entry, nesting);
  case DW_TAG_lexical_block:
  case DW_TAG_try_block:
  case DW_TAG_catch_block:
  case DW_TAG_namespace:
  case DW_TAG_module:
  case DW_TAG_class_type:
  case DW_TAG_structure_type:
  case DW_TAG_union_type:
  case DW_TAG_enumeration_type:
    return flatten_children(unit, entry, nesting);
  default:
    return 0;
  }
}

static int flatten_children(struct unit *unit, Dwarf_Die *parent, unsigned nesting) {
  Dwarf_Die child;
  if (nesting == NESTING_MAX || dwarf_child(parent, &child) != 0)
    return 0;
  int error;
  do
    error = flatten_entry(unit, &child, nesting + 1);
  while (!error && dwarf_siblingof(&child, &child) == 0);
  return error;
}

static int flatten_unit(struct dwarf_frames *frames, struct unit *unit) {
  unit->flattened = true;
  int error = flatten_children(unit, &unit->entry, 0);
  sort_ranges(&unit->functions);
  frames->flattened_bytes +=
      (unit->functions.capacity + unit->calls.capacity) * sizeof(struct range);
  return error;
}

static const char *string_of(Dwarf_Die *entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* The mangled name, where there is one, demangles to what the symbol of a copy would give. */
static const char *function_name(Dwarf_Die *call) {
  static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
    const char *name = string_of(call, kinds[i]);
    if (name && name[0])
      return name;
  }
  return NULL;
}

static void place(struct dwarf_frame *frame, const char *file, uint64_t line) {
  if (file && line > 0 && line <= INT32_MAX) {
    frame->file = file;
    frame->line = (uint32_t)line;
  }
}

static void place_at_call(struct dwarf_frame *caller, struct unit *unit, Dwarf_Die *call) {
  Dwarf_Attribute attribute;
  Dwarf_Word file, line;
  Dwarf_Files *files;
  if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
      dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0 &&
      dwarf_getsrcfiles(&unit->entry, &files, NULL) == 0)
    place(caller, dwarf_filesrc(files, file, NULL, NULL), line);
}

static void place_at_address(struct dwarf_frame *frame, struct unit *unit, uint64_t address) {
  Dwarf_Line *row = dwarf_getsrc_die(&unit->entry, address);
  int line;
  if (row && dwarf_lineno(row, &line) == 0)
    place(frame, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
}

static void reverse(struct dwarf_frame *frames, size_t count) {
  for (size_t i = 0; i < count / 2; i++) {
    struct dwarf_frame outer = frames[i];
    frames[i] = frames[count - 1 - i];
    frames[count - 1 - i] = outer;
  }
}

int dwarf_frames_find(struct dwarf_frames *frames, uint64_t address, struct dwarf_frame *ret,
                      size_t max) {
  const struct range *covering = find_range(&frames->unit_ranges, address);
  if (!covering || !max)
    return 0;
  struct unit *unit = &frames->units[covering->unit];
  if (!unit->flattened && flatten_unit(frames, unit) < 0)
    return -ENOMEM;
  const struct range *function = find_range(&unit->functions, address);
  size_t count = 1;
  bool whole = true;
  ret[0] = (struct dwarf_frame){0};
  for (size_t i = function ? function->first_call : 0; function && i < function->end_call; i++) {
    const struct range *call = &unit->calls.items[i];
    Dwarf_Die entry;
    if (address < call->start || address >= call->end ||
        !dwarf_offdie(frames->dwarf, call->call, &entry))
      continue;
    place_at_call(&ret[count - 1], unit, &entry);
    const char *name = function_name(&entry);
    whole = name && count < max;
    if (!whole)
      break;
    ret[count++] = (struct dwarf_frame){.function = name};
  }
  if (whole)
    place_at_address(&ret[count - 1], unit, address);
  reverse(ret, count);
  return (int)count;
}
