libcore_la_SOURCES += \
	src/monitor/analysis.c \
	src/monitor/analysis.h \
	src/monitor/budget_log.c \
	src/monitor/budget_log.h \
	src/monitor/cgroup_index.c \
	src/monitor/cgroup_index.h \
	src/monitor/diagnose.c \
	src/monitor/feature_log.c \
	src/monitor/feature_log.h \
	src/monitor/handover.c \
	src/monitor/handover.h \
	src/monitor/memory.h \
	src/monitor/monitor.c \
	src/monitor/monitor.h \
	src/monitor/pace.c \
	src/monitor/pace.h \
	src/monitor/python_copier.c \
	src/monitor/python_copier.h \
	src/monitor/sampler.c \
	src/monitor/sampler.h \
	src/monitor/sampler_list.c \
	src/monitor/sampler_list.h \
	src/monitor/sampler_open.c \
	src/monitor/sampler_open.h \
	src/monitor/sampler_plan.c \
	src/monitor/sampler_plan.h \
	src/monitor/sampler_rings.c \
	src/monitor/sampler_rings.h \
	src/monitor/sampler_thread.c \
	src/monitor/sampler_thread.h \
	src/monitor/wait_setting.c \
	src/monitor/wait_setting.h
UNIT_TESTS += tests/unit/test_pace tests/unit/test_sampler
