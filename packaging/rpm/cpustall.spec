# This file passes rpmlint. It has not been built or installed on an RPM system.
#
# RPM distributions do not package the headers of collectd's daemon, so name a configured source
# tree of the installed collectd:
#   rpmbuild -bb --define 'collectd_src /path/to/collectd-5.12.0' cpustall.spec
# The source archive comes from "make dist".

# Services name the collector in their environment, so its path is the same everywhere.
%global collector_dir %{_exec_prefix}/lib/cpustall

Name:           cpustall
Version:        0.1.0
Release:        1%{?dist}
Summary:        CPU stalls, memory latency and call stacks for collectd
License:        MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  binutils-devel
BuildRequires:  bpftool
BuildRequires:  clang
BuildRequires:  elfutils-devel
BuildRequires:  elfutils-libelf-devel
BuildRequires:  gcc
BuildRequires:  libbpf-devel
BuildRequires:  libcurl-devel
BuildRequires:  libpfm-devel
BuildRequires:  libseccomp-devel
BuildRequires:  libunwind-devel
BuildRequires:  libzstd-devel
BuildRequires:  make
BuildRequires:  pkgconf
BuildRequires:  systemd-rpm-macros
BuildRequires:  xxhash-devel
BuildRequires:  xz-devel
BuildRequires:  yajl-devel
BuildRequires:  zlib-devel
Requires:       collectd >= 5.12
Requires:       collectd < 6
# It is loaded on demand, so rpm does not find it.
Requires:       libcurl.so.4()(64bit)
Requires:       %{name}-itt >= %{version}-%{release}

%description
cpustall is a collectd plugin that reports why CPUs stall (top-down counters),
how long memory loads and tasks take (latency histograms) and where in the code
that happens (call stacks). It comes with a command, Grafana dashboards, alerts,
and set-ups for Prometheus, InfluxDB and Graphite.

%package itt
Summary:        Collector of ITT task latency for cpustall

%description itt
Programs that mark their work with Intel's ITT calls load this library when
INTEL_LIBITTNOTIFY64 names it, and it passes the length of each task to the
cpustall plugin of collectd.

%prep
%autosetup

%build
%configure --with-bpf \
    --with-collectd-plugindir=%{_libdir}/collectd --docdir=%{_docdir}/%{name} \
    %{?collectd_src:--with-collectd-src=%{collectd_src}}
%make_build

%install
%make_install
install -D -m 644 conf/collectd/cpustall.conf %{buildroot}%{_sysconfdir}/collectd.d/cpustall.conf
install -D -m 644 packaging/systemd/cpustall.conf \
    %{buildroot}%{_unitdir}/collectd.service.d/cpustall.conf
install -D -m 644 packaging/systemd/tmpfiles.conf %{buildroot}%{_tmpfilesdir}/cpustall.conf
install -D -m 644 packaging/systemd/sysusers.conf %{buildroot}%{_sysusersdir}/cpustall.conf
install -D -m 644 packaging/systemd/cpustall-push.service \
    %{buildroot}%{_unitdir}/cpustall-push.service
# rpm finds the dependencies and debugging symbols of executable files only.
chmod 755 %{buildroot}%{_libdir}/collectd/cpustall.so %{buildroot}%{collector_dir}/*.so

%check
./cpustall check conf/collectd/cpustall.conf

# cpustall-push.service is left turned off, whatever the presets say.
%post
systemd-sysusers cpustall.conf || :
cpustall-setup --restore || :
systemctl daemon-reload 2>/dev/null || :

# collectd does not start when it is told to load a plugin that is gone.
%preun
if [ "$1" = 0 ]; then
    cpustall-setup --remove || :
    systemctl disable --now cpustall-push.service 2>/dev/null || :
fi

# A plugin that stays loaded could not start the symbolizer, which is now another release or gone.
%postun
systemctl daemon-reload 2>/dev/null || :
systemctl try-restart cpustall-push.service 2>/dev/null || :
if grep -qs /cpustall.so "/proc/$(systemctl show --value -p MainPID collectd 2>/dev/null)/maps"; then
    systemctl try-restart collectd || :
fi

# When the variable names a missing file, Intel's code in the program uses memory that it has freed.
%preun itt
if [ "$1" = 0 ] &&
    grep -qsxzF INTEL_LIBITTNOTIFY64=%{collector_dir}/libcpustall-itt.so /proc/[0-9]*/environ; then
    echo "Running processes name the collector in INTEL_LIBITTNOTIFY64 and can crash" >&2
    echo "without it. Unset the variable and restart them first." >&2
    exit 1
fi

%files
%license LICENSE
%doc %{_docdir}/%{name}
%config(noreplace) %{_sysconfdir}/collectd.d/cpustall.conf
%{_bindir}/cpustall
%{_bindir}/cpustall-setup
%{_libdir}/collectd/cpustall.so
%{_libexecdir}/cpustall
%{_datadir}/cpustall
%{_mandir}/man1/cpustall.1*
%{_mandir}/man5/collectd-cpustall.5*
%{_sysusersdir}/cpustall.conf
%{_tmpfilesdir}/cpustall.conf
%{_unitdir}/collectd.service.d
%{_unitdir}/cpustall-push.service

%files itt
%license LICENSE
%{collector_dir}

%changelog
* Fri Dec 25 2026 Cpustall maintainers <maintainers@users.noreply.cpustall.example> - 0.1.0-1
- First release.
