#include "runtimes/jvm/methods.h"

#include "base/util.h"

#include <ctype.h>
#include <stdio.h>

#define SYMBOL_SIZE 496

/* A longer symbol is shortened. */
static int read_symbol(struct jvm_reader *reader, uint64_t address, char ret[SYMBOL_SIZE]) {
  const struct jvm_layout *layout = &reader->layout;
  struct jvm_record symbol;
  int error = jvm_reader_record(reader, address, &symbol);
  if (error < 0)
    return error;
  size_t length = jvm_record_field(&symbol, layout->symbol.length, sizeof(uint16_t));
  length = SMALLER(length, sizeof symbol.bytes - layout->symbol.body);
  length = SMALLER(length, (size_t)SYMBOL_SIZE - 1);
  memcpy(ret, symbol.bytes + layout->symbol.body, length);
  ret[length] = '\0';
  return length > 0 && strlen(ret) == length ? 0 : -EBADMSG;
}

/* A hidden class ends in its address, and a lambda's in JDK 17 also in a serial number. Both differ
 * from run to run, and no name may give an address away. */
static void tidy_class_name(char *name) {
  char *address = strstr(name, "+0x");
  if (address)
    *address = '\0';
  char *lambda = strstr(name, "$$Lambda$");
  if (lambda && isdigit((unsigned char)lambda[strlen("$$Lambda$")]))
    lambda[strlen("$$Lambda")] = '\0';
  for (char *slash = strchr(name, '/'); slash; slash = strchr(slash, '/'))
    *slash = '.';
}

static int read_method(struct jvm_reader *reader, uint64_t address, struct jvm_method *ret) {
  const struct jvm_layout *layout = &reader->layout;
  struct process_memory *memory = &reader->memory;
  struct jvm_record record;
  int error = jvm_reader_record(reader, address, &record);
  if (error < 0)
    return error;
  uint64_t const_method = jvm_record_field(&record, layout->method.const_method, sizeof(uint64_t));
  error = jvm_reader_record(reader, const_method, &record);
  if (error < 0)
    return error;
  uint64_t pool = jvm_record_field(&record, layout->method.pool, sizeof pool);
  uint64_t index = jvm_record_field(&record, layout->method.name_index, sizeof(uint16_t));
  error = jvm_reader_record(reader, pool, &record);
  if (error < 0)
    return error;
  if (index == 0 || index >= jvm_record_field(&record, layout->pool.length, sizeof(uint32_t)))
    return -EBADMSG;

  /* A pool's entries follow its header. */
  uint64_t entry = layout->pool.size + index * sizeof(uint64_t);
  uint64_t method_symbol = entry <= JVM_OFFSET_MAX
                               ? jvm_record_field(&record, entry, sizeof(uint64_t))
                               : jvm_read_number(memory, pool + entry, sizeof(uint64_t));
  uint64_t holder = jvm_record_field(&record, layout->pool.holder, sizeof holder);
  uint64_t class_symbol = jvm_read_number(memory, holder + layout->klass.name, sizeof(uint64_t));
  char class_name[SYMBOL_SIZE], method_name[SYMBOL_SIZE], name[2 * SYMBOL_SIZE];
  if (read_symbol(reader, class_symbol, class_name) < 0 ||
      read_symbol(reader, method_symbol, method_name) < 0)
    return -EBADMSG;
  tidy_class_name(class_name);
  snprintf(name, sizeof name, "%s.%s", class_name, method_name);
  *ret = (struct jvm_method){
      .name = jvm_reader_add_name(reader, name),
      .pool_cache = jvm_record_field(&record, layout->pool.cache, sizeof(uint64_t)),
      .tenure = {.first_seen_ns = reader->now_ns, .last_seen_ns = reader->now_ns},
  };
  return ret->name == JVM_NO_NAME ? -EBADMSG : 0;
}

static struct jvm_method *add_method(struct jvm_reader *reader, uint64_t address,
                                     const struct jvm_method *found) {
  struct jvm_method *method = malloc(sizeof *method);
  if (!method || table_put(&reader->methods, address, method) < 0) {
    free(method);
    return NULL;
  }
  *method = *found;
  reader->cached_bytes += sizeof *method + 4 * sizeof(struct table_slot);
  return method;
}

/* The whole name is read again: a class of the same shape gets the very same addresses. */
const struct jvm_method *jvm_method_at(struct jvm_reader *reader, uint64_t address,
                                       struct recency recency) {
  struct jvm_method *method = table_get(&reader->methods, address);
  if (method && tenure_is_recent(&method->tenure, recency))
    return method;
  struct jvm_method found;
  if (read_method(reader, address, &found) < 0)
    return NULL;
  if (!method)
    return add_method(reader, address, &found);
  if (method->name == found.name)
    found.tenure = method->tenure;
  else
    found.tenure.predecessor_seen_ns = method->tenure.last_seen_ns;
  found.tenure.last_seen_ns = reader->now_ns;
  *method = found;
  return method;
}

void jvm_methods_clear(struct jvm_reader *reader) {
  size_t position = 0;
  for (void *method; (method = table_next(&reader->methods, &position));)
    free(method);
  table_deinit(&reader->methods);
}
