libcore_la_SOURCES += \
	src/bandwidth/bandwidth.c \
	src/bandwidth/bandwidth.h \
	src/bandwidth/box.c \
	src/bandwidth/box.h \
	src/bandwidth/controllers.c \
	src/bandwidth/controllers.h \
	src/bandwidth/results.h
