bin_PROGRAMS += cpustall
cpustall_LDADD = libreports.la libcore.la
cpustall_SOURCES = \
	src/cli/check.c \
	src/cli/child.c \
	src/cli/child.h \
	src/cli/collector.c \
	src/cli/collector.h \
	src/cli/command.c \
	src/cli/command.h \
	src/cli/daemon.c \
	src/cli/daemon.h \
	src/cli/destination.c \
	src/cli/destination.h \
	src/cli/doctor.c \
	src/cli/findings.c \
	src/cli/findings.h \
	src/cli/input.c \
	src/cli/input.h \
	src/cli/jit_hints.c \
	src/cli/jit_hints.h \
	src/cli/main.c \
	src/cli/measurement.c \
	src/cli/measurement.h \
	src/cli/perf_stat.c \
	src/cli/perf_stat.h \
	src/cli/presentation.c \
	src/cli/presentation.h \
	src/cli/progress.c \
	src/cli/progress.h \
	src/cli/push.c \
	src/cli/report.c \
	src/cli/run.c \
	src/cli/settings.c \
	src/cli/settings.h \
	src/cli/stack.c \
	src/cli/sweep.c \
	src/cli/sweep.h \
	src/cli/verification.c \
	src/cli/verification.h \
	src/cli/verify.c \
	src/cli/verify.h \
	src/cli/verify_bandwidth.c \
	src/cli/verify_bandwidth.h \
	src/cli/workloads.c \
	src/cli/workloads.h

BUILT_SOURCES += src/cli/installed.h
CLEANFILES += src/cli/installed.h
src/cli/collector.$(OBJEXT): src/cli/installed.h
src/cli/installed.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) src/cli && echo '#define INSTALLED_ITT_DIRECTORY "$(ittdir)"' >$@

libreports_la_SOURCES += src/cli/moment.c src/cli/moment.h
UNIT_TESTS += tests/unit/test_moment

nodist_man1_MANS = cpustall.1
CLEANFILES += cpustall.1
cpustall.1: docs/command.md docs/manpage.awk
	$(AM_V_GEN)$(AWK) -v name=cpustall -v section=1 -v version=$(VERSION) \
		-v summary='find why CPUs stall, how long memory takes, and where in the code' \
		-v see='collectd-cpustall(5), collectd(1), perf-record(1), perf-mem(1)' \
		-f $(srcdir)/docs/manpage.awk $(srcdir)/docs/command.md >$@.new && mv $@.new $@
