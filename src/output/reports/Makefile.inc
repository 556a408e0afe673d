libreports_la_SOURCES += \
	src/output/reports/bolt.c \
	src/output/reports/bolt_binary.c \
	src/output/reports/bolt_binary.h \
	src/output/reports/bolt_samples.c \
	src/output/reports/bolt_samples.h \
	src/output/reports/call_tree.c \
	src/output/reports/call_tree.h \
	src/output/reports/charts.c \
	src/output/reports/charts.h \
	src/output/reports/containers.c \
	src/output/reports/containers.h \
	src/output/reports/debug_files.c \
	src/output/reports/debug_files.h \
	src/output/reports/debuginfod.c \
	src/output/reports/debuginfod.h \
	src/output/reports/distributions.c \
	src/output/reports/distributions.h \
	src/output/reports/event_sums.c \
	src/output/reports/event_sums.h \
	src/output/reports/folded.c \
	src/output/reports/formats.h \
	src/output/reports/html.c \
	src/output/reports/inlining.c \
	src/output/reports/inlining.h \
	src/output/reports/json_report.c \
	src/output/reports/names.c \
	src/output/reports/names.h \
	src/output/reports/page_data.c \
	src/output/reports/page_data.h \
	src/output/reports/page_stacks.c \
	src/output/reports/page_stacks.h \
	src/output/reports/pprof.c \
	src/output/reports/pprof_encoder.c \
	src/output/reports/pprof_encoder.h \
	src/output/reports/refusal.c \
	src/output/reports/refusal.h \
	src/output/reports/report.c \
	src/output/reports/report.h \
	src/output/reports/roots.c \
	src/output/reports/roots.h \
	src/output/reports/selection.c \
	src/output/reports/selection.h \
	src/output/reports/services.c \
	src/output/reports/services.h \
	src/output/reports/short_paths.c \
	src/output/reports/short_paths.h \
	src/output/reports/source_lines.c \
	src/output/reports/source_lines.h \
	src/output/reports/stack_log.c \
	src/output/reports/stack_log.h \
	src/output/reports/tallies.c \
	src/output/reports/tallies.h \
	src/output/reports/text.c \
	src/output/reports/text_charts.c \
	src/output/reports/text_charts.h \
	src/output/reports/text_layout.c \
	src/output/reports/text_layout.h \
	src/output/reports/timeline.c \
	src/output/reports/timeline.h \
	src/output/reports/topdown.c \
	src/output/reports/topdown.h

UNIT_TESTS += tests/unit/test_stack_log

PAGE_FILES = \
	src/output/reports/page/address.js \
	src/output/reports/page/charts.js \
	src/output/reports/page/colours.js \
	src/output/reports/page/common.js \
	src/output/reports/page/controls.js \
	src/output/reports/page/data.js \
	src/output/reports/page/embed.sh \
	src/output/reports/page/flame.js \
	src/output/reports/page/flame_input.js \
	src/output/reports/page/frames.js \
	src/output/reports/page/main.js \
	src/output/reports/page/measurements.js \
	src/output/reports/page/neighbours.js \
	src/output/reports/page/page.html \
	src/output/reports/page/rankings.js \
	src/output/reports/page/search.js \
	src/output/reports/page/style.css \
	src/output/reports/page/sums.js \
	src/output/reports/page/timeline.js
PAGE_PARTS = src/output/reports/page-start.inc src/output/reports/page-end.inc
EXTRA_DIST += $(PAGE_FILES) \
	src/output/reports/page/eslintrc.json \
	src/output/reports/page/tsconfig.json \
	src/output/reports/page/types.d.ts
BUILT_SOURCES += $(PAGE_PARTS)
CLEANFILES += $(PAGE_PARTS)

src/output/reports/html.lo: $(PAGE_PARTS)
$(PAGE_PARTS): $(PAGE_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/src/output/reports/page/embed.sh $(@F) >$@.tmp && mv $@.tmp $@
