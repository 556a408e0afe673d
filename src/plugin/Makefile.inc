# Not in plugin_LTLIBRARIES, which would install a .la file and rewrite a loaded plugin in place.
noinst_LTLIBRARIES += cpustall.la
cpustall_la_SOURCES = src/plugin/plugin.c
cpustall_la_CPPFLAGS = $(AM_CPPFLAGS) $(COLLECTD_CPPFLAGS)
cpustall_la_LIBADD = libcore.la
# nodelete: a thread that is stuck in a file at shutdown must still have its code when it wakes.
cpustall_la_LDFLAGS = -module -avoid-version -shared -rpath $(plugindir) -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/src/plugin/exports.map
EXTRA_cpustall_la_DEPENDENCIES = src/plugin/exports.map
EXTRA_DIST += src/plugin/exports.map

INSTALL_DATA_HOOKS += install-plugin
UNINSTALL_HOOKS += uninstall-plugin
.PHONY: install-plugin uninstall-plugin

install-plugin: cpustall.la
	$(MKDIR_P) '$(DESTDIR)$(plugindir)'
	$(INSTALL_PROGRAM) .libs/cpustall.so '$(DESTDIR)$(plugindir)/.cpustall.new'
	chmod 644 '$(DESTDIR)$(plugindir)/.cpustall.new'
	mv -f '$(DESTDIR)$(plugindir)/.cpustall.new' '$(DESTDIR)$(plugindir)/cpustall.so'

uninstall-plugin:
	rm -f '$(DESTDIR)$(plugindir)/cpustall.so'

nodist_man5_MANS = collectd-cpustall.5
CLEANFILES += collectd-cpustall.5
collectd-cpustall.5: docs/configuration.md docs/manpage.awk
	$(AM_V_GEN)$(AWK) -v name=collectd-cpustall -v section=5 -v version=$(VERSION) \
		-v summary='configuration of the cpustall plugin for collectd' \
		-v see='cpustall(1), collectd.conf(5)' \
		-f $(srcdir)/docs/manpage.awk $(srcdir)/docs/configuration.md >$@.new && mv $@.new $@
