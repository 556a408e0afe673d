libcore_la_SOURCES += \
	src/latency/histogram.c \
	src/latency/histogram.h \
	src/latency/latencies.c \
	src/latency/latencies.h \
	src/latency/load_timer.h \
	src/latency/loads.c \
	src/latency/loads.h \
	src/latency/probe.c \
	src/latency/probe.h
UNIT_TESTS += tests/unit/test_histogram
UNIT_TESTS += tests/unit/test_loads
