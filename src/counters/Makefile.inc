libcore_la_SOURCES += \
	src/counters/catalog.c \
	src/counters/catalog.h \
	src/counters/counters.c \
	src/counters/counters.h \
	src/counters/dictionary.c \
	src/counters/dictionary.h \
	src/counters/doubt.c \
	src/counters/doubt.h \
	src/counters/event_list.c \
	src/counters/event_list.h \
	src/counters/event_name.c \
	src/counters/event_name.h \
	src/counters/events.c \
	src/counters/events.h \
	src/counters/formula.c \
	src/counters/formula.h \
	src/counters/group.c \
	src/counters/group.h \
	src/counters/json.c \
	src/counters/json.h \
	src/counters/libpfm.c \
	src/counters/libpfm.h \
	src/counters/model.c \
	src/counters/model.h \
	src/counters/nearest.c \
	src/counters/nearest.h \
	src/counters/options.h \
	src/counters/plan.c \
	src/counters/plan.h \
	src/counters/plan_model.c \
	src/counters/plan_user.c \
	src/counters/planner.h \
	src/counters/quantity.c \
	src/counters/quantity.h \
	src/counters/reading.c \
	src/counters/reading.h \
	src/counters/results.h \
	src/counters/sheet.c \
	src/counters/sheet.h \
	src/counters/tally.c \
	src/counters/tally.h \
	src/counters/text.c \
	src/counters/text.h \
	src/counters/troubles.c \
	src/counters/troubles.h \
	src/counters/values.c \
	src/counters/values.h \
	src/counters/verdict.c \
	src/counters/verdict.h \
	src/counters/watch.c \
	src/counters/watch.h \
	src/kernel/cpu_id.c \
	src/kernel/cpu_id.h \
	src/kernel/cpu_time.c \
	src/kernel/cpu_time.h \
	src/kernel/pmu.c \
	src/kernel/pmu.h

# The first model that is meant for a CPU is used, so the more general come last.
MODELS = \
	conf/models/skylake-sp.json \
	conf/models/cascadelake.json \
	conf/models/icelake.json \
	conf/models/icelake-sp.json \
	conf/models/sapphirerapids.json \
	conf/models/emeraldrapids.json \
	conf/models/graniterapids.json \
	conf/models/alderlake.json \
	conf/models/meteorlake.json \
	conf/models/zen4.json \
	conf/models/zen5.json \
	conf/models/intel-core.json \
	conf/models/intel-e-core.json \
	conf/models/intel.json \
	conf/models/generic.json \
	conf/models/software.json

# The installed copies are examples to start a Model file from; the product does not read them.
modelsdir = $(pkgdatadir)/models
models_DATA = $(MODELS)

nodist_libcore_la_SOURCES = src/counters/builtin_models.c
CLEANFILES += src/counters/builtin_models.c
EXTRA_DIST += src/counters/embed-models

src/counters/builtin_models.c: src/counters/embed-models $(MODELS) Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		(cd $(srcdir) && $(SHELL) src/counters/embed-models $(MODELS)) >$@.tmp && mv $@.tmp $@

UNIT_TESTS += \
	tests/unit/test_counts \
	tests/unit/test_formula \
	tests/unit/test_nearest

check_PROGRAMS += tests/unit/encode_events
