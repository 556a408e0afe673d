# The set-ups, dashboards and manual, in the same layout as here.
SHARED_FILES = collectd.conf collectd/*.conf prometheus/*.yml influxdb/*.conf graphite/*.conf \
	kubernetes/* grafana/dashboards/*/*.json grafana/provisioning/*/*.yaml

SYSTEMD_FILES = cpustall.conf capabilities.conf tmpfiles.conf sysusers.conf cpustall-push.service

bin_SCRIPTS = cpustall-setup
CLEANFILES += cpustall-setup
cpustall-setup: packaging/cpustall-setup.in Makefile
	$(AM_V_GEN)sed -e 's|[@]pkgdatadir@|$(pkgdatadir)|' -e 's|[@]bindir@|$(bindir)|' \
	  -e 's|[@]docdir@|$(docdir)|' $(srcdir)/packaging/cpustall-setup.in >$@.new && \
	  chmod +x $@.new && mv $@.new $@

INSTALL_DATA_HOOKS += install-shared-files
UNINSTALL_HOOKS += uninstall-shared-files
.PHONY: install-shared-files uninstall-shared-files

install-shared-files:
	for file in $$(cd '$(srcdir)/conf' && echo $(SHARED_FILES)); do \
	  $(MKDIR_P) '$(DESTDIR)$(pkgdatadir)'/$$(dirname $$file) && \
	  $(INSTALL_DATA) '$(srcdir)/conf'/$$file '$(DESTDIR)$(pkgdatadir)'/$$file || exit; \
	done
	sed -i 's|/usr/share/cpustall/|$(pkgdatadir)/|' '$(DESTDIR)$(pkgdatadir)/collectd.conf' \
	  '$(DESTDIR)$(pkgdatadir)/grafana/provisioning/dashboards/cpustall.yaml'
	sed -i 's|/usr/share/doc/cpustall/|$(docdir)/|' \
	  '$(DESTDIR)$(pkgdatadir)/collectd/thresholds.conf' '$(DESTDIR)$(pkgdatadir)'/prometheus/*.yml
	$(MKDIR_P) '$(DESTDIR)$(pkgdatadir)/systemd' '$(DESTDIR)$(docdir)'
	for file in $(SYSTEMD_FILES); do \
	  $(INSTALL_DATA) '$(srcdir)/packaging/systemd'/$$file '$(DESTDIR)$(pkgdatadir)/systemd' || exit; \
	done
	$(MKDIR_P) '$(DESTDIR)$(pkgdatadir)/examples'
	$(INSTALL_SCRIPT) '$(srcdir)/examples/shop.py' '$(DESTDIR)$(pkgdatadir)/examples'
	sed -i -e 's|/usr/bin/|$(bindir)/|' -e 's|/usr/share/doc/cpustall/|$(docdir)/|' \
	  '$(DESTDIR)$(pkgdatadir)/systemd/cpustall-push.service'
	$(INSTALL_DATA) '$(srcdir)'/docs/*.md '$(srcdir)'/docs/*.png '$(DESTDIR)$(docdir)'

uninstall-shared-files:
	for file in $$(cd '$(srcdir)/conf' && echo $(SHARED_FILES)); do \
	  rm -f '$(DESTDIR)$(pkgdatadir)'/$$file; \
	done
	for file in $(SYSTEMD_FILES); do rm -f '$(DESTDIR)$(pkgdatadir)/systemd'/$$file; done
	rm -f '$(DESTDIR)$(pkgdatadir)/examples/shop.py'
	for file in $$(cd '$(srcdir)/docs' && echo *.md *.png); do rm -f '$(DESTDIR)$(docdir)'/$$file; done
