libreports_la_SOURCES += \
	src/perfdata/build_ids.c \
	src/perfdata/build_ids.h \
	src/perfdata/capture.c \
	src/perfdata/capture.h \
	src/perfdata/compressed.c \
	src/perfdata/compressed.h \
	src/perfdata/event_names.c \
	src/perfdata/event_names.h \
	src/perfdata/events.c \
	src/perfdata/events.h \
	src/perfdata/format.h \
	src/perfdata/input.c \
	src/perfdata/input.h \
	src/perfdata/lbr.c \
	src/perfdata/lbr.h \
	src/perfdata/local_ids.c \
	src/perfdata/local_ids.h \
	src/perfdata/order.c \
	src/perfdata/order.h \
	src/perfdata/perf_maps.c \
	src/perfdata/perf_maps.h \
	src/perfdata/perfdata.c \
	src/perfdata/perfdata.h \
	src/perfdata/readings.c \
	src/perfdata/readings.h \
	src/perfdata/replay.c \
	src/perfdata/replay.h

UNIT_TESTS += tests/unit/test_capture_order
