#include "symbolizer/prologue.h"

#include "base/util.h"

/* Compilers put pushes, and some moves of arguments, before the subtraction. */
#define SEARCHED_BYTES 64
/* From a probe of the stack to the next subtraction: at most the test and jump of a loop. */
#define AFTER_PROBE_BYTES 24
/* The longest that is read from one place: a subtraction, and the probe after it. */
#define READ_MAX_BYTES 12

#define CODE_IS(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

static int32_t immediate_at(const uint8_t *code) {
  int32_t value;
  memcpy(&value, code, sizeof value);
  return value;
}

/* alloca ends in sub %REGISTER, %rsp or in mov %REGISTER, %rsp. An epilogue does that with %rbp. */
static bool grows_at_run_time(const uint8_t *code, const uint8_t *end) {
  for (; code + 3 <= end; code++) {
    bool wide = code[0] == 0x48 || code[0] == 0x4c;
    bool to_stack_pointer = (code[2] & 0xc7) == 0xc4;
    if (wide && to_stack_pointer && (code[1] == 0x29 || code[1] == 0x89) &&
        !CODE_IS(code, "\x48\x89\xec"))
      return true;
  }
  return false;
}

/* -fstack-clash-protection touches each page of a large frame, by orq or movq at (%rsp). */
static bool is_probe(const uint8_t *code) {
  return CODE_IS(code, "\x48\x83\x0c\x24") || CODE_IS(code, "\x48\xc7\x04\x24");
}

static int64_t local_bytes(const uint8_t *code, const uint8_t *end) {
  int64_t bytes = 0;
  bool in_loop = false; /* of probes, whose whole length is known from its limit in %r11 */
  for (ptrdiff_t left = SEARCHED_BYTES; left > 0 && code < end; left--, code++) {
    /* sub $BYTE, %rsp, and add $-128, %rsp */
    if (CODE_IS(code, "\x48\x83\xec") || CODE_IS(code, "\x48\x83\xc4\x80"))
      return bytes + code[3];
    /* gcc's lea -WORD(%rsp), %r11 */
    if (CODE_IS(code, "\x4c\x8d\x9c\x24") && immediate_at(code + 4) < 0) {
      bytes -= immediate_at(code + 4);
      in_loop = true;
    }
    /* clang's mov %rsp, %r11 and sub $WORD, %r11 */
    if (CODE_IS(code, "\x49\x89\xe3\x49\x81\xeb")) {
      bytes += immediate_at(code + 6);
      in_loop = true;
    }
    /* sub $WORD, %rsp */
    if (!CODE_IS(code, "\x48\x81\xec"))
      continue;
    if (!in_loop)
      bytes += immediate_at(code + 3);
    if (!is_probe(code + 7))
      break;
    in_loop = false;
    left = AFTER_PROBE_BYTES;
  }
  return bytes;
}

int prologue_local_words(const struct page *page, uint64_t address, uint64_t end) {
  if (NATIVE_MACHINE != EM_X86_64 || address < page->start ||
      address > page->end - SEARCHED_BYTES - READ_MAX_BYTES)
    return -1;
  const uint8_t *code = page->code + (address - page->start);
  const uint8_t *code_end = page->code + (SMALLER(end, page->end - READ_MAX_BYTES) - page->start);
  int64_t words = local_bytes(code, code_end) / (int64_t)sizeof(uint64_t);
  if (words < 0 || words > INT16_MAX || grows_at_run_time(code, code_end))
    return -1;
  return (int)words;
}
