libcore_la_SOURCES += \
	src/output/interval.c \
	src/output/interval.h \
	src/output/recording.c \
	src/output/recording.h
