libcore_la_SOURCES += \
	src/config/options.c \
	src/config/options.h
