libcore_la_SOURCES += \
	src/unwind/architecture.c \
	src/unwind/architecture.h \
	src/unwind/frame_chain.c \
	src/unwind/frame_chain.h \
	src/unwind/rule.c \
	src/unwind/rule.h
