libcore_la_SOURCES += \
	src/runtimes/python/chain.c \
	src/runtimes/python/chain.h \
	src/runtimes/python/copier.c \
	src/runtimes/python/copier.h \
	src/runtimes/python/enrolment.h \
	src/runtimes/python/inbox.c \
	src/runtimes/python/inbox.h \
	src/runtimes/python/late_names.c \
	src/runtimes/python/late_names.h \
	src/runtimes/python/layout.c \
	src/runtimes/python/layout.h \
	src/runtimes/python/program.c \
	src/runtimes/python/program.h \
	src/runtimes/python/python.c \
	src/runtimes/python/python.h \
	src/runtimes/python/reader.c \
	src/runtimes/python/reader.h \
	src/runtimes/python/sleepers.c \
	src/runtimes/python/sleepers.h \
	src/runtimes/python/walk.h
EXTRA_DIST += src/runtimes/python/chains.bpf.c
UNIT_TESTS += tests/unit/test_python

if HAVE_BPF
CHAINS_OBJECT = src/runtimes/python/chains.bpf.o
CHAINS_SKELETON = src/runtimes/python/chains-skeleton.inc
BUILT_SOURCES += $(CHAINS_SKELETON)
CLEANFILES += $(CHAINS_OBJECT) $(CHAINS_SKELETON)
AM_CPPFLAGS += -DHAVE_BPF

src/runtimes/python/program.lo: $(CHAINS_SKELETON)
# The pragma keeps our warnings off the generated code.
$(CHAINS_SKELETON): src/runtimes/python/chains.bpf.c src/runtimes/python/chain.h \
		src/runtimes/python/enrolment.h src/runtimes/python/layout.h src/runtimes/python/walk.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(BPF_CC) $(BPF_CFLAGS) -Wall -Wextra -I$(srcdir)/src -fdebug-compilation-dir=. \
		-c $(srcdir)/src/runtimes/python/chains.bpf.c -o $(CHAINS_OBJECT) && \
	{ echo '#pragma GCC system_header' && \
	  $(BPFTOOL) gen skeleton -L $(CHAINS_OBJECT) name chains; } >$@.tmp && mv $@.tmp $@
endif
