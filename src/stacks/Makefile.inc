libcore_la_SOURCES += \
	src/stacks/profile.c \
	src/stacks/profile.h \
	src/stacks/stacks.h
