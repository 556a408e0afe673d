# shellcheck shell=bash
# Installing and building, for the scripts that source this file.

as_root=()
[[ $EUID == 0 ]] || as_root=(sudo)

# install_packages LIST...: each file names Debian packages. "PACKAGE@ARCH" is for that
# architecture alone, and "PACKAGE?COMMAND" only where that command is not there yet.
install_packages() {
  local word missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed; configure will name what is missing." >&2
    return
  fi
  while read -r word; do
    [[ $word != *@* || ${word#*@} == "$(dpkg --print-architecture)" ]] || continue
    [[ $word != *\?* ]] || ! command -v "${word#*\?}" >/dev/null || continue
    word=${word%%[@?]*}
    dpkg-query -W -f '${db:Status-Status}\n' "$word" 2>/dev/null | grep -qx installed ||
      missing+=("$word")
  done < <(sed 's/#.*//' "$@" | tr -s '[:space:]' '\n' | sort -u | grep .)
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" bash -c "$(declare -f install_without_services); install_without_services \"\$@\"" \
    install "${missing[@]}"
}

# Debian starts and enables a server as it installs it, often on every interface. We start our own.
install_without_services() {
  local policy=/usr/sbin/policy-rc.d unit enabled_before
  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
  fi
  enabled_before=$(ls /etc/systemd/system/multi-user.target.wants 2>/dev/null)
  DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 \
    -o DPkg::Lock::Timeout=300 install "$@" >/dev/null || return
  for unit in /etc/systemd/system/multi-user.target.wants/*.service; do
    grep -qxF "${unit##*/}" <<<"$enabled_before" || rm -f "$unit"
  done
}

# configure_as_needed TOP DIRECTORY [OPTION...]: an earlier build there may lack an option, or have
# been configured before a package was installed. Its own options are kept.
configure_as_needed() {
  local top=$1 directory=$2 option options=() added=()
  local package_list=${DPKG_ADMINDIR:-/var/lib/dpkg}/status
  shift 2
  if [[ -f $directory/Makefile ]]; then
    eval "options=($("$directory/config.status" --config))"
  fi
  for option in "$@"; do
    [[ " ${options[*]} " == *" $option "* ]] || added+=("$option")
  done
  if [[ -f $directory/Makefile ]] && ((${#added[@]})); then
    make -s -C "$directory" clean >/dev/null # Objects do not depend on their flags.
  elif [[ -f $directory/Makefile && ! $package_list -nt $directory/config.status ]]; then
    return
  fi
  (cd "$directory" && "$top/configure" -q "${options[@]}" "${added[@]}")
}

# build DIRECTORY [CONFIGURE OPTIONS...]
build() {
  local top directory=$1
  top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  shift
  echo "Building in $directory"
  mkdir -p "$directory" "$top/build-aux"
  [[ -x $top/configure ]] || autoreconf -fi "$top" 2>&1 >/dev/null | { grep -v installing || :; }
  configure_as_needed "$top" "$directory" "$@"
  make -s -C "$directory" -j"$(nproc)" >/dev/null
}
