libcore_la_SOURCES += \
	src/output/series/bottleneck_series.c \
	src/output/series/bottleneck_series.h \
	src/output/series/cgroup_series.c \
	src/output/series/cgroup_series.h \
	src/output/series/counter_series.c \
	src/output/series/counter_series.h \
	src/output/series/hash8.h \
	src/output/series/latency_series.c \
	src/output/series/latency_series.h \
	src/output/series/name_budget.c \
	src/output/series/name_budget.h \
	src/output/series/names.c \
	src/output/series/names.h \
	src/output/series/ranking.c \
	src/output/series/ranking.h \
	src/output/series/scopes.c \
	src/output/series/scopes.h \
	src/output/series/sender.c \
	src/output/series/sender.h \
	src/output/series/series.c \
	src/output/series/series.h \
	src/output/series/stack_series.c \
	src/output/series/stack_series.h \
	src/output/series/top_list.c \
	src/output/series/top_list.h \
	src/output/series/wait_series.c \
	src/output/series/wait_series.h

UNIT_TESTS += tests/unit/test_series tests/unit/test_series_names tests/unit/test_series_stacks
