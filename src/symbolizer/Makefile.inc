# Every parser of programs' files is here, and is linked into neither the plugin nor the command.
noinst_LTLIBRARIES += libsymbolizer.la
libsymbolizer_la_LIBADD = $(UNWIND_LIBS) $(DW_LIBS) $(ELF_LIBS) $(LZMA_LIBS) -liberty
libsymbolizer_la_SOURCES = \
	src/symbolizer/answer.c \
	src/symbolizer/answer.h \
	src/symbolizer/bolt_functions.c \
	src/symbolizer/bolt_functions.h \
	src/symbolizer/cfi_expression.c \
	src/symbolizer/cfi_expression.h \
	src/symbolizer/cfi_rows.c \
	src/symbolizer/cfi_rows.h \
	src/symbolizer/cfi_table.c \
	src/symbolizer/cfi_table.h \
	src/symbolizer/demangle.c \
	src/symbolizer/demangle.h \
	src/symbolizer/dwarf_file.c \
	src/symbolizer/dwarf_file.h \
	src/symbolizer/dwarf_frames.c \
	src/symbolizer/dwarf_frames.h \
	src/symbolizer/elf_file.c \
	src/symbolizer/elf_file.h \
	src/symbolizer/elf_names.c \
	src/symbolizer/elf_names.h \
	src/symbolizer/elf_rows.c \
	src/symbolizer/elf_rows.h \
	src/symbolizer/elf_source.c \
	src/symbolizer/elf_source.h \
	src/symbolizer/elf_symbols.c \
	src/symbolizer/elf_symbols.h \
	src/symbolizer/elf_tables.c \
	src/symbolizer/elf_tables.h \
	src/symbolizer/file_cache.c \
	src/symbolizer/file_cache.h \
	src/symbolizer/go_module.c \
	src/symbolizer/go_module.h \
	src/symbolizer/go_names.c \
	src/symbolizer/go_names.h \
	src/symbolizer/go_rows.c \
	src/symbolizer/go_rows.h \
	src/symbolizer/go_table.c \
	src/symbolizer/go_table.h \
	src/symbolizer/hex.h \
	src/symbolizer/jit_names.c \
	src/symbolizer/jit_names.h \
	src/symbolizer/kernel_symbols.c \
	src/symbolizer/kernel_symbols.h \
	src/symbolizer/leb128.h \
	src/symbolizer/page.c \
	src/symbolizer/page.h \
	src/symbolizer/plt.c \
	src/symbolizer/plt.h \
	src/symbolizer/prologue.c \
	src/symbolizer/prologue.h \
	src/symbolizer/protocol.h \
	src/symbolizer/requests.c \
	src/symbolizer/requests.h \
	src/symbolizer/start_code.c \
	src/symbolizer/start_code.h \
	src/symbolizer/symbol_list.c \
	src/symbolizer/symbol_list.h \
	src/symbolizer/symbols.c \
	src/symbolizer/symbols.h

pkglibexec_PROGRAMS = cpustall-symbolizer
cpustall_symbolizer_SOURCES = src/symbolizer/main.c src/symbolizer/sandbox.c src/symbolizer/sandbox.h
cpustall_symbolizer_LDADD = libsymbolizer.la libcore.la $(SECCOMP_LIBS)

UNIT_TESTS += tests/unit/test_jit_names tests/unit/test_symbols
tests_unit_test_jit_names_LDADD = libsymbolizer.la $(LDADD)
tests_unit_test_symbols_LDADD = libsymbolizer.la $(LDADD)
