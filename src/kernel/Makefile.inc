libcore_la_SOURCES += \
	src/kernel/cgroup_namespace.c \
	src/kernel/cgroup_namespace.h \
	src/kernel/cgroups.c \
	src/kernel/cgroups.h \
	src/kernel/cpu_id.c \
	src/kernel/cpu_id.h \
	src/kernel/cpu_time.c \
	src/kernel/cpu_time.h \
	src/kernel/cpus.c \
	src/kernel/cpus.h \
	src/kernel/event_set.c \
	src/kernel/event_set.h \
	src/kernel/perf.c \
	src/kernel/perf.h \
	src/kernel/pmu.c \
	src/kernel/pmu.h \
	src/kernel/proc_status.c \
	src/kernel/proc_status.h \
	src/kernel/process_memory.c \
	src/kernel/process_memory.h \
	src/kernel/ring.c \
	src/kernel/ring.h \
	src/kernel/target.c \
	src/kernel/target.h
UNIT_TESTS += tests/unit/test_kernel
UNIT_TESTS += tests/unit/test_process_memory
UNIT_TESTS += tests/unit/test_event_set
