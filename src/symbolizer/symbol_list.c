#include "symbolizer/symbol_list.h"

#include "base/clock.h"
#include "base/util.h"
#include "symbolizer/demangle.h"
#include "symbolizer/kernel_symbols.h"

/* Modules and BPF programs come and go, but the list takes a tenth of a second to read. */
#define KERNEL_REREAD_NS (300 * NS_PER_S)

static int read_kernel(struct symbol_list *list) {
  symbols_deinit(&list->symbols);
  list->read_ns = clock_monotonic_ns();
  return kernel_symbols_load(list->fd, &list->symbols, &list->kernel_text);
}

int symbol_list_init(struct symbol_list *list, enum file_format format, int fd, size_t max_bytes) {
  *list = (struct symbol_list){.format = format, .fd = fd, .symbols = {.max_bytes = max_bytes}};
  if (format != FORMAT_KALLSYMS) {
    jit_names_init(&list->jit, format == FORMAT_JITDUMP ? JIT_DUMP : JIT_PERF_MAP, max_bytes);
    return 0;
  }
  int error = read_kernel(list);
  list->damaged = error == -ENOSPC;
  return list->damaged ? 0 : error;
}

void symbol_list_deinit(struct symbol_list *list) {
  symbols_deinit(&list->symbols);
  jit_names_deinit(&list->jit);
  cleanup_close(&list->fd);
}

size_t symbol_list_bytes(const struct symbol_list *list) {
  return symbols_bytes(&list->symbols) + jit_names_bytes(&list->jit);
}

/* Only the kernel's own image stays put. A JIT's listing has none, so all of it may change. */
static bool may_change(const struct symbol_list *list, uint64_t address) {
  return address < list->kernel_text.code_start || address >= list->kernel_text.end;
}

static void bring_up_to_date(struct symbol_list *list, const uint64_t *addresses, size_t count) {
  if (list->format != FORMAT_KALLSYMS) {
    list->damaged = jit_names_update(&list->jit, list->fd) < 0 || list->jit.dropped;
    return;
  }
  bool outside_image = false;
  for (size_t i = 0; i < count; i++)
    outside_image |= may_change(list, addresses[i]);
  if (outside_image && clock_monotonic_ns() - list->read_ns >= KERNEL_REREAD_NS)
    read_kernel(list);
}

/* NULL when there is none. `room` is for one that has to be read from the file. */
static const char *find_name(const struct symbol_list *list, uint64_t address,
                             char room[SYMBOL_NAME_MAX]) {
  if (list->format != FORMAT_KALLSYMS)
    return jit_names_find(&list->jit, list->fd, address, room, SYMBOL_NAME_MAX) ? room : NULL;
  const struct symbol *symbol = symbols_find(&list->symbols, address);
  return symbol ? symbols_name(&list->symbols, symbol) : NULL;
}

void symbol_list_write_names(struct symbol_list *list, const uint64_t *addresses, size_t count,
                             struct answer *answer) {
  bring_up_to_date(list, addresses, count);
  for (size_t i = 0; i < count; i++) {
    char room[SYMBOL_NAME_MAX];
    const char *listed = find_name(list, addresses[i], room);
    struct address_name header = {.function_start = NO_FUNCTION_START,
                                  .frame_count = listed ? 1 : 0,
                                  .may_change = may_change(list, addresses[i])};
    answer_add(answer, &header, sizeof header);
    if (!listed)
      continue;
    char name[SYMBOL_NAME_MAX];
    demangle(listed, name);
    answer_add_frame(answer, name, "", 0);
  }
}
