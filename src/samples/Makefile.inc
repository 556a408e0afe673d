libcore_la_SOURCES += \
	src/samples/order.c \
	src/samples/order.h \
	src/samples/record.c \
	src/samples/record.h
UNIT_TESTS += tests/unit/test_order
