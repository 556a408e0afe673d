#include "symbolizer/plt.h"

#include "base/util.h"

#define STUB_BYTES 16
#define SHORT_STUB_BYTES 8
#define RELOCATION_BATCH 256

static bool is_plt(const struct elf_file *file, const GElf_Shdr *section) {
  const char *name = elf_file_section_name(file, section);
  return (section->sh_flags & SHF_EXECINSTR) &&
         (starts_with(name, ".plt") || !strcmp(name, ".iplt"));
}

void plt_paint(const struct elf_file *file, struct page *page) {
  struct rule rule = rule_at_entry();
  for (Elf_Scn *section = elf_nextscn(file->elf, NULL); section;
       section = elf_nextscn(file->elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) && is_plt(file, &header))
      page_paint(page, header.sh_addr, header.sh_addr + header.sh_size, &rule);
  }
}

#if defined(__x86_64__)

/* Gives the address of the GOT entry that the stub jumps through: jmp *OFFSET(%rip), after an
 * endbr64 or mold's mov $INDEX, %r11d. */
static bool decode_stub(const uint8_t code[STUB_BYTES], uint64_t address, uint64_t *ret) {
  size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
  if (!memcmp(code + at, "\x41\xbb", 2))
    at += 6;
  else if (code[at] == 0xf2)
    at++; /* the bnd prefix */
  int32_t offset;
  memcpy(&offset, code + at + 2, sizeof offset);
  *ret = address + at + 2 + sizeof offset + (uint64_t)offset;
  return !memcmp(code + at, "\xff\x25", 2);
}

#else

/* The same from adrp x16, PAGE; ldr x17, [x16, OFFSET], perhaps after a bti. */
static bool decode_stub(const uint8_t code[STUB_BYTES], uint64_t address, uint64_t *ret) {
  uint32_t words[STUB_BYTES / sizeof(uint32_t)];
  memcpy(words, code, sizeof words);
  size_t at = words[0] == 0xd503245f ? 1 : 0;
  uint32_t adrp = words[at], ldr = words[at + 1];
  uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
  if (pages & 1U << 20)
    pages -= 1U << 21;
  *ret =
      ((address + 4 * at) & ~UINT64_C(0xfff)) + (pages << 12) + (ldr >> 10 & 0xfff) * UINT64_C(8);
  return (adrp & 0x9f00001f) == 0x90000010 && (ldr & 0xffc003ff) == 0xf9400211;
}

#endif

static bool find_got_entry(const struct elf_file *file, uint64_t address, uint64_t *ret) {
  for (Elf_Scn *section = elf_nextscn(file->elf, NULL); section;
       section = elf_nextscn(file->elf, section)) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || address - header.sh_addr >= header.sh_size ||
        !is_plt(file, &header))
      continue;
    size_t size = header.sh_entsize == SHORT_STUB_BYTES ? SHORT_STUB_BYTES : STUB_BYTES;
    uint64_t start = address - (address - header.sh_addr) % size;
    uint8_t code[STUB_BYTES];
    return elf_file_read_at(file, start, sizeof code, code) >= size &&
           decode_stub(code, start, ret);
  }
  return false;
}

static bool find_relocation(const struct elf_file *file, const char *section, uint64_t got_entry,
                            Elf64_Rela *ret) {
  GElf_Shdr header;
  size_t total = elf_file_find(file, section, 0, &header) ? header.sh_size / sizeof *ret : 0;
  /* From the end, since .rela.dyn begins with a great many that name no symbol. */
  while (total) {
    Elf64_Rela batch[RELOCATION_BATCH];
    size_t count = SMALLER(total, (size_t)RELOCATION_BATCH);
    total -= count;
    if (elf_file_read(file, header.sh_offset + total * sizeof *ret, count * sizeof *ret, batch) < 0)
      return false;
    for (size_t i = 0; i < count; i++) {
      if (batch[i].r_offset == got_entry) {
        *ret = batch[i];
        return true;
      }
    }
  }
  return false;
}

bool plt_find_target(const struct elf_file *file, const struct elf_symbols *symbols,
                     uint64_t address, char ret[SYMBOL_NAME_MAX]) {
  uint64_t got_entry = 0;
  Elf64_Rela relocation;
  if (!elf_file_is_native(file) || !find_got_entry(file, address, &got_entry))
    return false;
  if (!find_relocation(file, ".rela.plt", got_entry, &relocation) &&
      !find_relocation(file, ".rela.dyn", got_entry, &relocation))
    return false;
  /* One of the file's own functions, whose resolver chooses a version for the CPU. */
  if (!ELF64_R_SYM(relocation.r_info))
    return elf_symbols_find(symbols, file, (uint64_t)relocation.r_addend, ret);
  GElf_Shdr table, strings;
  GElf_Sym symbol;
  return elf_file_find(file, NULL, SHT_DYNSYM, &table) &&
         gelf_getshdr(elf_getscn(file->elf, table.sh_link), &strings) &&
         elf_file_read_symbols(file, &table, ELF64_R_SYM(relocation.r_info), 1, &symbol) == 0 &&
         elf_file_read_string(file, &strings, symbol.st_name, SYMBOL_NAME_MAX, ret) == 0 && ret[0];
}
