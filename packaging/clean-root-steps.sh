# shellcheck shell=bash
# What check-clean-root runs inside a new root.

port=$((20000 + RANDOM % 10000))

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

# The machine around this root is in use, so collectd gets a pid and a port of our own. The workload
# stays stopped until it is wanted.
confine_collectd() {
  /srv/sample_workload &
  workload=$!
  kill -STOP "$workload"
  mkdir -p /etc/collectd/collectd.conf.d
  cat >/etc/collectd/collectd.conf.d/check.conf <<END
<Plugin cpustall>
  Target "pid" $workload
</Plugin>
<Plugin write_prometheus>
  Port "$port"
</Plugin>
END
}

# Stands in for `systemctl restart collectd`, and waits for values and a snapshot.
profiles() {
  kill -CONT "$workload"
  collectd -f &
  daemon=$!
  eventually scraped $port 'function_self.*sample_workload-parse_request-'
  kill -USR1 "$daemon"
  eventually compgen -G '/var/lib/collectd/cpustall/*.zst'
  kill -STOP "$workload"
  cpustall doctor | grep '^collectd  *working'
  cpustall report /var/lib/collectd/cpustall --since 15m | grep parse_request
}

stop_collectd() {
  kill "$daemon"
  wait "$daemon"
}

# clone DIRECTORY
clone() {
  apt-get -qq update
  apt-get -qq --no-install-recommends install git >/dev/null
  git clone -q file:///srv/cpustall.git "$1"
  cd "$1" || return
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

# from_readme [PYTEST ARGUMENT...]
from_readme() {
  local line commands
  clone /home/newcomer/cpustall
  apt-get -qq install sudo >/dev/null
  useradd --home-dir /home/newcomer newcomer
  chown -R newcomer: /home/newcomer
  echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer
  mapfile -t commands < <(sed -n '/^## /q; s/^    //p' README.md | sed 's/ *#.*//')
  for line in "${commands[@]}"; do
    case $line in
    "packaging/quickstart test") line+=" ${*@Q}" ;;
    "sudo apt install "*) line+=" --yes" ;;
    "sudo systemctl restart collectd") confine_collectd; profiles; continue ;;
    esac
    runuser -u newcomer -- env PATH=/usr/local/bin:/usr/bin bash -c "$line" </dev/null | tee /tmp/shown
    [[ $line != "packaging/quickstart run" ]] || grep -q parse_request /tmp/shown
  done
  sed -n '/id="data"/{n;p}' profile.html | base64 -d | gunzip | grep -c parse_request
  stop_collectd
}

from_package() {
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  apt-get -qq update
  apt-get -qq install /srv/cpustall_*.deb /srv/cpustall-itt_*.deb >/dev/null
  cpustall-setup
  confine_collectd
  profiles
  stop_collectd

  apt-get -qq remove cpustall
  test -f /etc/collectd/cpustall.conf
  collectd -T
  apt-get -qq purge cpustall
  test ! -e /var/lib/collectd/cpustall
  keeps_the_collector_while_in_use
}

from_source() {
  clone /root/cpustall
  # shellcheck source=packaging/build-steps.sh
  . packaging/build-steps.sh
  install_packages packaging/packages.txt
  autoreconf -fi
  ./configure -q
  make -s -j"$(nproc)" install >/dev/null
  cd /
  mv /root/cpustall /root/out-of-reach
  cpustall-setup
  confine_collectd
  profiles
  stop_collectd
}
