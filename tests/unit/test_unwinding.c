/* Unwinds this program's own stack, as a sample would hold it, on whichever CPU runs the tests. */
#include "stacks/stacks.h"
#include "unit.h"
#include "unwind/architecture.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#if defined(__clang__)
#define DISTINCT __attribute__((noinline, no_sanitize("address")))
#else
#define DISTINCT __attribute__((noipa, no_sanitize("address")))
#endif

static volatile int sink;
static const uint8_t *stack_end;
static uint64_t registers[64];
static uint8_t stack[16 * KIB];
static struct sample sample;

static void read_context(const mcontext_t *context, uint64_t ret[REGISTER_COUNT]) {
#if defined(__x86_64__)
  static const int places[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                             REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                             REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (int number = 0; number < REGISTER_COUNT; number++)
    ret[number] = (uint64_t)context->gregs[places[number]];
#else
  memcpy(ret, context->regs, sizeof context->regs);
  ret[REGISTER_SP] = context->sp;
  ret[REGISTER_PC] = context->pc;
#endif
}

static DISTINCT void take_sample(void) {
  static ucontext_t context;
  static struct registers places;
  static uint64_t values[REGISTER_COUNT];
  getcontext(&context);
  read_context(&context.uc_mcontext, values);
  const volatile uint8_t *top = (const uint8_t *)values[REGISTER_SP];
  sample = (struct sample){.fields = PERF_SAMPLE_STACK_USER,
                           .misc = PERF_RECORD_MISC_USER,
                           .pid = (uint32_t)getpid(),
                           .ip = values[REGISTER_PC],
                           .registers_abi = PERF_SAMPLE_REGS_ABI_64,
                           .registers_mask = stacks_register_mask(),
                           .registers = registers,
                           .stack = stack,
                           .stack_size = SMALLER((size_t)(stack_end - top), sizeof stack)};
  for (size_t i = 0; i < sample.stack_size; i++)
    stack[i] = top[i];
  /* Reading back their own numbers shows where each register goes. */
  for (size_t i = 0; i < ARRAY_LENGTH(registers); i++)
    registers[i] = i;
  architecture_read_registers(&sample, &places);
  for (int number = 0; number < REGISTER_COUNT; number++)
    registers[places.values[number]] = values[number];
}

static DISTINCT void with_variable_frame(int size) {
  volatile char *room = __builtin_alloca((size_t)size);
  room[0] = 1;
  take_sample();
  sink += room[0];
}

/* Its frame is found by an expression, which is a step for libunwind. */
void with_expression(void (*callee)(int), int argument);
__asm__(".text\n.type with_expression, %function\nwith_expression:\n.cfi_startproc\n"
#if defined(__x86_64__)
        "sub $24, %rsp\n.cfi_escape 0x0f, 2, 0x77, 32\n"
        "mov %rdi, %rax\nmov %esi, %edi\ncall *%rax\nadd $24, %rsp\nret\n"
#else
        "stp x29, x30, [sp, -32]!\n.cfi_escape 0x0f, 2, 0x8f, 32\n"
        ".cfi_offset 29, -32\n.cfi_offset 30, -24\n"
        "mov x2, x0\nmov w0, w1\nblr x2\nldp x29, x30, [sp], 32\nret\n"
#endif
        ".cfi_endproc\n.size with_expression, . - with_expression");

static DISTINCT void *outermost(void *unused) {
  volatile char *room = __builtin_alloca((size_t)sink + 1);
  room[0] = 1;
  with_expression(with_variable_frame, 100);
  sink += room[0];
  return unused;
}

static void sample_a_thread(void) {
  static uint8_t room[2 * MIB] __attribute__((aligned(4096)));
  pthread_attr_t attributes;
  pthread_t thread;
  stack_end = room + sizeof room;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, room, sizeof room);
  assert_int_equal(pthread_create(&thread, &attributes, outermost, NULL), 0);
  pthread_join(thread, NULL);
  pthread_attr_destroy(&attributes);
}

UNIT_TEST(every_length_of_the_copy_gives_the_true_frames_and_says_if_they_are_all) {
  static const char *const expected[] = {"take_sample", "with_variable_frame", "with_expression",
                                         "outermost"};
  struct stacks *stacks;
  assert_int_equal(
      stacks_create(&(struct stacks_options){.max_bytes = 64 * MIB, .own_processes = true},
                    &stacks),
      0);
  sample_a_thread();
  size_t whole_size = sample.stack_size, whole_depth = 0, depth = SIZE_MAX;
  for (size_t shorter = 0; shorter <= whole_size; shorter += 8) {
    struct profile profile;
    assert_int_equal(profile_init(&profile, MIB), 0);
    sample.stack_size = whole_size - shorter;
    stacks_add(stacks, &sample, &(struct sample_labels){.event = "cpu", .weight = 1}, &profile);
    stacks_flush(stacks, &profile, 0);
    struct profile_stack found = profile_stack_at(&profile, 0);
    whole_depth = shorter ? whole_depth : found.depth;
    assert_in_range(found.depth, 1, depth);
    depth = found.depth;
    assert_int_equal(found.labels.cut, depth < whole_depth);
    for (size_t i = 0; i < depth && i < ARRAY_LENGTH(expected); i++)
      assert_string_equal(
          profile_text(&profile, profile_frame_at(&profile, found.frames[i]).function),
          expected[i]);
    profile_deinit(&profile);
  }
  assert_true(whole_depth > ARRAY_LENGTH(expected));
  assert_int_equal(depth, 1);
  stacks_destroy(stacks, 0);
}

UNIT_MAIN(cmocka_unit_test(every_length_of_the_copy_gives_the_true_frames_and_says_if_they_are_all))
