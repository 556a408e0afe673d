libcore_la_SOURCES += \
	src/base/array.c \
	src/base/array.h \
	src/base/clock.c \
	src/base/clock.h \
	src/base/cursor.h \
	src/base/descriptor.c \
	src/base/descriptor.h \
	src/base/drops.c \
	src/base/drops.h \
	src/base/file.c \
	src/base/file.h \
	src/base/hash.c \
	src/base/hash.h \
	src/base/intern.c \
	src/base/intern.h \
	src/base/jobs.c \
	src/base/jobs.h \
	src/base/lines.c \
	src/base/lines.h \
	src/base/log.c \
	src/base/log.h \
	src/base/message.c \
	src/base/message.h \
	src/base/problem.c \
	src/base/problem.h \
	src/base/scope.h \
	src/base/signals.h \
	src/base/table.c \
	src/base/table.h \
	src/base/thread.c \
	src/base/thread.h \
	src/base/util.h \
	src/base/worker.c \
	src/base/worker.h
UNIT_TESTS += tests/unit/test_tables
UNIT_TESTS += tests/unit/test_worker
