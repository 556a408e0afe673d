# shellcheck shell=bash
# A new, minimal Debian 12, for the checks that source this file. Needs root and debootstrap.

# bootstrap WORK: makes WORK/base from this machine's own Debian mirror, unless it is there.
bootstrap() {
  local mirror work=$1 http_proxy=${http_proxy-}
  [[ ! -d $work/base ]] || return 0
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
  eval "$(apt-config shell http_proxy Acquire::http::Proxy)"
  rm -rf --one-file-system "$work/partial"
  mkdir -p "$work/partial"
  echo "Bootstrapping Debian 12; the log is $work/bootstrap.log"
  http_proxy=$http_proxy unshare --mount \
    debootstrap --variant=minbase bookworm "$work/partial" "$mirror" >"$work/bootstrap.log"
  apt-config dump Acquire::http::Proxy >"$work/partial/etc/apt/apt.conf.d/proxy"
  cp /etc/hosts "$work/partial/etc"
  mv "$work/partial" "$work/base"
}

# in_root ROOT COMMAND...: its mounts and processes end with its namespaces.
in_root() {
  # shellcheck disable=SC2016 # the inner shell expands these
  unshare --mount --pid --kill-child sh -ec '
    mount --bind "$0" "$0"
    mount -t proc proc "$0/proc"
    mount --rbind /sys "$0/sys"
    mount --rbind /dev "$0/dev"
    exec env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
      chroot "$0" "$@"' "$@"
}
