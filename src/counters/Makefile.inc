libcore_la_SOURCES += \
	src/counters/bottleneck.c \
	src/counters/bottleneck.h \
	src/counters/catalog.c \
	src/counters/catalog.h \
	src/counters/counter_health.c \
	src/counters/counter_health.h \
	src/counters/counter_set.c \
	src/counters/counter_set.h \
	src/counters/counters.c \
	src/counters/counters.h \
	src/counters/dictionary.c \
	src/counters/dictionary.h \
	src/counters/drill.c \
	src/counters/drill.h \
	src/counters/drill_plan.c \
	src/counters/drill_plan.h \
	src/counters/drill_rotation.c \
	src/counters/drill_rotation.h \
	src/counters/drill_set.c \
	src/counters/drill_set.h \
	src/counters/drill_status.h \
	src/counters/drill_values.c \
	src/counters/drill_values.h \
	src/counters/event_list.c \
	src/counters/event_list.h \
	src/counters/event_name.c \
	src/counters/event_name.h \
	src/counters/events.c \
	src/counters/events.h \
	src/counters/fallback.c \
	src/counters/fallback.h \
	src/counters/formula.c \
	src/counters/formula.h \
	src/counters/group.c \
	src/counters/group.h \
	src/counters/ignored_settings.c \
	src/counters/ignored_settings.h \
	src/counters/json.c \
	src/counters/json.h \
	src/counters/libpfm.c \
	src/counters/libpfm.h \
	src/counters/model.c \
	src/counters/model.h \
	src/counters/multiplexing.c \
	src/counters/multiplexing.h \
	src/counters/nearest.c \
	src/counters/nearest.h \
	src/counters/options.h \
	src/counters/plan.c \
	src/counters/plan.h \
	src/counters/plan_model.c \
	src/counters/plan_user.c \
	src/counters/planner.h \
	src/counters/pmu_usage.h \
	src/counters/quantity.c \
	src/counters/quantity.h \
	src/counters/reading.c \
	src/counters/reading.h \
	src/counters/results.h \
	src/counters/sanity.c \
	src/counters/sanity.h \
	src/counters/scope_counts.c \
	src/counters/scope_counts.h \
	src/counters/spare_counters.c \
	src/counters/spare_counters.h \
	src/counters/text.c \
	src/counters/text.h \
	src/counters/tree.c \
	src/counters/tree.h \
	src/counters/turns.c \
	src/counters/turns.h \
	src/counters/value_buffer.c \
	src/counters/value_buffer.h \
	src/counters/values.c \
	src/counters/values.h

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
	conf/models/neoverse-v1.json \
	conf/models/neoverse-v2.json \
	conf/models/neoverse-v3.json \
	conf/models/neoverse-n2-r0p2.json \
	conf/models/neoverse-n2.json \
	conf/models/neoverse-n3.json \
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

EMBEDDED = conf/topdown-tree.json $(MODELS)

src/counters/builtin_models.c: src/counters/embed-models $(EMBEDDED) Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		(cd $(srcdir) && $(SHELL) src/counters/embed-models $(EMBEDDED)) >$@.tmp && mv $@.tmp $@

UNIT_TESTS += \
	tests/unit/test_bottleneck \
	tests/unit/test_counts \
	tests/unit/test_formula \
	tests/unit/test_nearest

check_PROGRAMS += tests/unit/encode_events
