ACLOCAL_AMFLAGS = -I build-aux

# collectd's config.h redefines autoconf's PACKAGE macros, so none of them are passed on.
DEFS = -D_GNU_SOURCE -DCPUSTALL_VERSION='"$(PACKAGE_VERSION)"'
AM_CPPFLAGS = -I$(srcdir)/src -Isrc $(UNWIND_CFLAGS) $(YAJL_CFLAGS) $(DW_CFLAGS) $(ZSTD_CFLAGS) \
	$(SECCOMP_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wformat=2 -Wundef \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla -Wwrite-strings -Wpointer-arith \
	$(CHECK_CFLAGS)

# libcore goes into both the plugin and the command; libreports into the command alone, which
# keeps its parsers out of the root daemon.
noinst_LTLIBRARIES = libcore.la libreports.la
libcore_la_SOURCES =
libcore_la_LIBADD = $(YAJL_LIBS) $(ZSTD_LIBS) $(ZLIB_LIBS) -lpfm -lm
libreports_la_SOURCES =

bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
lib_LTLIBRARIES =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md conf docs examples packaging tests
INSTALL_DATA_HOOKS =
UNINSTALL_HOOKS =

# A unit test is one file, tests/unit/test_NAME.c, listed in the fragment of the folder it tests.
UNIT_TESTS =
LDADD = libreports.la libcore.la $(CMOCKA_LIBS)
if HAVE_CMOCKA
check_PROGRAMS += $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)
endif

include src/base/Makefile.inc
include src/kernel/Makefile.inc
include src/samples/Makefile.inc
include src/counters/Makefile.inc
include src/bandwidth/Makefile.inc
include src/profile/Makefile.inc
include src/unwind/Makefile.inc
include src/symbolizer/Makefile.inc
include src/dso/Makefile.inc
include src/runtimes/Makefile.inc
include src/runtimes/jvm/Makefile.inc
include src/runtimes/python/Makefile.inc
include src/stacks/Makefile.inc
include src/latency/Makefile.inc
include src/tasks/Makefile.inc
include src/waits/Makefile.inc
include src/recording/Makefile.inc
include src/output/series/Makefile.inc
include src/output/snapshots/Makefile.inc
include src/output/reports/Makefile.inc
include src/monitor/Makefile.inc
include src/config/Makefile.inc
include src/plugin/Makefile.inc
include src/perfdata/Makefile.inc
include src/push/Makefile.inc
include src/cli/Makefile.inc
include conf/Makefile.inc
include tests/fuzz/Makefile.inc

install-data-hook: $(INSTALL_DATA_HOOKS)
uninstall-hook: $(UNINSTALL_HOOKS)

dist-hook:
	find $(distdir) \( -name __pycache__ -o -name .pytest_cache -o -name node_modules \
		-o -name .deps -o -name .libs -o -name .dirstamp \) -prune -exec rm -rf {} +
