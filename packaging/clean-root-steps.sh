# shellcheck shell=bash
# What check-clean-root runs inside a new root.

export DEBIAN_FRONTEND=noninteractive

# eventually COMMAND...
eventually() {
  for _ in {1..40}; do
    "$@" && return
    sleep 2
  done
  return 1
}

# scraped PORT PATTERN
scraped() {
  (exec 3<>"/dev/tcp/127.0.0.1/$1" && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3) \
    >/tmp/metrics && grep "$2" /tmp/metrics
}

# profiles SHARE_DIRECTORY WORKLOAD: with the sample configuration, on a pid and a port of our own.
profiles() {
  local workload daemon port=$((20000 + RANDOM % 10000))
  "$2" &
  workload=$!
  mkdir -p /etc/collectd/collectd.conf.d
  cp "$1/collectd.conf" /etc/collectd
  cat >/etc/collectd/collectd.conf.d/check.conf <<END
FQDNLookup false
<Plugin cpustall>
  Target "pid" $workload
</Plugin>
<Plugin write_prometheus>
  Port "$port"
</Plugin>
END
  cpustall check /etc/collectd/collectd.conf
  cpustall doctor --config /etc/collectd/collectd.conf
  collectd -f &
  daemon=$!
  eventually scraped $port 'function_self.*sample_workload-parse_request-'
  kill $workload $daemon
  wait $daemon
  cpustall report /var/lib/collectd/cpustall --since 15m | grep parse_request
}

keeps_the_collector_while_in_use() {
  local collector=/usr/lib/cpustall/libcpustall-itt.so user
  INTEL_LIBITTNOTIFY64=$collector sleep 600 &
  user=$!
  eventually grep -q INTEL "/proc/$user/environ"
  dpkg --install /srv/cpustall-itt_*.deb
  if dpkg --remove cpustall-itt; then
    return 1
  fi
  test -f $collector
  kill $user
  wait $user || :
  dpkg --remove cpustall-itt
}

from_package() {
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  apt-get -qq update
  apt-get -qq install /srv/cpustall_*.deb /srv/cpustall-itt_*.deb >/dev/null
  profiles /usr/share/cpustall /srv/sample_workload

  apt-get -qq remove cpustall
  test -f /etc/collectd/cpustall.conf
  test ! -e /etc/collectd/collectd.conf.d/cpustall.conf
  keeps_the_collector_while_in_use
}

from_source() {
  apt-get -qq update
  apt-get -qq --no-install-recommends install git >/dev/null
  git clone -q file:///srv/cpustall.git /root/cpustall
  cd /root/cpustall || return
  packaging/quickstart run | tee /tmp/shown
  grep -q parse_request /tmp/shown
  mv build/sample_workload /srv

  autoreconf -fi
  ./configure -q
  make -s -j"$(nproc)" install >/dev/null
  cd /
  mv /root/cpustall /root/out-of-reach
  profiles /usr/local/share/cpustall /srv/sample_workload
}
