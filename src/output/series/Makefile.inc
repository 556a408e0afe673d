libcore_la_SOURCES += \
	src/output/series/hash8.h \
	src/output/series/ranking.c \
	src/output/series/ranking.h
