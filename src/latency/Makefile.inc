libcore_la_SOURCES += \
	src/latency/histogram.c \
	src/latency/histogram.h \
	src/latency/latencies.c \
	src/latency/latencies.h
