libcore_la_SOURCES += \
	src/recording/coverage.c \
	src/recording/coverage.h \
	src/recording/interval.c \
	src/recording/interval.h \
	src/recording/recording.c \
	src/recording/recording.h
