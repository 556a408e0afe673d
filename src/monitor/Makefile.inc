libcore_la_SOURCES += \
	src/monitor/analysis.c \
	src/monitor/analysis.h \
	src/monitor/cgroup_index.c \
	src/monitor/cgroup_index.h \
	src/monitor/monitor.h
