# Made in a build of their own, by tests/harness/fuzzing.py.
fuzz_%: $(srcdir)/tests/fuzz/fuzz_%.c $(BUILT_SOURCES) libreports.la libsymbolizer.la libcore.la
	$(AM_V_CCLD)$(LIBTOOL) --silent --tag=CC --mode=link $(COMPILE) -Wc,-fsanitize=fuzzer \
		-o $@ $< libreports.la libsymbolizer.la libcore.la
