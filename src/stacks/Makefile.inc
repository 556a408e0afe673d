libcore_la_SOURCES += \
	src/stacks/address_space.c \
	src/stacks/address_space.h \
	src/stacks/architecture.c \
	src/stacks/architecture.h \
	src/stacks/binaries.c \
	src/stacks/binaries.h \
	src/stacks/demangle.c \
	src/stacks/demangle.h \
	src/stacks/elf_file.c \
	src/stacks/elf_file.h \
	src/stacks/elf_symbols.c \
	src/stacks/elf_symbols.h \
	src/stacks/file_job.c \
	src/stacks/file_job.h \
	src/stacks/frame_screen.c \
	src/stacks/frame_screen.h \
	src/stacks/image.c \
	src/stacks/image.h \
	src/stacks/listed_symbols.c \
	src/stacks/listed_symbols.h \
	src/stacks/object.c \
	src/stacks/object.h \
	src/stacks/owner.c \
	src/stacks/owner.h \
	src/stacks/processes.c \
	src/stacks/processes.h \
	src/stacks/profile.c \
	src/stacks/profile.h \
	src/stacks/refresh.c \
	src/stacks/refresh.h \
	src/stacks/rights.c \
	src/stacks/rights.h \
	src/stacks/rule.c \
	src/stacks/rule.h \
	src/stacks/stacks.c \
	src/stacks/stacks.h \
	src/stacks/survey.c \
	src/stacks/survey.h \
	src/stacks/symbols.c \
	src/stacks/symbols.h \
	src/stacks/trace.c \
	src/stacks/trace.h \
	src/stacks/unwind_table.c \
	src/stacks/unwind_table.h \
	src/stacks/unwinder.c \
	src/stacks/unwinder.h
libcore_la_LIBADD += -liberty

UNIT_TESTS += tests/unit/test_stacks tests/unit/test_symbols tests/unit/test_unwinding
check_PROGRAMS += tests/stacks/reference
tests_stacks_reference_LDADD = libcore.la
