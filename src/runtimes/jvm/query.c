#include "runtimes/jvm/query.h"

#include "base/util.h"

/* DWARF's numbers on x86-64. */
enum { REGISTER_RAX = 0, REGISTER_RBX = 3, REGISTER_R13 = 13 };

static uint64_t value_of(const struct stack_walk *walk, unsigned number) {
  return stack_walk_knows(walk, number) ? walk->registers.values[number] : 0;
}

static struct jvm_registers registers_of(const struct stack_walk *walk) {
  struct jvm_registers registers = {.pc = value_of(walk, REGISTER_PC),
                                    .sp = value_of(walk, REGISTER_SP),
                                    .fp = value_of(walk, REGISTER_FP),
                                    .interrupted = walk->interrupted};
  if (walk->interrupted) {
    registers.rax = value_of(walk, REGISTER_RAX);
    registers.rbx = value_of(walk, REGISTER_RBX);
    registers.r13 = value_of(walk, REGISTER_R13);
  }
  return registers;
}

struct jvm_query *jvm_query_create(const struct stack_walk *walk, uint64_t time_ns) {
  struct jvm_registers registers = registers_of(walk);
  size_t skipped = SMALLER(registers.sp - walk->stack_address, walk->stack_size);
  size_t size = walk->stack_size - skipped;
  struct jvm_query *query = malloc(sizeof *query);
  uint8_t *stack = malloc(LARGER(size, 1));
  if (!query || !stack) {
    free(query);
    free(stack);
    return NULL;
  }
  if (size > 0)
    memcpy(stack, walk->stack + skipped, size);
  *query = (struct jvm_query){.stack = stack,
                              .sample = {.time_ns = time_ns,
                                         .registers = registers,
                                         .stack = stack,
                                         .stack_address = registers.sp,
                                         .stack_size = size}};
  return query;
}

void jvm_query_destroy(struct jvm_query *query) {
  free(query->stack);
  free(query->names);
  free(query);
}

void jvm_query_walk(struct jvm_query *query, struct jvm_reader *reader) {
  if (!jvm_reader_heap_at(reader, query->sample.registers.pc))
    return;
  struct jvm_frames frames;
  jvm_walk(reader, &query->sample, &frames);
  free(query->stack);
  query->stack = NULL;
  query->walked = true;
  query->end = JVM_WALK_LOST;

  size_t size = 1;
  for (size_t i = 0; i < frames.depth; i++)
    size += strlen(jvm_reader_name(reader, frames.names[i])) + 1;
  query->names = malloc(size);
  if (!query->names)
    return;
  char *next = query->names;
  for (size_t i = 0; i < frames.depth; i++)
    next = stpcpy(next, jvm_reader_name(reader, frames.names[i])) + 1;
  query->depth = frames.depth;
  query->end = frames.end;
  query->caller = frames.caller;
}
