/* The input is a file that a process maps. It is sampled on a stack full of its own addresses,
 * which takes it through libelf, libdw and libunwind. Samples are what an execution costs, so there
 * are few, and two bytes of padding in the ELF header say where they begin. */
#include "stacks/architecture.h"
#include "stacks/stacks.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define NO_SUCH_PID 0x7ffffff0
#define MAPPED_AT 0x400000
#define STACK_AT 0x7000000
#define SAMPLED_BYTES 352
#define SAMPLE_SPACING 29

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char path[] = "/tmp/cpustall-fuzz-XXXXXX";

static void remove_file(void) {
  unlink(path);
}

static struct file_identity write_file(const uint8_t *data, size_t size) {
  static int fd = -1;
  if (fd < 0 && (fd = mkstemp(path)) >= 0)
    atexit(remove_file);
  struct stat status;
  if (pwrite(fd, data, size, 0) < 0 || ftruncate(fd, (off_t)size) < 0 || fstat(fd, &status) < 0)
    abort();
  return (struct file_identity){
      .major = major(status.st_dev), .minor = minor(status.st_dev), .inode = status.st_ino};
}

static void sample_at(struct stacks *stacks, uint64_t code, uint64_t offset,
                      struct profile *profile) {
  uint64_t registers[64], stack[16];
  for (size_t i = 0; i < ARRAY_LENGTH(stack); i++)
    stack[i] = i % 3 ? code + (offset + i * 37) % SAMPLED_BYTES : STACK_AT + 8 * (i + 3);
  struct sample sample = {.fields = PERF_SAMPLE_STACK_USER,
                          .misc = PERF_RECORD_MISC_USER,
                          .pid = NO_SUCH_PID,
                          .ip = code + offset,
                          .registers_abi = PERF_SAMPLE_REGS_ABI_64,
                          .registers_mask = stacks_register_mask(),
                          .registers = registers,
                          .stack = (const uint8_t *)stack,
                          .stack_size = sizeof stack};
  /* Reading back their own numbers shows where each register goes. */
  struct registers places;
  for (size_t i = 0; i < ARRAY_LENGTH(registers); i++)
    registers[i] = i;
  architecture_read_registers(&sample, &places);
  for (size_t i = 0; i < ARRAY_LENGTH(registers); i++)
    registers[i] = STACK_AT + 24;
  registers[places.values[REGISTER_SP]] = STACK_AT;
  registers[places.values[REGISTER_PC]] = sample.ip;
  stacks_add(stacks, &sample, &(struct sample_tally){.event = "cpu", .weight = 1}, profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct stacks *stacks;
  struct profile profile;
  if (stacks_create(&(struct stacks_options){.max_bytes = 4 * MIB, .own_processes = true},
                    &stacks) < 0 ||
      profile_init(&profile, MIB) < 0)
    abort();
  stacks_note(stacks, &(struct record){.kind = RECORD_COMM,
                                       .comm = {NO_SUCH_PID, NO_SUCH_PID, true, "fuzz"}});
  stacks_note(stacks, &(struct record){.kind = RECORD_MAPPING,
                                       .mapping = {.pid = NO_SUCH_PID,
                                                   .executable = true,
                                                   .start = MAPPED_AT,
                                                   .length = MIB,
                                                   .file = write_file(data, size),
                                                   .path = path}});
  uint64_t code = MAPPED_AT + (size < EI_NIDENT ? 0 : data[EI_PAD] | data[EI_PAD + 1] << 8);
  for (uint64_t offset = 0; offset < SAMPLED_BYTES; offset += SAMPLE_SPACING)
    sample_at(stacks, code, offset, &profile);
  stacks_destroy(stacks);
  profile_deinit(&profile);
  return 0;
}
