libcore_la_SOURCES += \
	src/dso/build_id_cache.c \
	src/dso/build_id_cache.h \
	src/dso/credentials.c \
	src/dso/credentials.h \
	src/dso/dso.c \
	src/dso/dso.h \
	src/dso/dso_file.c \
	src/dso/dso_file.h \
	src/dso/mapped_file.c \
	src/dso/mapped_file.h \
	src/dso/opener.c \
	src/dso/opener.h \
	src/dso/replies.c \
	src/dso/replies.h \
	src/dso/symbolizer.c \
	src/dso/symbolizer.h \
	src/dso/symbolizer_process.c \
	src/dso/symbolizer_process.h

BUILT_SOURCES += src/dso/installed.h
CLEANFILES += src/dso/installed.h
src/dso/symbolizer_process.lo: src/dso/installed.h
src/dso/installed.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) src/dso && \
		echo '#define INSTALLED_SYMBOLIZER_DIRECTORY "$(pkglibexecdir)"' >$@
