libcore_la_SOURCES += \
	src/config/keys.c \
	src/config/keys.h \
	src/config/options.c \
	src/config/options.h \
	src/config/rules.c \
	src/config/rules.h \
	src/config/setting.c \
	src/config/setting.h \
	src/config/values.c \
	src/config/values.h

libreports_la_SOURCES += \
	src/config/check.c \
	src/config/check.h \
	src/config/parser.c \
	src/config/parser.h \
	src/config/scanner.c \
	src/config/scanner.h

UNIT_TESTS += tests/unit/test_config tests/unit/test_config_manual
tests_unit_test_config_manual_CPPFLAGS = $(AM_CPPFLAGS) \
	-DMANUAL_PATH='"$(abs_srcdir)/docs/configuration.md"'
