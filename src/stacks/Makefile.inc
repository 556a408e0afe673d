libcore_la_SOURCES += \
	src/stacks/address_space.c \
	src/stacks/address_space.h \
	src/stacks/captured.c \
	src/stacks/captured.h \
	src/stacks/locations.c \
	src/stacks/locations.h \
	src/stacks/mapped_code.c \
	src/stacks/mapped_code.h \
	src/stacks/naming.c \
	src/stacks/naming.h \
	src/stacks/proc_maps.c \
	src/stacks/proc_maps.h \
	src/stacks/processes.c \
	src/stacks/processes.h \
	src/stacks/profile_fill.c \
	src/stacks/profile_fill.h \
	src/stacks/refresh.c \
	src/stacks/refresh.h \
	src/stacks/stacks.c \
	src/stacks/stacks.h \
	src/stacks/unwinder.c \
	src/stacks/unwinder.h \
	src/stacks/waiting.c \
	src/stacks/waiting.h

UNIT_TESTS += tests/unit/test_stacks tests/unit/test_unwinding
check_PROGRAMS += tests/stacks/reference
tests_stacks_reference_LDADD = libcore.la $(UNWIND_LIBS)

check_PROGRAMS += tests/stacks/faulty-symbolizer
tests_stacks_faulty_symbolizer_SOURCES = $(cpustall_symbolizer_SOURCES) \
	tests/stacks/faulty_symbolizer.c
tests_stacks_faulty_symbolizer_LDADD = $(cpustall_symbolizer_LDADD)
tests_stacks_faulty_symbolizer_LDFLAGS = -Wl,--wrap=request_answer
