libcore_la_SOURCES += \
	src/counters/catalog.h \
	src/counters/counters.h \
	src/counters/event_name.c \
	src/counters/event_name.h \
	src/counters/formula.c \
	src/counters/formula.h \
	src/counters/options.h \
	src/counters/results.h \
	src/counters/text.c \
	src/counters/text.h
