/* All that unwinding knows about a CPU. Registers go by their DWARF numbers, which libunwind
 * shares on both architectures. */
#pragma once

#include "samples/record.h"

#include <elf.h>

#if defined(__x86_64__)
#define NATIVE_MACHINE EM_X86_64
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16, REGISTER_PC = 16, REGISTER_COUNT };
/* The return address, then what a call preserves (System V psABI, figure 3.4). */
#define SAVED_REGISTERS REGISTER_RETURN, REGISTER_FP, 3, 12, 13, 14, 15
#define SAVED_REGISTER_COUNT 7
#define CODE_ADDRESS_MASK UINT64_MAX
/* What a call leaves on the stack. */
#define RETURN_ADDRESS_BYTES 8
/* mov $15, %rax; syscall: rt_sigreturn, where a signal handler returns to. */
#define SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
#elif defined(__aarch64__)
#define NATIVE_MACHINE EM_AARCH64
enum { REGISTER_FP = 29, REGISTER_RETURN = 30, REGISTER_SP = 31, REGISTER_PC = 32, REGISTER_COUNT };
/* The link register, then what a call preserves (AAPCS64, 6.1.1). */
#define SAVED_REGISTERS REGISTER_RETURN, REGISTER_FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
#define SAVED_REGISTER_COUNT 12
/* Pointer authentication signs a return address in the bits above these. */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define RETURN_ADDRESS_BYTES 0
/* mov x8, #139; svc #0 */
#define SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#else
#error "call stacks need x86-64 or aarch64"
#endif

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

struct registers {
  uint64_t values[REGISTER_COUNT];
  uint64_t known; /* a bit for each */
};

/* Where the kernel keeps an interrupted register, from the stack pointer of SIGNAL_RETURN_CODE. */
size_t architecture_signal_slot(unsigned number);

uint64_t architecture_register_mask(void);
/* Returns whether the sample holds at least the program counter and the stack pointer. */
bool architecture_read_registers(const struct sample *sample, struct registers *ret);
