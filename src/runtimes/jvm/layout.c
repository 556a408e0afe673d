#include "runtimes/jvm/layout.h"

#include "base/util.h"

/* JDK 25 lists about 600 fields and 350 types; 17 lists 800 of each. */
#define ENTRIES_MAX 2048
#define NAME_SIZE 48
#define MISSING UINT64_MAX

const char *const jvm_symbol_names[] = {
    [JVM_SYMBOL_FIELDS] = "gHotSpotVMStructs",
    [JVM_SYMBOL_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [JVM_SYMBOL_FIELD_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
    [JVM_SYMBOL_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [JVM_SYMBOL_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [JVM_SYMBOL_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [JVM_SYMBOL_TYPES] = "gHotSpotVMTypes",
    [JVM_SYMBOL_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [JVM_SYMBOL_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [JVM_SYMBOL_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [JVM_SYMBOL_COUNT] = NULL,
};

enum fact_kind { FACT_OFFSET, FACT_STATIC, FACT_SIZE };
enum releases { ALL, BEFORE_25, FROM_25 };

struct fact {
  enum fact_kind kind;
  enum releases releases;
  const char *type, *field;
  size_t member; /* of struct jvm_layout */
};

#define MEMBER(name) offsetof(struct jvm_layout, name)

/* The first two tell the version, which decides which of the others apply. */
static const struct fact facts[] = {
    {FACT_STATIC, ALL, "Abstract_VM_Version", "_vm_major_version", MEMBER(statics.version)},
    {FACT_STATIC, ALL, "CodeCache", "_heaps", MEMBER(statics.heaps)},
    {FACT_STATIC, ALL, "StubRoutines", "_call_stub_return_address",
     MEMBER(statics.call_stub_return)},
    {FACT_OFFSET, ALL, "GrowableArrayBase", "_len", MEMBER(array.length)},
    {FACT_OFFSET, ALL, "GrowableArray<int>", "_data", MEMBER(array.items)},
    {FACT_OFFSET, ALL, "CodeHeap", "_memory", MEMBER(heap.memory)},
    {FACT_OFFSET, ALL, "CodeHeap", "_segmap", MEMBER(heap.segment_map)},
    {FACT_OFFSET, ALL, "CodeHeap", "_log2_segment_size", MEMBER(heap.log2_segment_size)},
    {FACT_OFFSET, ALL, "VirtualSpace", "_low_boundary", MEMBER(heap.space_start)},
    {FACT_OFFSET, ALL, "VirtualSpace", "_high_boundary", MEMBER(heap.space_end)},
    {FACT_SIZE, ALL, "HeapBlock", "", MEMBER(block.size)},
    {FACT_OFFSET, ALL, "HeapBlock::Header", "_used", MEMBER(block.used)},
    {FACT_OFFSET, ALL, "CodeBlob", "_name", MEMBER(blob.name)},
    {FACT_OFFSET, ALL, "CodeBlob", "_size", MEMBER(blob.size)},
    {FACT_OFFSET, ALL, "CodeBlob", "_frame_size", MEMBER(blob.frame_size)},
    {FACT_OFFSET, ALL, "nmethod", "_compile_id", MEMBER(nmethod.compile_id)},
    {FACT_OFFSET, ALL, "nmethod", "_orig_pc_offset", MEMBER(nmethod.original_pc)},
    {FACT_OFFSET, ALL, "nmethod", "_scopes_pcs_offset", MEMBER(nmethod.descriptors)},
    {FACT_OFFSET, ALL, "nmethod", "_stub_offset", MEMBER(nmethod.stubs)},
    {FACT_SIZE, ALL, "PcDesc", "", MEMBER(descriptor.size)},
    {FACT_OFFSET, ALL, "PcDesc", "_pc_offset", MEMBER(descriptor.pc)},
    {FACT_OFFSET, ALL, "PcDesc", "_scope_decode_offset", MEMBER(descriptor.scope)},
    {FACT_OFFSET, ALL, "Method", "_constMethod", MEMBER(method.const_method)},
    {FACT_OFFSET, ALL, "ConstMethod", "_constants", MEMBER(method.pool)},
    {FACT_OFFSET, ALL, "ConstMethod", "_name_index", MEMBER(method.name_index)},
    {FACT_SIZE, ALL, "ConstantPool", "", MEMBER(pool.size)},
    {FACT_OFFSET, ALL, "ConstantPool", "_pool_holder", MEMBER(pool.holder)},
    {FACT_OFFSET, ALL, "ConstantPool", "_cache", MEMBER(pool.cache)},
    {FACT_OFFSET, ALL, "ConstantPool", "_length", MEMBER(pool.length)},
    {FACT_OFFSET, ALL, "Klass", "_name", MEMBER(klass.name)},
    {FACT_OFFSET, ALL, "Symbol", "_length", MEMBER(symbol.length)},
    {FACT_OFFSET, ALL, "Symbol", "_body", MEMBER(symbol.body)},

    {FACT_OFFSET, BEFORE_25, "CodeBlob", "_code_begin", MEMBER(nmethod.code)},
    {FACT_OFFSET, BEFORE_25, "CompiledMethod", "_method", MEMBER(nmethod.method)},
    {FACT_OFFSET, BEFORE_25, "CompiledMethod", "_scopes_data_begin", MEMBER(nmethod.scopes)},
    {FACT_OFFSET, BEFORE_25, "CompiledMethod", "_deopt_handler_begin",
     MEMBER(nmethod.deopt_handler)},
    {FACT_OFFSET, BEFORE_25, "CompiledMethod", "_deopt_mh_handler_begin",
     MEMBER(nmethod.deopt_mh_handler)},
    {FACT_OFFSET, BEFORE_25, "nmethod", "_metadata_offset", MEMBER(nmethod.metadata)},
    {FACT_OFFSET, BEFORE_25, "nmethod", "_dependencies_offset", MEMBER(nmethod.dependencies)},

    {FACT_OFFSET, FROM_25, "CodeBlob", "_code_offset", MEMBER(nmethod.code)},
    {FACT_OFFSET, FROM_25, "CodeBlob", "_mutable_data", MEMBER(nmethod.mutable_data)},
    {FACT_OFFSET, FROM_25, "CodeBlob", "_mutable_data_size", MEMBER(nmethod.mutable_size)},
    {FACT_OFFSET, FROM_25, "CodeBlob", "_relocation_size", MEMBER(nmethod.relocation_size)},
    {FACT_OFFSET, FROM_25, "nmethod", "_method", MEMBER(nmethod.method)},
    {FACT_OFFSET, FROM_25, "nmethod", "_scopes_data_offset", MEMBER(nmethod.scopes)},
    {FACT_OFFSET, FROM_25, "nmethod", "_deopt_handler_offset", MEMBER(nmethod.deopt_handler)},
    {FACT_OFFSET, FROM_25, "nmethod", "_deopt_mh_handler_offset", MEMBER(nmethod.deopt_mh_handler)},
    {FACT_OFFSET, FROM_25, "nmethod", "_immutable_data", MEMBER(nmethod.immutable_data)},
    {FACT_OFFSET, FROM_25, "nmethod", "_immutable_data_size", MEMBER(nmethod.immutable_size)},
};

int jvm_record_read(struct process_memory *memory, uint64_t address, struct jvm_record *ret) {
  *ret = (struct jvm_record){0};
  ssize_t count = process_memory_read_some(memory, address, ret->bytes, sizeof ret->bytes);
  return count < 0 ? (int)count : 0;
}

uint64_t jvm_record_field(const struct jvm_record *record, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset <= JVM_OFFSET_MAX)
    memcpy(&value, record->bytes + offset, size);
  return value;
}

uint64_t jvm_read_number(struct process_memory *memory, uint64_t address, size_t size) {
  uint64_t value = 0;
  process_memory_read(memory, address, &value, size);
  return value;
}

/* One of the two tables. Each ends in an entry without a type name. */
struct listing {
  uint64_t address, stride;
  uint64_t type_name, field_name, offset, static_address, size; /* offsets in an entry */
  bool lists_types;
};

static bool is_wanted_type(const char *type) {
  for (size_t i = 0; i < ARRAY_LENGTH(facts); i++)
    if (!strcmp(facts[i].type, type))
      return true;
  return false;
}

static void note_entry(const struct listing *listing, const struct jvm_record *entry,
                       const char *type, const char *field, uint64_t *values) {
  const uint64_t columns[] = {
      [FACT_OFFSET] = listing->offset,
      [FACT_STATIC] = listing->static_address,
      [FACT_SIZE] = listing->size,
  };
  for (size_t i = 0; i < ARRAY_LENGTH(facts); i++)
    if ((facts[i].kind == FACT_SIZE) == listing->lists_types && !strcmp(facts[i].type, type) &&
        !strcmp(facts[i].field, field))
      values[i] = jvm_record_field(entry, columns[facts[i].kind], sizeof(uint64_t));
}

static int read_listing(struct process_memory *memory, const struct listing *listing,
                        uint64_t *values) {
  char type[NAME_SIZE] = "";
  uint64_t type_address = 0;
  for (size_t i = 0; i < ENTRIES_MAX; i++) {
    struct jvm_record entry;
    int error = jvm_record_read(memory, listing->address + i * listing->stride, &entry);
    if (error < 0)
      return error;
    uint64_t address = jvm_record_field(&entry, listing->type_name, sizeof address);
    if (!address)
      return 0;
    if (address != type_address)
      process_memory_read_string(memory, address, type, sizeof type);
    type_address = address;
    if (!is_wanted_type(type))
      continue;
    char field[NAME_SIZE] = "";
    address = jvm_record_field(&entry, listing->field_name, sizeof address);
    if (!listing->lists_types)
      process_memory_read_string(memory, address, field, sizeof field);
    note_entry(listing, &entry, type, field, values);
  }
  return -ENOTSUP;
}

static int read_facts(struct process_memory *memory, const uint64_t *symbols, uint64_t *values) {
  uint64_t exported[JVM_SYMBOL_COUNT];
  for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++) {
    int error = process_memory_read(memory, symbols[i], &exported[i], sizeof exported[i]);
    if (error < 0)
      return error;
  }
  const struct listing fields = {
      .address = exported[JVM_SYMBOL_FIELDS],
      .stride = exported[JVM_SYMBOL_FIELD_STRIDE],
      .type_name = exported[JVM_SYMBOL_FIELD_TYPE_NAME],
      .field_name = exported[JVM_SYMBOL_FIELD_NAME],
      .offset = exported[JVM_SYMBOL_FIELD_OFFSET],
      .static_address = exported[JVM_SYMBOL_FIELD_ADDRESS],
  };
  const struct listing types = {
      .address = exported[JVM_SYMBOL_TYPES],
      .stride = exported[JVM_SYMBOL_TYPE_STRIDE],
      .type_name = exported[JVM_SYMBOL_TYPE_NAME],
      .size = exported[JVM_SYMBOL_TYPE_SIZE],
      .lists_types = true,
  };
  /* The library's constructors fill in the strides. */
  if (!fields.stride || !types.stride)
    return -EAGAIN;
  int error = read_listing(memory, &fields, values);
  return error < 0 ? error : read_listing(memory, &types, values);
}

static bool applies(const struct fact *fact, uint32_t version) {
  return fact->releases == ALL || fact->releases == (version < 25 ? BEFORE_25 : FROM_25);
}

int jvm_layout_read(struct process_memory *memory, const uint64_t symbols[JVM_SYMBOL_COUNT],
                    struct jvm_layout *ret) {
  *ret = (struct jvm_layout){0};
  uint64_t values[ARRAY_LENGTH(facts)];
  for (size_t i = 0; i < ARRAY_LENGTH(values); i++)
    values[i] = MISSING;
  int error = read_facts(memory, symbols, values);
  if (error == 0)
    error = process_memory_read(memory, values[0], &ret->version, sizeof ret->version);
  if (error < 0)
    return error == -EFAULT || error == -E2BIG ? -ENOTSUP : error;
  /* Java 8 called its JVM version 25, and had no list of heaps. */
  if (ret->version == 25 && values[1] == MISSING)
    ret->version = 8;
  if (ret->version != 17 && ret->version != 21 && ret->version != 25)
    return -ENOTSUP;
  for (size_t i = 0; i < ARRAY_LENGTH(facts); i++) {
    if (!applies(&facts[i], ret->version))
      continue;
    if (values[i] == MISSING || (facts[i].kind != FACT_STATIC && values[i] > JVM_OFFSET_MAX))
      return -ENOTSUP;
    memcpy((uint8_t *)ret + facts[i].member, &values[i], sizeof values[i]);
  }
  return ret->descriptor.size ? 0 : -ENOTSUP;
}
