#include "runtimes/jvm/sites.h"

#include "base/util.h"
#include "runtimes/jvm/scopes.h"

#define KEY_INTERRUPTED 1

/* x86-64 code on either side of an address. */
struct surroundings {
  uint8_t before[16], after[4];
};

static int read_surroundings(struct jvm_reader *reader, uint64_t pc, struct surroundings *ret) {
  return process_memory_read(&reader->memory, pc - sizeof ret->before, ret, sizeof *ret);
}

static bool begins(const uint8_t *code, const char *bytes) {
  return memcmp(code, bytes, strlen(bytes)) == 0;
}

static enum jvm_instruction classify(const uint8_t *code) {
  if (begins(code, "\x5d") ||         /* pop rbp */
      begins(code, "\x48\x8b\xec") || /* mov rbp, rsp */
      begins(code, "\x48\x83\xec") || /* sub rsp, imm8 */
      begins(code, "\x48\x81\xec"))   /* sub rsp, imm32 */
    return JVM_INSTRUCTION_AFTER_PUSH;
  if (begins(code, "\x48\x89\x6c\x24") || /* mov [rsp + disp8], rbp */
      begins(code, "\x48\x89\xac\x24"))   /* mov [rsp + disp32], rbp */
    return JVM_INSTRUCTION_SAVE_FP;
  return JVM_INSTRUCTION_OTHER;
}

/* C1 pushes the arguments of its subtype check, and pops them after the call. C2 moves a word from
 * one slot of its frame to another with a push and a pop. */
static uint32_t bytes_to_pop(const uint8_t *code) {
  if (begins(code, "\x48\x8f")) /* pop [rsp + disp] */
    return sizeof(uint64_t);
  uint32_t bytes = 0;
  for (int i = 0; i < 2; i++) {
    bool high_register = code[0] == 0x41;
    uint8_t opcode = high_register ? code[1] : code[0];
    if ((opcode & 0xf8) != 0x58 || (opcode == 0x5d && !high_register))
      break;
    bytes += sizeof(uint64_t);
    code += high_register ? 2 : 1;
  }
  return bytes;
}

/* Opcode ff with 2 in the middle of its ModRM byte, whose ends give the instruction's length. */
static bool ends_in_indirect_call(const uint8_t *end) {
  for (int length = 2; length <= 7; length++) {
    uint8_t modrm = end[1 - length];
    if (end[-length] != 0xff || (modrm & 0x38) != 0x10)
      continue;
    static const int displacement_bytes[] = {0, 1, 4, 0};
    int mode = modrm >> 6, base = modrm & 7;
    int expected = 2 + displacement_bytes[mode];
    if (mode != 3 && base == 4)
      expected += 1; /* a SIB byte */
    if (mode == 0 && base == 5)
      expected += 4; /* relative to rip */
    if (length == expected)
      return true;
  }
  return false;
}

static void decode_call(const struct surroundings *code, uint64_t pc, struct jvm_site *site) {
  const uint8_t *end = code->before + sizeof code->before;
  if (begins(end - 13, "\x49\xba") && begins(end - 3, "\x41\xff\xd2")) {
    memcpy(&site->callee, end - 11, sizeof site->callee); /* mov r10, imm64; call r10 */
    site->resumes = true;
  } else if (ends_in_indirect_call(end)) {
    site->resumes = true;
  }
  if (!site->callee && end[-5] == 0xe8) { /* call rel32 */
    int32_t distance;
    memcpy(&distance, end - sizeof distance, sizeof distance);
    site->callee = pc + (uint64_t)(int64_t)distance;
    site->resumes = true;
  }
}

bool jvm_site_is_native_return(struct jvm_reader *reader, uint64_t pc) {
  struct surroundings code;
  struct jvm_site site = {0};
  if (read_surroundings(reader, pc, &code) == 0)
    decode_call(&code, pc, &site);
  return site.resumes;
}

static uint64_t key_of(uint64_t pc, bool interrupted) {
  return pc << 1 | (interrupted ? KEY_INTERRUPTED : 0);
}

static size_t bytes_of(const struct jvm_site *site) {
  return sizeof *site + site->depth * sizeof site->names[0] + 3 * sizeof(struct table_slot);
}

const struct jvm_site *jvm_site_find(const struct jvm_reader *reader, uint64_t pc,
                                     bool interrupted) {
  return table_get(&reader->sites, key_of(pc, interrupted));
}

/* A descriptor stands at the end of the code that it describes, so an interrupted instruction
 * belongs to the next one, as in the JVM's own sampler (share/prims/forte.cpp). */
const struct jvm_site *jvm_site_read(struct jvm_reader *reader, struct jvm_blob *blob, uint64_t pc,
                                     bool interrupted) {
  struct surroundings code;
  struct jvm_descriptor descriptor;
  if (read_surroundings(reader, pc, &code) < 0 ||
      jvm_descriptor_from(reader, blob, interrupted ? pc + 1 : pc, &descriptor) < 0)
    return NULL;
  uint32_t names[JVM_INLINED_MAX];
  int depth = jvm_scope_names(reader, blob, descriptor.scope, names);
  if (depth < 0)
    return NULL;
  size_t names_size = (size_t)depth * sizeof names[0];
  struct jvm_site *site = malloc(sizeof *site + names_size);
  if (!site || table_put(&reader->sites, key_of(pc, interrupted), site) < 0) {
    free(site);
    return NULL;
  }
  *site = (struct jvm_site){
      .blob = blob,
      .sibling = blob->sites,
      .key = key_of(pc, interrupted),
      .next = classify(code.after),
      .pushed = bytes_to_pop(code.after),
      .resumes = descriptor.pc == pc,
      .depth = (size_t)depth,
  };
  decode_call(&code, pc, site);
  memcpy(site->names, names, names_size);
  blob->sites = site;
  reader->cached_bytes += bytes_of(site);
  return site;
}

static void remove_site(struct jvm_reader *reader, struct jvm_site **link) {
  struct jvm_site *site = *link;
  *link = site->sibling;
  table_remove(&reader->sites, site->key);
  reader->cached_bytes -= bytes_of(site);
  free(site);
}

void jvm_sites_forget(struct jvm_reader *reader, struct jvm_blob *blob) {
  while (blob->sites)
    remove_site(reader, &blob->sites);
}

void jvm_sites_forget_leaves(struct jvm_reader *reader, struct jvm_blob *blob) {
  struct jvm_site **link = &blob->sites;
  while (*link) {
    if ((*link)->key & KEY_INTERRUPTED)
      remove_site(reader, link);
    else
      link = &(*link)->sibling;
  }
}
