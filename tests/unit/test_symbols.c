#include "base/util.h"
#include "symbolizer/demangle.h"
#include "symbolizer/kernel_symbols.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static const char *name_at(const struct symbols *symbols, uint64_t address) {
  const struct symbol *symbol = symbols_find(symbols, address);
  return symbol ? symbols_name(symbols, symbol) : "none";
}

static int file_with(const char *text) {
  int fd = memfd_create("symbols", 0);
  assert_int_equal(write(fd, text, strlen(text)), strlen(text));
  return fd;
}

static int load_kernel(const char *text, struct symbols *symbols, struct kernel_text *ret) {
  CLEANUP_CLOSE int fd = file_with(text);
  return kernel_symbols_load(fd, symbols, ret);
}

UNIT_TEST(the_plainest_alias_wins_and_no_neighbour_does) {
  static const struct {
    uint64_t start, size;
    const char *name;
  } listed[] = {{0x200, 16, "__libc_malloc"}, {0x200, 16, "malloc"}, {0x200, 0, "m"},
                {0x208, 0, "label"},          {0x100, 16, "a\nb"},   {0x300, 0, "assembly"}};
  struct symbols symbols = {.max_bytes = KIB};
  for (size_t i = 0; i < ARRAY_LENGTH(listed); i++)
    assert_int_equal(symbols_add(&symbols, listed[i].start, listed[i].size, listed[i].name,
                                 strlen(listed[i].name)),
                     0);
  symbols_seal(&symbols);
  assert_string_equal(name_at(&symbols, 0xff), "none");
  assert_string_equal(name_at(&symbols, 0x10f), "a?b");
  assert_string_equal(name_at(&symbols, 0x110), "none");
  assert_string_equal(name_at(&symbols, 0x20f), "malloc");
  assert_string_equal(name_at(&symbols, 0x300), "assembly");
  assert_string_equal(name_at(&symbols, 0x301), "none");
  symbols_deinit(&symbols);
}

UNIT_TEST(kernel_functions_reach_to_the_next_unless_it_is_far) {
  struct symbols symbols = {.max_bytes = KIB};
  struct kernel_text text;
  assert_int_equal(load_kernel("0 A percpu\n1000 T _text\n1000 T _stext\n1000 T start\n"
                               "10f0 t __pfx_read\n1100 t read\n3000 T _etext\n4000 D data\n"
                               "900010 t ext4_map\t[ext4]\n",
                               &symbols, &text),
                   0);
  assert_int_equal(text.start, 0x1000);
  assert_int_equal(text.end, 0x3000);
  assert_string_equal(name_at(&symbols, 0x10f8), "start");
  assert_string_equal(name_at(&symbols, 0x2fff), "read");
  assert_string_equal(name_at(&symbols, 0x4000), "none");
  assert_string_equal(name_at(&symbols, 0x900fff), "ext4_map");
  assert_string_equal(name_at(&symbols, 0x901000), "none");
  symbols_deinit(&symbols);
  assert_int_equal(load_kernel("0000000000000000 T _text\n", &symbols, &text), -EPERM);
  symbols_deinit(&symbols);
}

UNIT_TEST(names_are_demangled_or_left_alone) {
  static const char *const pairs[][2] = {
      {"main", "main"},
      {"_Z", "_Z"},
      {"_Rubbish", "_Rubbish"},
      {"_ZN4shop4CartIiE5totalEi.cold", "shop::Cart<int>::total"},
      {"_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"},
      {"_ZN4shop4cart5total17h0123456789abcdefE.llvm.42", "shop::cart::total"},
      {"_RNvNtCs1234_4shop5order6submit", "shop::order::submit"},
      {"_RNvCs1234_0shop", "_RNvCs1234_0shop"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
    char name[SYMBOL_NAME_MAX];
    demangle(pairs[i][0], name);
    assert_string_equal(name, pairs[i][1]);
  }
}

/* Each type is a pair of the one before, so the last has 2^count parts. */
static char *append_doublings(char *at, int count) {
  static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  for (int i = 0; i < count; i++)
    at += sprintf(at, "S0_I");
  at += sprintf(at, "ii");
  for (int i = 1; i <= count; i++)
    at += i < count ? sprintf(at, "ES%c%c_", digits[i / 36], digits[i % 36]) : sprintf(at, "E");
  return at;
}

UNIT_TEST(names_built_to_take_forever_do_not) {
  char mangled[SYMBOL_NAME_MAX], name[SYMBOL_NAME_MAX];
  sprintf(append_doublings(stpcpy(mangled, "_Z1fI1p"), 60), "E");
  demangle(mangled, name);
  assert_int_equal(strlen(name), SYMBOL_NAME_MAX - 1);
  assert_memory_equal(name, "f<p, p<p<", 9);

  sprintf(append_doublings(stpcpy(mangled, "_Z1fI1pDp"), 60), "E");
  demangle(mangled, name);
  assert_string_equal(name, mangled);

  demangle("_RNvMINvC1a1bFGzzzzzzzzz_EuEh1f", name);
  assert_memory_equal(name, "_R", 2);
}

UNIT_MAIN(cmocka_unit_test(the_plainest_alias_wins_and_no_neighbour_does),
          cmocka_unit_test(kernel_functions_reach_to_the_next_unless_it_is_far),
          cmocka_unit_test(names_are_demangled_or_left_alone),
          cmocka_unit_test(names_built_to_take_forever_do_not))
