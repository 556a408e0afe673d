libcore_la_SOURCES += \
	src/samples/record.c \
	src/samples/record.h
