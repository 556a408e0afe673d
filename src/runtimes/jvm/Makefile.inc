libcore_la_SOURCES += \
	src/runtimes/jvm/blobs.c \
	src/runtimes/jvm/blobs.h \
	src/runtimes/jvm/jvm.c \
	src/runtimes/jvm/jvm.h \
	src/runtimes/jvm/layout.c \
	src/runtimes/jvm/layout.h \
	src/runtimes/jvm/methods.c \
	src/runtimes/jvm/methods.h \
	src/runtimes/jvm/query.c \
	src/runtimes/jvm/query.h \
	src/runtimes/jvm/reader.c \
	src/runtimes/jvm/reader.h \
	src/runtimes/jvm/scopes.c \
	src/runtimes/jvm/scopes.h \
	src/runtimes/jvm/sites.c \
	src/runtimes/jvm/sites.h \
	src/runtimes/jvm/tenure.h \
	src/runtimes/jvm/walk.c \
	src/runtimes/jvm/walk.h
UNIT_TESTS += tests/unit/test_jvm
