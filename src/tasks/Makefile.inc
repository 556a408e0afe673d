libcore_la_SOURCES += \
	src/tasks/acceptor.c \
	src/tasks/acceptor.h \
	src/tasks/batch.c \
	src/tasks/batch.h \
	src/tasks/client.c \
	src/tasks/client.h \
	src/tasks/client_table.c \
	src/tasks/client_table.h \
	src/tasks/connection.c \
	src/tasks/connection.h \
	src/tasks/listener.c \
	src/tasks/listener.h \
	src/tasks/names.c \
	src/tasks/names.h \
	src/tasks/peer.c \
	src/tasks/peer.h \
	src/tasks/region.h \
	src/tasks/tasks.c \
	src/tasks/tasks.h \
	src/tasks/user.c \
	src/tasks/user.h \
	src/tasks/view.c \
	src/tasks/view.h

UNIT_TESTS += tests/unit/test_tasks

# Services name this path in their environment, so it is the same on every distribution.
ittdir = $(prefix)/lib/cpustall

# It is loaded into other people's programs: libc alone, no sanitizers, and never unloaded.
noinst_LTLIBRARIES += libcpustall-itt.la
libcpustall_itt_la_CFLAGS = $(AM_CFLAGS) -fno-sanitize=all
libcpustall_itt_la_LDFLAGS = -module -avoid-version -shared -rpath $(ittdir) \
	-Wc,-fno-sanitize=all -Wl,-z,nodelete -Wl,-z,now -Wl,-z,defs
libcpustall_itt_la_LIBADD = -ldl
libcpustall_itt_la_SOURCES = \
	src/tasks/collector/abi.h \
	src/tasks/collector/binding.c \
	src/tasks/collector/handles.c \
	src/tasks/collector/handles.h \
	src/tasks/collector/history.c \
	src/tasks/collector/history.h \
	src/tasks/collector/link.c \
	src/tasks/collector/link.h \
	src/tasks/collector/measure.c \
	src/tasks/collector/measure.h \
	src/tasks/collector/nesting.c \
	src/tasks/collector/nesting.h \
	src/tasks/collector/process.c \
	src/tasks/collector/process.h \
	src/tasks/collector/spans.c \
	src/tasks/collector/spans.h \
	src/tasks/collector/store.c \
	src/tasks/collector/store.h \
	src/tasks/collector/support.c \
	src/tasks/collector/support.h

# By a rename, because a program that finds no file there goes on to use handles that it has freed.
INSTALL_DATA_HOOKS += install-collector
install-collector: libcpustall-itt.la
	$(MKDIR_P) "$(DESTDIR)$(ittdir)"
	$(INSTALL_DATA) .libs/libcpustall-itt.so "$(DESTDIR)$(ittdir)/libcpustall-itt.so.new"
	mv -f "$(DESTDIR)$(ittdir)/libcpustall-itt.so.new" "$(DESTDIR)$(ittdir)/libcpustall-itt.so"

UNINSTALL_HOOKS += uninstall-collector
uninstall-collector:
	rm -f "$(DESTDIR)$(ittdir)/libcpustall-itt.so"
