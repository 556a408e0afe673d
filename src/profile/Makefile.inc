libcore_la_SOURCES += \
	src/profile/callee_vote.h \
	src/profile/import.c \
	src/profile/import.h \
	src/profile/late_names.c \
	src/profile/late_names.h \
	src/profile/profile.c \
	src/profile/profile.h \
	src/profile/self_time.c \
	src/profile/self_time.h \
	src/profile/waiter.c \
	src/profile/waiter.h

libreports_la_SOURCES += \
	src/profile/reduced.c \
	src/profile/reduced.h
