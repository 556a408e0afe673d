libreports_la_SOURCES += \
	src/output/reports/call_tree.c \
	src/output/reports/call_tree.h \
	src/output/reports/charts.c \
	src/output/reports/charts.h \
	src/output/reports/distributions.c \
	src/output/reports/distributions.h \
	src/output/reports/folded.c \
	src/output/reports/formats.h \
	src/output/reports/html.c \
	src/output/reports/json_report.c \
	src/output/reports/names.c \
	src/output/reports/names.h \
	src/output/reports/pprof.c \
	src/output/reports/report.c \
	src/output/reports/report.h \
	src/output/reports/source_lines.c \
	src/output/reports/source_lines.h \
	src/output/reports/text.c \
	src/output/reports/topdown.c \
	src/output/reports/topdown.h

PAGE_FILES = \
	src/output/reports/page/charts.js \
	src/output/reports/page/common.js \
	src/output/reports/page/embed.sh \
	src/output/reports/page/flame.js \
	src/output/reports/page/main.js \
	src/output/reports/page/page.html \
	src/output/reports/page/style.css
PAGE_PARTS = src/output/reports/page-start.inc src/output/reports/page-end.inc
EXTRA_DIST += $(PAGE_FILES)
BUILT_SOURCES += $(PAGE_PARTS)
CLEANFILES += $(PAGE_PARTS)

src/output/reports/html.lo: $(PAGE_PARTS)
$(PAGE_PARTS): $(PAGE_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/src/output/reports/page/embed.sh $(@F) >$@.tmp && mv $@.tmp $@
