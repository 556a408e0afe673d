libcore_la_SOURCES += \
	src/monitor/analysis.c \
	src/monitor/analysis.h \
	src/monitor/cgroup_index.c \
	src/monitor/cgroup_index.h \
	src/monitor/companion.c \
	src/monitor/companion.h \
	src/monitor/diagnose.c \
	src/monitor/gatherer.c \
	src/monitor/gatherer.h \
	src/monitor/memory.h \
	src/monitor/monitor.c \
	src/monitor/monitor.h \
	src/monitor/pace.c \
	src/monitor/pace.h \
	src/monitor/sampling.c \
	src/monitor/sampling.h \
	src/monitor/signal_log.c \
	src/monitor/signal_log.h \
	src/monitor/source.c \
	src/monitor/source.h
UNIT_TESTS += tests/unit/test_pace
