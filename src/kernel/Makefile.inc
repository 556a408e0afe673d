libcore_la_SOURCES += \
	src/kernel/cgroups.c \
	src/kernel/cgroups.h \
	src/kernel/cpus.c \
	src/kernel/cpus.h \
	src/kernel/perf.c \
	src/kernel/perf.h \
	src/kernel/target.c \
	src/kernel/target.h
