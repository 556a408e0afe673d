libcore_la_SOURCES += \
	src/runtimes/runtime.c \
	src/runtimes/runtime.h
