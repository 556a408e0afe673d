libcore_la_SOURCES += \
	src/kernel/cgroups.c \
	src/kernel/cgroups.h \
	src/kernel/cpus.c \
	src/kernel/cpus.h \
	src/kernel/perf.c \
	src/kernel/perf.h \
	src/kernel/ring.c \
	src/kernel/ring.h \
	src/kernel/sampler.c \
	src/kernel/sampler.h \
	src/kernel/target.c \
	src/kernel/target.h
UNIT_TESTS += tests/unit/test_kernel
