#include "symbolizer/start_code.h"

#include "base/util.h"

/* From the call through a pointer to the end of the next call. */
#define SEQUENCE_MAX_BYTES 12

/* Both offsets count from the first call. */
struct handing_on {
  size_t return_offset;
  int64_t callee_offset;
};

#if defined(__x86_64__)

#define INSTRUCTION_ALIGNMENT 1

static bool decode(const uint8_t *code, struct handing_on *ret) {
  /* mov %eax,%edi; mov %rax,%rdi; movslq %eax,%rdi; each followed by a direct call */
  static const char *const moves[] = {"\x89\xc7\xe8", "\x48\x89\xc7\xe8", "\x48\x63\xf8\xe8"};
  /* call *%reg, call *(%reg) and call *BYTE(%reg) */
  if (code[0] != 0xff || (code[1] & 0x38) != 0x10)
    return false;
  ret->return_offset = code[1] >> 6 == 1 ? 3 : 2;
  for (size_t i = 0; i < ARRAY_LENGTH(moves); i++) {
    size_t end = ret->return_offset + strlen(moves[i]);
    if (memcmp(code + ret->return_offset, moves[i], strlen(moves[i])) != 0)
      continue;
    int32_t distance;
    memcpy(&distance, code + end, sizeof distance);
    ret->callee_offset = (int64_t)(end + sizeof distance) + distance;
    return true;
  }
  return false;
}

#else

#define INSTRUCTION_ALIGNMENT 4

/* blr, then bl with its signed count of words in the low 26 bits. */
static bool decode(const uint8_t *code, struct handing_on *ret) {
  uint32_t words[2];
  memcpy(words, code, sizeof words);
  int64_t distance = (int64_t)(words[1] & 0x1ffffff) - (int64_t)(words[1] & 0x2000000);
  *ret = (struct handing_on){.return_offset = 4, .callee_offset = 4 + 4 * distance};
  return (words[0] & 0xfffffc1f) == 0xd63f0000 && (words[1] & 0xfc000000) == 0x94000000;
}

#endif

static bool is_exit(struct elf_pair pair, uint64_t address) {
  char name[SYMBOL_NAME_MAX];
  const struct symbol *symbol = elf_pair_symbol(pair, address, name);
  if (!symbol || symbol->start != address)
    return false;
  const char *plain = name + strspn(name, "_");
  return !strcmp(plain, "exit") || !strcmp(plain, "pthread_exit");
}

static void search(struct elf_pair pair, struct page *page, size_t start, size_t end) {
  end = SMALLER(end, (size_t)ROWS_PAGE_BYTES - SEQUENCE_MAX_BYTES);
  for (size_t at = start - start % INSTRUCTION_ALIGNMENT; at < end; at += INSTRUCTION_ALIGNMENT) {
    struct handing_on found;
    uint64_t address = page->start + at;
    if (decode(page->code + at, &found) && is_exit(pair, address + (uint64_t)found.callee_offset))
      page_paint(page, address + 1, address + found.return_offset,
                 &(struct rule){.kind = RULE_OUTERMOST});
  }
}

void start_code_paint(struct elf_pair pair, struct page *page) {
  for (size_t start = 0, end; start < ROWS_PAGE_BYTES; start = end) {
    end = page_run_end(page, start);
    if (page_is_blank(page, page->start + start))
      search(pair, page, start, end);
  }
}
