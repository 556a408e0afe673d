#include "stacks/object.h"

#include "base/hash.h"
#include "base/util.h"
#include "stacks/demangle.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NO_FUNCTION UINT64_MAX
#define NO_TEXT UINT32_MAX
#define SITES_AT_FIRST 16
/* The dynamic loader and musl start in a few instructions that no table covers. */
#define ENTRY_CODE_BYTES 64

/* Kept under the function's start. */
struct function {
  uint32_t name; /* id in `names` */
  uint32_t text; /* id in the profile */
};

static size_t cache_bytes(const struct object *object) {
  return object->site_capacity * sizeof *object->sites + intern_bytes(&object->functions) +
         intern_bytes(&object->names);
}

static void account(struct object *object) {
  size_t bytes = image_bytes(object->image) + cache_bytes(object);
  *object->total_bytes += bytes - object->bytes;
  object->bytes = bytes;
}

static void clear_cache(struct object *object) {
  free(object->sites);
  object->sites = NULL;
  object->site_count = object->site_capacity = 0;
  object->profile_serial = 0;
  intern_deinit(&object->functions);
  intern_deinit(&object->names);
}

void object_init(struct object *object, enum image_kind kind, const char *path, bool recorded,
                 size_t cache_max_bytes, size_t *total_bytes) {
  *object = (struct object){.kind = kind,
                            .path = path,
                            .recorded = recorded,
                            .site_multiplier = hash_u64(0) | 1,
                            .cache_max_bytes = cache_max_bytes,
                            .total_bytes = total_bytes};
  intern_init(&object->functions, sizeof(struct function), SIZE_MAX);
  intern_init(&object->names, 0, SIZE_MAX);
}

void object_set_image(struct object *object, struct image *image) {
  clear_cache(object);
  image_destroy(object->image);
  object->image = image;
  account(object);
}

void object_deinit(struct object *object) {
  object_set_image(object, NULL);
}

/* The slot that holds `key`, or the free one where it would go. */
static struct site *slot_for(const struct object *object, uint64_t key) {
  size_t mask = object->site_capacity - 1;
  uint64_t mixed = key * object->site_multiplier;
  size_t at = (mixed ^ mixed >> 32) * object->site_multiplier >> 32 & mask;
  while (object->sites[at].key && object->sites[at].key != key)
    at = (at + 1) & mask;
  return &object->sites[at];
}

static int make_room(struct object *object) {
  bool full = object->site_count >= object->site_capacity / 4 * 3;
  if (cache_bytes(object) + full * object->site_capacity * sizeof *object->sites >
      object->cache_max_bytes)
    clear_cache(object);
  else if (object->sites && !full)
    return 0;
  struct site *old = object->sites;
  size_t old_capacity = old ? object->site_capacity : 0;
  size_t capacity = old_capacity ? old_capacity * 2 : SITES_AT_FIRST;
  struct site *sites = calloc(capacity, sizeof *sites);
  if (!sites)
    return -ENOMEM;
  object->sites = sites;
  object->site_capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++)
    if (old[i].key)
      *slot_for(object, old[i].key) = old[i];
  free(old);
  return 0;
}

static bool is_entry_code(const struct image *image, uint64_t address) {
  if (!image->entry_point || address - image->entry_point >= ENTRY_CODE_BYTES)
    return false;
  const struct symbol *symbol = symbols_find(&image->symbols, address);
  return !symbol || !symbol->size || symbol->start == image->entry_point;
}

/* Also gives the start of the function, where the unwind table knows it. */
static struct rule find_rule(const struct image *image, uint64_t address, uint64_t *ret_start) {
  uint64_t start;
  CLEANUP_FREE Dwarf_Frame *row =
      image->unwind_table ? unwind_table_find(image->unwind_table, address, &start) : NULL;
  if (row) {
    *ret_start = start;
    return rule_from_row(row);
  }
  return (struct rule){.kind = is_entry_code(image, address) ? RULE_OUTERMOST : RULE_FRAME_POINTER};
}

static const struct symbol *find_signal_trampoline(const struct object *object, uint64_t address) {
  const char *wanted = architecture_signal_layout.trampoline;
  if (!wanted || object->kind != IMAGE_VDSO)
    return NULL;
  const struct symbol *symbol = symbols_find(&object->image->symbols, address + 1);
  return symbol && !strcmp(symbols_name(&object->image->symbols, symbol), wanted) ? symbol : NULL;
}

static const struct symbol *describe(const struct object *object, uint64_t address,
                                     struct rule *ret_rule, uint64_t *ret_start) {
  const struct symbols *symbols = &object->image->symbols;
  const struct symbol *symbol = find_signal_trampoline(object, address);
  if (symbol) {
    ret_rule->kind = RULE_KERNEL_SIGNAL;
    return symbol;
  }
  *ret_rule = find_rule(object->image, address, ret_start);
  /* A handler returns to the first byte of its trampoline, not to the byte after a call. */
  symbol = symbols_find(symbols, address + (ret_rule->kind == RULE_LIBUNWIND_SIGNAL));
  if (symbol || *ret_start == NO_FUNCTION)
    return symbol;
  /* The unwind table gives the extent that a symbol from assembly may lack. */
  symbol = symbols_find(symbols, *ret_start);
  return symbol && !symbol->size ? symbol : NULL;
}

static int add_function(struct object *object, const struct symbol *symbol, uint64_t start,
                        uint32_t *ret) {
  if (intern_find(&object->functions, &start, sizeof start, ret))
    return 0;
  char name[SYMBOL_NAME_MAX];
  const char *slash = strrchr(object->path, '/');
  const char *file = slash && slash[1] ? slash + 1 : object->path;
  if (symbol)
    demangle(symbols_name(&object->image->symbols, symbol), name);
  else if (start != NO_FUNCTION)
    snprintf(name, sizeof name, "%.255s+0x%" PRIx64, file, start);
  else
    snprintf(name, sizeof name, "%.255s", file);
  struct function function = {.text = NO_TEXT};
  if (intern_add(&object->names, name, strlen(name), &function.name) < 0 ||
      intern_add(&object->functions, &start, sizeof start, ret) < 0)
    return -ENOMEM;
  *(struct function *)intern_value(&object->functions, *ret) = function;
  return 0;
}

static struct site *add_site(struct object *object, uint64_t position) {
  struct site site = {.key = position + 1, .frame = NO_FRAME};
  const struct symbol *symbol = NULL;
  uint64_t address, start = NO_FUNCTION;
  int error = make_room(object);
  if (object->image && image_address_of(object->image, position, &address))
    symbol = describe(object, address, &site.rule, &start);
  else if (object->recorded && object->kind != IMAGE_JIT)
    start = position; /* for whoever has the file to look up */
  if (error == 0)
    error = add_function(object, symbol, symbol ? symbol->start : start, &site.function);
  account(object);
  if (error < 0)
    return NULL;
  struct site *slot = slot_for(object, site.key);
  *slot = site;
  object->site_count++;
  return slot;
}

static void enter_profile(struct object *object, struct profile *profile) {
  for (size_t i = 0; i < object->site_capacity; i++)
    object->sites[i].frame = NO_FRAME;
  for (uint32_t id = 0; id < object->functions.count; id++)
    ((struct function *)intern_value(&object->functions, id))->text = NO_TEXT;
  char build_id[BUILD_ID_TEXT_SIZE] = "";
  if (object->image)
    build_id_format(&object->image->identity, build_id);
  if (profile_add_text(profile, object->path, &object->file_text) < 0 ||
      profile_add_text(profile, build_id, &object->build_id_text) < 0)
    object->file_text = object->build_id_text = PROFILE_NO_TEXT;
  object->profile_serial = profile->serial;
}

/* A live kernel's addresses are a secret, and a JIT's mean nothing once it has gone. */
static uint64_t published_address(const struct object *object, uint64_t position) {
  uint64_t address;
  if (object->kind != IMAGE_KERNEL && object->kind != IMAGE_JIT && object->image &&
      image_address_of(object->image, position, &address))
    return address;
  return object->recorded ? position : 0;
}

static void add_frame(struct object *object, struct site *site, struct profile *profile) {
  struct function *function = intern_value(&object->functions, site->function);
  if (function->text == NO_TEXT &&
      profile_add_text(profile, intern_key(&object->names, function->name, NULL), &function->text) <
          0)
    return;
  struct profile_frame frame = {
      .address = published_address(object, site->key - 1),
      .function = function->text,
      .file = object->file_text,
      .build_id = object->build_id_text,
      .kind = object->kind == IMAGE_KERNEL || object->kind == IMAGE_MODULE ? FRAME_KERNEL
              : object->kind == IMAGE_JIT                                  ? FRAME_JIT
                                                                           : FRAME_USER,
  };
  profile_add_frame(profile, &frame, &site->frame);
}

const struct site *object_site(struct object *object, uint64_t position, struct profile *profile) {
  position = SMALLER(position, UINT64_MAX - 1);
  struct site *site = object->sites ? slot_for(object, position + 1) : NULL;
  if ((!site || !site->key) && !(site = add_site(object, position)))
    return NULL;
  if (object->profile_serial != profile->serial)
    enter_profile(object, profile);
  if (site->frame == NO_FRAME)
    add_frame(object, site, profile);
  return site;
}
