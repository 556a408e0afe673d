/* The input is what a symbolizer that has been taken over might answer. Whatever passes the checks
 * is used as the plugin would use it: every rule is stepped by, and every name is read. */
#include "base/util.h"
#include "dso/replies.h"

#define STACK_AT 0x7000000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static volatile size_t sink;

static void step_by(const struct rule *rule) {
  uint64_t stack[16];
  for (size_t i = 0; i < ARRAY_LENGTH(stack); i++)
    stack[i] = STACK_AT + 8 * (i + 3);
  struct stack_walk walk = {.registers.known = REGISTER_BIT(REGISTER_COUNT) - 1,
                            .stack = (const uint8_t *)stack,
                            .stack_address = STACK_AT,
                            .stack_size = sizeof stack,
                            .interrupted = true};
  for (size_t i = 0; i < REGISTER_COUNT; i++)
    walk.registers.values[i] = STACK_AT;
  for (int steps = 0; steps < 3 && rule_step(rule, &walk) == STEP_CALLER; steps++)
    continue;
}

static void use_as_rows(const void *bytes, size_t size) {
  struct rows rows;
  if (reply_read_rows(bytes, size, &rows) < 0)
    return;
  step_by(rows_find(&rows, UINT16_MAX));
  for (size_t i = 0; i < rows.count; i++) {
    const struct rule *rule = rows_find(&rows, rows.rows[i].offset);
    if (rule != &rows.rules[rows.rows[i].rule])
      abort();
    step_by(rule);
  }
}

static void use_as_names(const void *bytes, size_t size) {
  struct cursor reply = cursor_over(bytes, size);
  struct named_address named;
  while (reply_read_name(&reply, &named) == 0) {
    for (size_t i = 0; i < named.header.frame_count; i++) {
      size_t length = strlen(named.frames[i].function);
      if (!length || length >= SYMBOL_NAME_MAX)
        abort();
      sink += strlen(named.frames[i].source_file);
    }
  }
}

static void use_as_bolt_names(const void *bytes, size_t size) {
  struct cursor reply = cursor_over(bytes, size);
  struct bolt_name function;
  while (reply_read_bolt_name(&reply, UINT64_MAX, &function) == 0)
    sink += strlen(function.name);
}

/* The input is repeated, so that a short one reaches every field. */
static void use_as_description(const uint8_t *bytes, size_t size) {
  uint8_t whole[sizeof(struct file_description)];
  for (size_t i = 0; i < sizeof whole; i++)
    whole[i] = bytes[i % size];
  struct file_description description;
  if (reply_read_description(whole, sizeof whole, &description) == 0 &&
      (strchr(description.debug_link, '/') || description.identity.build_id_size > BUILD_ID_MAX))
    abort();
}

static void use_as_source_description(const uint8_t *bytes, size_t size) {
  uint8_t whole[sizeof(struct source_description)];
  for (size_t i = 0; i < sizeof whole; i++)
    whole[i] = bytes[i % size];
  struct source_description description;
  if (reply_read_source_description(whole, sizeof whole, &description) == 0 &&
      (strlen(description.supplement_path) >= sizeof description.supplement_path ||
       description.supplement.build_id_size > BUILD_ID_MAX))
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  CLEANUP_FREE void *aligned = size ? malloc(size) : NULL;
  if (!aligned)
    return 0;
  memcpy(aligned, data, size);
  use_as_rows(aligned, size);
  use_as_names(aligned, size);
  use_as_bolt_names(aligned, size);
  use_as_description(aligned, size);
  use_as_source_description(aligned, size);
  return 0;
}
