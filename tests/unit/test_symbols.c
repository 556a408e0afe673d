#include "base/util.h"
#include "stacks/demangle.h"
#include "stacks/elf_file.h"
#include "stacks/listed_symbols.h"
#include "unit.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static const char *name_at(const struct symbols *symbols, uint64_t address) {
  const struct symbol *symbol = symbols_find(symbols, address);
  return symbol ? symbols_name(symbols, symbol) : "none";
}

static int file_with(const char *text) {
  int fd = memfd_create("symbols", 0);
  assert_int_equal(write(fd, text, strlen(text)), strlen(text));
  return fd;
}

static int load_jit(const char *text, struct symbols *symbols) {
  CLEANUP_CLOSE int fd = file_with(text);
  return jit_symbols_load(fd, strlen(text), symbols);
}

static int load_kernel(const char *text, struct symbols *symbols, struct kernel_text *ret) {
  CLEANUP_CLOSE int fd = file_with(text);
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  return kernel_symbols_load(path, symbols, ret);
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
  symbols_seal(&symbols, SYMBOLS_KEEP_PLAINEST);
  assert_string_equal(name_at(&symbols, 0xff), "none");
  assert_string_equal(name_at(&symbols, 0x10f), "a?b");
  assert_string_equal(name_at(&symbols, 0x110), "none");
  assert_string_equal(name_at(&symbols, 0x20f), "malloc");
  assert_string_equal(name_at(&symbols, 0x300), "assembly");
  assert_string_equal(name_at(&symbols, 0x301), "none");
  symbols_deinit(&symbols);
}

UNIT_TEST(a_perf_map_gives_the_newest_name_of_each_address) {
  struct symbols symbols = {.max_bytes = KIB};
  assert_int_equal(load_jit("1010 20 old\n1000 18 JS:*run /a b.js:1:9\nnot a line\n"
                            "0x2000 0x10 long Hot.mix(long)\r\n3000 10 still being writ",
                            &symbols),
                   0);
  assert_string_equal(name_at(&symbols, 0x1014), "run /a b.js:1:9");
  assert_string_equal(name_at(&symbols, 0x1020), "none");
  assert_string_equal(name_at(&symbols, 0x2000), "long Hot.mix(long)");
  assert_string_equal(name_at(&symbols, 0x3000), "none");
  symbols_deinit(&symbols);
}

UNIT_TEST(a_long_perf_map_keeps_its_end_and_skips_an_endless_line) {
  static char text[200 * KIB];
  char *at = text;
  for (int i = 1; i <= 5000; i++)
    at += sprintf(at, "%x 10 function_number_%d\n", i * 16, i);
  struct symbols symbols = {.max_bytes = 4 * KIB};
  assert_int_equal(load_jit(text, &symbols), -EFBIG);
  assert_string_equal(name_at(&symbols, 16), "none");
  assert_string_equal(name_at(&symbols, 5000 * 16), "function_number_5000");
  symbols_deinit(&symbols);

  memset(text, '1', 64 * KIB);
  sprintf(text + 64 * KIB, "20 10 tail\n40 10 next\n");
  symbols.max_bytes = MIB;
  assert_int_equal(load_jit(text, &symbols), 0);
  assert_int_equal(symbols.count, 1);
  assert_string_equal(name_at(&symbols, 0x40), "next");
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

static atomic_bool flickering;

/* Without a count in the file's header, libelf takes one of any size from the first section's. */
static void *flicker(void *header) {
  while (flickering)
    ((volatile Elf64_Ehdr *)header)->e_shnum ^= 1;
  return NULL;
}

UNIT_TEST(a_header_that_changes_while_it_is_read_cannot_claim_more_sections) {
  struct {
    Elf64_Ehdr header;
    Elf64_Shdr sections[10000];
  } * elf;
  CLEANUP_CLOSE int fd = memfd_create("elf", 0);
  assert_int_equal(ftruncate(fd, sizeof *elf), 0);
  elf = mmap(NULL, sizeof *elf, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  elf->header = (Elf64_Ehdr){
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_shoff = sizeof elf->header,
      .e_shnum = 1};
  elf->sections[0].sh_size = ARRAY_LENGTH(elf->sections);
  pthread_t thread;
  flickering = true;
  assert_int_equal(pthread_create(&thread, NULL, flicker, elf), 0);
  size_t most = 0;
  for (int opened = 0; opened < 2000 && most <= 1;) {
    CLEANUP_ELF_FILE struct elf_file file = {0};
    size_t count;
    if (elf_file_open(&file, dup(fd)) == 0 && elf_getshdrnum(file.elf, &count) == 0) {
      most = LARGER(most, count);
      opened++;
    }
  }
  flickering = false;
  pthread_join(thread, NULL);
  munmap(elf, sizeof *elf);
  assert_int_equal(most, 1);
}

UNIT_TEST(past_the_file_size_limit_only_a_file_that_others_cannot_change_is_read) {
  Elf64_Ehdr header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT}};
  CLEANUP_CLOSE int fd = memfd_create("elf", 0);
  assert_int_equal(write(fd, &header, sizeof header), sizeof header);
  struct rlimit usual;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, usual.rlim_max}), 0);
  CLEANUP_ELF_FILE struct elf_file ours = {0}, shared = {0};
  int ours_error = fchmod(fd, 0644) ? -errno : elf_file_open(&ours, dup(fd));
  int shared_error = fchmod(fd, 0664) ? -errno : elf_file_open(&shared, dup(fd));
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
  assert_int_equal(ours_error, 0);
  assert_int_equal(shared_error, -ENOEXEC);
}

UNIT_MAIN(cmocka_unit_test(the_plainest_alias_wins_and_no_neighbour_does),
          cmocka_unit_test(a_perf_map_gives_the_newest_name_of_each_address),
          cmocka_unit_test(a_long_perf_map_keeps_its_end_and_skips_an_endless_line),
          cmocka_unit_test(kernel_functions_reach_to_the_next_unless_it_is_far),
          cmocka_unit_test(names_are_demangled_or_left_alone),
          cmocka_unit_test(names_built_to_take_forever_do_not),
          cmocka_unit_test(a_header_that_changes_while_it_is_read_cannot_claim_more_sections),
          cmocka_unit_test(past_the_file_size_limit_only_a_file_that_others_cannot_change_is_read))
