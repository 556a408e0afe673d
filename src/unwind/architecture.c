#include "unwind/architecture.h"

#include <asm/perf_regs.h>
#include <signal.h>
#include <ucontext.h>

#if defined(__x86_64__)

/* struct rt_sigframe in the kernel's arch/x86/include/asm/sigframe.h, less its return address. */
size_t architecture_signal_slot(unsigned number) {
  static const uint8_t places[REGISTER_COUNT] = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
  };
  return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

static unsigned perf_number_of(unsigned number) {
  static const uint8_t numbers[REGISTER_COUNT] = {
      PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
      PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
      PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
      PERF_REG_X86_R15, PERF_REG_X86_IP,
  };
  return numbers[number];
}

#else

/* struct rt_sigframe in the kernel's arch/arm64/kernel/signal.c: x0 to x30, sp and pc in a row. */
size_t architecture_signal_slot(unsigned number) {
  return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

_Static_assert((int)PERF_REG_ARM64_X29 == REGISTER_FP && (int)PERF_REG_ARM64_SP == REGISTER_SP &&
                   (int)PERF_REG_ARM64_PC == REGISTER_PC,
               "perf numbers the registers as DWARF does");

static unsigned perf_number_of(unsigned number) {
  return number;
}

#endif

/* Any register can hold the frame's base in hand-written code and while a stack is realigned. */
uint64_t architecture_register_mask(void) {
  uint64_t mask = 0;
  for (unsigned number = 0; number < REGISTER_COUNT; number++)
    mask |= REGISTER_BIT(perf_number_of(number));
  return mask;
}

bool architecture_read_registers(const struct sample *sample, struct registers *ret) {
  uint64_t by_perf_number[64];
  const uint64_t *value = sample->registers;
  for (uint64_t left = sample->registers_mask; left; left &= left - 1)
    by_perf_number[__builtin_ctzll(left)] = *value++;
  ret->known = 0;
  for (unsigned number = 0; number < REGISTER_COUNT; number++) {
    bool present = sample->registers_mask & REGISTER_BIT(perf_number_of(number));
    ret->values[number] = present ? by_perf_number[perf_number_of(number)] : 0;
    ret->known |= present ? REGISTER_BIT(number) : 0;
  }
  return (ret->known & REGISTER_BIT(REGISTER_PC)) && (ret->known & REGISTER_BIT(REGISTER_SP));
}
