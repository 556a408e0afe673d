libcore_la_SOURCES += \
	src/samples/build_id.c \
	src/samples/build_id.h \
	src/samples/order.c \
	src/samples/order.h \
	src/samples/record.c \
	src/samples/record.h \
	src/samples/thread_names.c \
	src/samples/thread_names.h
UNIT_TESTS += tests/unit/test_order tests/unit/test_thread_names
