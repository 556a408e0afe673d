# The set-ups, dashboards and manual, in the same layout as here.
SHARED_FILES = collectd.conf collectd/*.conf prometheus/*.yml influxdb/*.conf graphite/*.conf \
	grafana/dashboards/*/*.json grafana/provisioning/*/*.yaml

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
	$(INSTALL_DATA) '$(srcdir)/packaging/systemd/cpustall.conf' '$(DESTDIR)$(pkgdatadir)/systemd'
	$(INSTALL_DATA) '$(srcdir)'/docs/*.md '$(srcdir)'/docs/*.png '$(DESTDIR)$(docdir)'

uninstall-shared-files:
	for file in $$(cd '$(srcdir)/conf' && echo $(SHARED_FILES)) systemd/cpustall.conf; do \
	  rm -f '$(DESTDIR)$(pkgdatadir)'/$$file; \
	done
	for file in $$(cd '$(srcdir)/docs' && echo *.md *.png); do rm -f '$(DESTDIR)$(docdir)'/$$file; done
