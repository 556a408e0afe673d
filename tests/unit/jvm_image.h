/* The memory of a very small JVM, in a file whose offsets stand for addresses. The offsets of its
 * fields are those that OpenJDK 21.0.10 and 25.0.3 list on x86-64. */
#pragma once

#include "base/util.h"
#include "runtimes/jvm/walk.h"

#include <sys/mman.h>

enum {
  IMAGE_SYMBOLS = 0x100,
  IMAGE_VERSION = 0x200,
  IMAGE_HEAPS = 0x208,
  IMAGE_CALL_STUB_RETURN = 0x210,
  IMAGE_FIELDS = 0x400,
  IMAGE_TYPES = 0x1000,
  IMAGE_SEGMENT_MAP = 0x1200,
  IMAGE_DATA = 0x1400,
  IMAGE_CODE = 0x6000,
  IMAGE_SIZE = 0x8000,

  IMAGE_SEGMENT = 128,
  IMAGE_BLOB_SIZE = 1024,
  /* Inside a blob: */
  IMAGE_CODE_OFFSET = 384,
  IMAGE_RETURN_OFFSET = 448, /* follows a call */
  IMAGE_STUBS_OFFSET = 576,
  IMAGE_DEOPT_OFFSET = 600,
  IMAGE_TABLES_OFFSET = 640,
  IMAGE_FRAME_SIZE = 48,
};

struct jvm_image {
  int fd;
  uint8_t *bytes;
  uint32_t version;
  uint64_t data_end;
  uint64_t symbols[JVM_SYMBOL_COUNT];
};

static inline void image_put(struct jvm_image *image, uint64_t address, uint64_t value,
                             size_t size) {
  memcpy(image->bytes + address, &value, size);
}

static inline uint64_t image_allocate(struct jvm_image *image, size_t size) {
  uint64_t address = image->data_end;
  image->data_end += (size + 7) / 8 * 8;
  return address;
}

static inline uint64_t image_text(struct jvm_image *image, const char *text) {
  uint64_t address = image_allocate(image, strlen(text) + 1);
  memcpy(image->bytes + address, text, strlen(text) + 1);
  return address;
}

static inline void image_list(struct jvm_image *image) {
  /* A size has no field; -1 is for a release that lacks the entry. */
  static const struct {
    const char *type, *field;
    int in_21, in_25;
  } entries[] = {
      {"Abstract_VM_Version", "_vm_major_version", IMAGE_VERSION, IMAGE_VERSION},
      {"CodeCache", "_heaps", IMAGE_HEAPS, IMAGE_HEAPS},
      {"StubRoutines", "_call_stub_return_address", IMAGE_CALL_STUB_RETURN, IMAGE_CALL_STUB_RETURN},
      {"GrowableArrayBase", "_len", 0, 0},
      {"GrowableArray<int>", "_data", 8, 8},
      {"CodeHeap", "_memory", 0, 0},
      {"CodeHeap", "_segmap", 112, 112},
      {"CodeHeap", "_log2_segment_size", 248, 248},
      {"VirtualSpace", "_low_boundary", 0, 0},
      {"VirtualSpace", "_high_boundary", 8, 8},
      {"HeapBlock", NULL, 16, 8},
      {"HeapBlock::Header", "_used", 8, 4},
      {"CodeBlob", "_name", 64, 8},
      {"CodeBlob", "_size", 72, 24},
      {"CodeBlob", "_frame_size", 88, 44},
      {"CodeBlob", "_code_begin", 8, -1},
      {"CodeBlob", "_code_offset", -1, 36},
      {"CodeBlob", "_mutable_data", -1, 16},
      {"CodeBlob", "_mutable_data_size", -1, 48},
      {"CodeBlob", "_relocation_size", -1, 28},
      {"CompiledMethod", "_method", 112, -1},
      {"CompiledMethod", "_scopes_data_begin", 120, -1},
      {"CompiledMethod", "_deopt_handler_begin", 128, -1},
      {"CompiledMethod", "_deopt_mh_handler_begin", 136, -1},
      {"nmethod", "_method", -1, 80},
      {"nmethod", "_compile_id", 308, 212},
      {"nmethod", "_orig_pc_offset", 304, 208},
      {"nmethod", "_stub_offset", 260, 168},
      {"nmethod", "_metadata_offset", 268, -1},
      {"nmethod", "_scopes_pcs_offset", 276, 196},
      {"nmethod", "_dependencies_offset", 280, -1},
      {"nmethod", "_scopes_data_offset", -1, 200},
      {"nmethod", "_deopt_handler_offset", -1, 176},
      {"nmethod", "_deopt_mh_handler_offset", -1, 180},
      {"nmethod", "_immutable_data", -1, 96},
      {"nmethod", "_immutable_data_size", -1, 160},
      {"PcDesc", NULL, 16, 16},
      {"PcDesc", "_pc_offset", 0, 0},
      {"PcDesc", "_scope_decode_offset", 4, 4},
      {"Method", "_constMethod", 8, 8},
      {"ConstMethod", "_constants", 8, 8},
      {"ConstMethod", "_name_index", 36, 36},
      {"ConstantPool", NULL, 72, 72},
      {"ConstantPool", "_cache", 16, 16},
      {"ConstantPool", "_pool_holder", 24, 24},
      {"ConstantPool", "_length", 60, 60},
      {"Klass", "_name", 24, 24},
      {"Symbol", "_length", 4, 4},
      {"Symbol", "_body", 6, 6},
  };
  uint64_t field = IMAGE_FIELDS, type = IMAGE_TYPES;
  for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
    int value = image->version == 25 ? entries[i].in_25 : entries[i].in_21;
    if (value < 0)
      continue;
    if (entries[i].field) {
      image_put(image, field, image_text(image, entries[i].type), 8);
      image_put(image, field + 8, image_text(image, entries[i].field), 8);
      image_put(image, field + (value >= IMAGE_VERSION ? 40 : 32), (uint64_t)value, 8);
      field += 48;
    } else {
      image_put(image, type, image_text(image, entries[i].type), 8);
      image_put(image, type + 32, (uint64_t)value, 8);
      type += 40;
    }
  }
  const uint64_t exported[JVM_SYMBOL_COUNT] = {
      [JVM_SYMBOL_FIELDS] = IMAGE_FIELDS, [JVM_SYMBOL_FIELD_STRIDE] = 48,
      [JVM_SYMBOL_FIELD_NAME] = 8,        [JVM_SYMBOL_FIELD_OFFSET] = 32,
      [JVM_SYMBOL_FIELD_ADDRESS] = 40,    [JVM_SYMBOL_TYPES] = IMAGE_TYPES,
      [JVM_SYMBOL_TYPE_STRIDE] = 40,      [JVM_SYMBOL_TYPE_SIZE] = 32,
  };
  for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++) {
    image->symbols[i] = IMAGE_SYMBOLS + 8 * i;
    image_put(image, image->symbols[i], exported[i], 8);
  }
}

/* Blobs lie in numbered places of equal size. */
static inline uint64_t image_blob_address(const struct jvm_image *image, unsigned place) {
  return IMAGE_CODE + place * IMAGE_BLOB_SIZE + (image->version == 25 ? 8 : 16);
}

static inline uint64_t image_blob(struct jvm_image *image, unsigned place, const char *title,
                                  uint64_t frame_size) {
  bool in_25 = image->version == 25;
  uint64_t block = IMAGE_CODE + place * IMAGE_BLOB_SIZE;
  uint64_t blob = image_blob_address(image, place);
  for (unsigned i = 0; i < IMAGE_BLOB_SIZE / IMAGE_SEGMENT; i++)
    image->bytes[IMAGE_SEGMENT_MAP + (block - IMAGE_CODE) / IMAGE_SEGMENT + i] = (uint8_t)i;
  memset(image->bytes + block, 0, IMAGE_BLOB_SIZE);
  image_put(image, block + (in_25 ? 4 : 8), 1, 1);
  image_put(image, blob + (in_25 ? 8 : 64), image_text(image, title), 8);
  image_put(image, blob + (in_25 ? 24 : 72), block + IMAGE_BLOB_SIZE - blob, 4);
  image_put(image, blob + (in_25 ? 44 : 88), frame_size / 8, 4);
  image_put(image, blob + IMAGE_RETURN_OFFSET - 5, 0xe8, 1);
  return blob;
}

static inline uint64_t image_symbol(struct jvm_image *image, const char *text) {
  uint64_t symbol = image_allocate(image, 6 + strlen(text) + 1);
  image_put(image, symbol + 4, strlen(text), 2);
  memcpy(image->bytes + symbol + 6, text, strlen(text) + 1);
  return symbol;
}

/* A Method is followed by its ConstMethod, its ConstantPool and its Klass. */
enum { IMAGE_CONST_METHOD = 16, IMAGE_POOL = 56, IMAGE_KLASS = 144, IMAGE_METHOD_SIZE = 176 };

static inline uint64_t image_pool_cache(uint64_t method) {
  return method + 1;
}

static inline void image_name_method(struct jvm_image *image, uint64_t method,
                                     const char *class_name, const char *name) {
  image_put(image, method + IMAGE_POOL + 72 + 8, image_symbol(image, name), 8);
  image_put(image, method + IMAGE_KLASS + 24, image_symbol(image, class_name), 8);
}

static inline uint64_t image_method(struct jvm_image *image, const char *class_name,
                                    const char *name) {
  uint64_t method = image_allocate(image, IMAGE_METHOD_SIZE);
  image_put(image, method + 8, method + IMAGE_CONST_METHOD, 8);
  image_put(image, method + IMAGE_CONST_METHOD + 8, method + IMAGE_POOL, 8);
  image_put(image, method + IMAGE_CONST_METHOD + 36, 1, 2);
  image_put(image, method + IMAGE_POOL + 16, image_pool_cache(method), 8);
  image_put(image, method + IMAGE_POOL + 24, method + IMAGE_KLASS, 8);
  image_put(image, method + IMAGE_POOL + 60, 2, 4);
  image_name_method(image, method, class_name, name);
  return method;
}

/* An nmethod whose only call is made by `inlined`. Its scopes lie at 1 and at 200, which takes two
 * bytes to write. */
static inline uint64_t image_nmethod(struct jvm_image *image, unsigned place, uint32_t compile_id,
                                     uint64_t method, uint64_t inlined) {
  uint64_t blob = image_blob(image, place, "nmethod", IMAGE_FRAME_SIZE);
  uint64_t metadata = blob + IMAGE_TABLES_OFFSET;
  bool in_25 = image->version == 25;
  uint64_t scopes = metadata + (in_25 ? 48 : 16);
  uint64_t descriptors = metadata + (in_25 ? 16 : 224);
  image_put(image, metadata, method, 8);
  image_put(image, metadata + 8, inlined, 8);
  memcpy(image->bytes + scopes + 1, (uint8_t[]){201, 1, 3}, 3);
  memcpy(image->bytes + scopes + 200, (uint8_t[]){1, 2}, 2);
  image_put(image, descriptors, UINT32_MAX, 4);
  image_put(image, descriptors + 16, IMAGE_RETURN_OFFSET - IMAGE_CODE_OFFSET, 4);
  image_put(image, descriptors + 20, 1, 4);
  image_put(image, blob + (in_25 ? 80 : 112), method, 8);
  image_put(image, blob + (in_25 ? 212 : 308), compile_id, 4);
  image_put(image, blob + (in_25 ? 168 : 260), IMAGE_STUBS_OFFSET, 4);
  if (in_25) {
    image_put(image, blob + 36, IMAGE_CODE_OFFSET, 4);
    image_put(image, blob + 176, IMAGE_DEOPT_OFFSET, 4);
    image_put(image, blob + 16, metadata, 8);
    image_put(image, blob + 48, 16, 4);
    image_put(image, blob + 96, descriptors, 8);
    image_put(image, blob + 200, 32, 4);
    image_put(image, blob + 160, 32 + 208, 4);
  } else {
    image_put(image, blob + 8, blob + IMAGE_CODE_OFFSET, 8);
    image_put(image, blob + 128, blob + IMAGE_DEOPT_OFFSET, 8);
    image_put(image, blob + 268, metadata - blob, 4);
    image_put(image, blob + 120, scopes, 8);
    image_put(image, blob + 276, descriptors - blob, 4);
    image_put(image, blob + 280, descriptors + 32 - blob, 4);
  }
  return blob;
}

/* Has the call stub in place 0 and the interpreter in place 1. */
static inline void image_init(struct jvm_image *image, uint32_t version) {
  *image = (struct jvm_image){
      .fd = memfd_create("jvm", MFD_CLOEXEC), .version = version, .data_end = IMAGE_DATA};
  if (ftruncate(image->fd, IMAGE_SIZE) < 0)
    abort();
  image->bytes = mmap(NULL, IMAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, image->fd, 0);
  image_list(image);
  image_put(image, IMAGE_VERSION, version, 4);
  uint64_t array = image_allocate(image, 24), heap = image_allocate(image, 256);
  image_put(image, IMAGE_HEAPS, array, 8);
  image_put(image, array, 1, 4);
  image_put(image, array + 8, array + 16, 8);
  image_put(image, array + 16, heap, 8);
  image_put(image, heap, IMAGE_CODE, 8);
  image_put(image, heap + 8, IMAGE_SIZE, 8);
  image_put(image, heap + 112, IMAGE_SEGMENT_MAP, 8);
  image_put(image, heap + 248, 7, 4);
  memset(image->bytes + IMAGE_SEGMENT_MAP, 0xff, (IMAGE_SIZE - IMAGE_CODE) / IMAGE_SEGMENT);
  uint64_t stubs = image_blob(image, 0, "StubRoutines (initial stubs)", 0);
  image_put(image, IMAGE_CALL_STUB_RETURN, stubs + IMAGE_RETURN_OFFSET, 8);
  image_blob(image, 1, "Interpreter", 0);
}

static inline void image_deinit(struct jvm_image *image) {
  munmap(image->bytes, IMAGE_SIZE);
  close(image->fd);
}

static inline void image_open(const struct jvm_image *image, struct jvm_reader *ret) {
  jvm_reader_init(ret, (struct process_memory){.fd = dup(image->fd)}, 64 * KIB);
}

enum {
  IMAGE_STACK = 0x100000,
  IMAGE_STACK_WORDS = 64,
  IMAGE_NATIVE_PC = 0x200000,
  /* Indexes of words in the stack. */
  IMAGE_INTERPRETED_FP = 24,
  IMAGE_CALL_STUB_FP = 40,
};

/* Native code has called the interpreted `Main.main`, which has called the nmethod in place 2, and
 * that has called the one in place 3. */
struct jvm_scene {
  struct jvm_image image;
  uint64_t main_method, caller, leaf;
  uint64_t stack[IMAGE_STACK_WORDS];
  struct jvm_sample sample;
};

static inline void scene_init(struct jvm_scene *scene, uint32_t version) {
  *scene = (struct jvm_scene){0};
  struct jvm_image *image = &scene->image;
  image_init(image, version);
  scene->main_method = image_method(image, "app/Main", "main");
  scene->caller = image_nmethod(image, 2, 1, image_method(image, "app/Caller", "outer"),
                                image_method(image, "app/Main$$Lambda$7+0x00007f10", "run"));
  scene->leaf = image_nmethod(image, 3, 2, image_method(image, "app/Leaf", "work"),
                              image_method(image, "app/Leaf", "step"));
  uint64_t *stack = scene->stack;
  stack[5] = scene->caller + IMAGE_RETURN_OFFSET;
  stack[10] = IMAGE_STACK + 8 * IMAGE_INTERPRETED_FP;
  stack[11] = image_blob_address(image, 1) + IMAGE_CODE_OFFSET;
  uint64_t *fp = stack + IMAGE_INTERPRETED_FP;
  fp[-6] = image_pool_cache(scene->main_method);
  fp[-3] = scene->main_method;
  fp[-1] = IMAGE_STACK + 8 * (IMAGE_INTERPRETED_FP + 2);
  fp[0] = IMAGE_STACK + 8 * IMAGE_CALL_STUB_FP;
  fp[1] = image_blob_address(image, 0) + IMAGE_RETURN_OFFSET;
  stack[IMAGE_CALL_STUB_FP + 1] = IMAGE_NATIVE_PC;
  scene->sample = (struct jvm_sample){
      .registers = {.pc = scene->leaf + IMAGE_CODE_OFFSET + 32,
                    .sp = IMAGE_STACK,
                    .interrupted = true},
      .stack = (const uint8_t *)stack,
      .stack_address = IMAGE_STACK,
      .stack_size = sizeof scene->stack,
  };
}
