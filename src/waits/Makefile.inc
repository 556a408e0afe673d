libcore_la_SOURCES += \
	src/waits/activity.c \
	src/waits/activity.h \
	src/waits/census.c \
	src/waits/census.h \
	src/waits/ledger.c \
	src/waits/ledger.h \
	src/waits/look.c \
	src/waits/look.h \
	src/waits/members.c \
	src/waits/members.h \
	src/waits/observer.c \
	src/waits/observer.h \
	src/waits/obstacles.c \
	src/waits/obstacles.h \
	src/waits/options.h \
	src/waits/pressure.c \
	src/waits/pressure.h \
	src/waits/reason.c \
	src/waits/reason.h \
	src/waits/results.h \
	src/waits/thread_files.c \
	src/waits/thread_files.h \
	src/waits/wait_sample.c \
	src/waits/wait_sample.h \
	src/waits/waits.c \
	src/waits/waits.h
UNIT_TESTS += tests/unit/test_waits
