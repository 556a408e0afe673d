"""The packages under real systemd, by the README's own lines. The tests share one boot."""
import json
import os
import re
import shlex
import subprocess
import time

import pytest

from guest.qemu import boot
from harness.command import parse_folded, share
from harness.paths import BUILD, SOURCE
from harness.programs import compile_program
from harness.shipped import commands_in

pytestmark = pytest.mark.skipif(not os.environ.get("CPUSTALL_SYSTEMD"),
                                reason="takes a quarter of an hour: set CPUSTALL_SYSTEMD=1")

CONFIG = "/etc/collectd/collectd.conf"
DROP_INS = "/etc/systemd/system/collectd.service.d"
PROFILES = "/var/lib/collectd/cpustall"
README = commands_in("README.md")
AFTER_BUILD = README[README.index("packaging/build-deb") + 1:]
PACKAGE_STEPS = AFTER_BUILD[:AFTER_BUILD.index("sudo cpustall doctor") + 1]
NAMED = r"metronome-beat-"
WORKLOAD = "/usr/local/bin/metronome"
SANDBOX_ID = "65529"
# Takes one request on its standard input, and answers as Pyroscope does.
RECEIVER = r"""
length=$(while read -r name value && [ -n "$value" ]; do
  [ "$name" != Content-Length: ] || echo "${value%?}"
  [ "$name" != Authorization: ] || echo "$value" >/run/authorization
done)
head -c "$length" >>/run/pushed
printf 'HTTP/1.0 200 OK\r\nContent-Type: application/proto\r\n\r\n'
"""


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("systemd")
    packages = os.environ.get("CPUSTALL_PACKAGES", directory / "deb")
    if "CPUSTALL_PACKAGES" not in os.environ:
        subprocess.run([SOURCE / "packaging/build-deb", packages], check=True)
    subprocess.run([SOURCE / "tests/guest/make-disk", BUILD / "clean-root", packages,
                    directory / "disk"], check=True)
    metronome = compile_program("metronome.c")
    with boot(directory, [metronome], disk=directory / "disk") as guest:
        guest.timeout = 900
        guest.run("until [ -e /dev/nvme0n1 ]; do sleep 1; done; mkdir /disk")
        guest.run(f"mount -t ext4 /dev/nvme0n1 /disk && cp {metronome} /disk/usr/local/bin")
        guest.run("exec switch_root /disk /sbin/init <>/dev/console >&0 2>&0")
        guest.run("echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes")
        # Only its own user may read it, so naming it takes the daemon's right to be that user.
        guest.run(f"chown games {WORKLOAD} && chmod 700 {WORKLOAD}")
        guest.run(f"systemd-run --unit metronome -p User=games {WORKLOAD}")
        yield guest
    (directory / "disk").unlink()


@pytest.fixture
def guest(booted):
    """With no collectd."""
    booted.run("systemctl stop collectd; dpkg --purge cpustall collectd collectd-core")
    booted.run(f"rm -rf /etc/collectd /var/lib/collectd {DROP_INS}; systemctl reset-failed")
    return booted


def eventually(guest, command, seconds=600):
    deadline = time.monotonic() + seconds
    while guest.try_run(command)[0] != 0:
        assert time.monotonic() < deadline, command + guest.run("journalctl -u collectd -n 40")
        time.sleep(5)


def type_in(guest, *commands):
    """Returns the last one's output. `pytest -s` shows the whole session."""
    for command in commands:
        output = guest.run(command)
        print(f"$ {command}\n{output}", flush=True)
    return output


def write(guest, path, text):
    guest.run(f"mkdir -p {os.path.dirname(path)}; printf %s {shlex.quote(text)} >{path}")


def await_named_scrape(guest):
    scrape = f"busybox wget -qO- http://127.0.0.1:9103/metrics | grep function_self.*{NAMED}"
    eventually(guest, f"{scrape} >/tmp/scraped")
    type_in(guest, "cat /tmp/scraped")


def doctor(guest):
    return json.loads(guest.run("cpustall doctor --json 2>/dev/null"))


def main_pid(guest):
    return int(guest.run("systemctl show -P MainPID collectd"))


def expect_a_confined_symbolizer(guest):
    pid, = guest.run(f"cat /proc/{main_pid(guest)}/task/*/children").split()
    assert guest.run(f"readlink /proc/{pid}/exe") == "/usr/libexec/cpustall/cpustall-symbolizer"
    status = type_in(guest, f"grep -E '^(Uid|Gid|CapPrm|CapAmb|Seccomp):' /proc/{pid}/status")
    assert {name: set(values) for name, *values in map(str.split, status.splitlines())} == {
        "Uid:": {SANDBOX_ID}, "Gid:": {SANDBOX_ID}, "CapPrm:": {"0" * 16}, "CapAmb:": {"0" * 16},
        "Seccomp:": {"2"}}


def expect_a_collectd_without_the_plugin(guest):
    assert guest.try_run("grep -qs '^cpustall-symbol' /proc/[0-9]*/comm")[0] != 0
    assert guest.try_run(f"grep /cpustall.so /proc/{main_pid(guest)}/maps")[0] == 1
    guest.run("systemctl restart collectd")
    pid = main_pid(guest)
    time.sleep(5)
    assert type_in(guest, "systemctl is-active collectd") == "active" and main_pid(guest) == pid


def test_from_no_collectd_to_values_and_back(guest):
    type_in(guest, PACKAGE_STEPS[0])
    found = doctor(guest)["collectd"]
    assert found["state"] == "broken" and "cpustall-setup" in found["remedy"]
    shown = type_in(guest, *PACKAGE_STEPS[1:])
    assert re.search(r"^collectd +working", shown, re.M) and re.search(r"^tasks +off", shown, re.M)
    await_named_scrape(guest)
    expect_a_confined_symbolizer(guest)
    eventually(guest, f"ls {PROFILES}/*.zst")
    assert doctor(guest)["snapshots"]["last_stored"]
    type_in(guest, *AFTER_BUILD[len(PACKAGE_STEPS):])
    guest.run("""sed -n '/id="data"/{n;p}' profile.html | base64 -d | gunzip | grep -c metronome""")
    folded = parse_folded(guest.run(f"cpustall report {PROFILES} --format folded 2>/dev/null"))
    assert share(folded, "main", "beat") > 0
    unprivileged = guest.run("runuser -u nobody -- cpustall doctor")
    assert re.search(r"^collectd +unknown +running as pid", unprivileged, re.M)
    type_in(guest, "systemctl restart collectd")
    assert "started again" not in type_in(guest, "journalctl -u collectd -o cat")
    await_named_scrape(guest)

    before = main_pid(guest)
    guest.run(f"kill -STOP {before}; date -s '5 minutes'")
    eventually(guest, "cpustall doctor | grep '^snapshots *broken *overdue'")
    guest.run(f"kill -CONT {before}")
    guest.run("dpkg --install build/deb/cpustall_*.deb")
    assert doctor(guest)["collectd"]["pid"] not in (before, None)

    type_in(guest, "apt remove cpustall")
    expect_a_collectd_without_the_plugin(guest)
    guest.run(f"ls {PROFILES}/*.zst && apt purge cpustall && test ! -e {PROFILES}")


def test_beside_debians_own_configuration(guest):
    guest.run("apt install collectd")
    type_in(guest, *PACKAGE_STEPS)
    assert not guest.run(f"dpkg --verify collectd | grep {CONFIG}; true")
    files = f"/var/lib/collectd/rrd/*/cpustall_function_self-cpu-all/percent-{NAMED}*.rrd"
    eventually(guest, f"ls {files}")
    type_in(guest, f"ls -l {files}")
    guest.run("systemctl is-active systemd-tmpfiles-clean.timer")
    guest.run(f"systemctl stop collectd; systemd-tmpfiles --clean; ls {files}")
    guest.run(f"touch -d '8 days ago' {files}")
    guest.run(f"systemctl start systemd-tmpfiles-clean && ! ls {files}")
    type_in(guest, *commands_in("docs/install.md", "Adding a writer"))
    await_named_scrape(guest)
    type_in(guest, "apt remove cpustall")
    expect_a_collectd_without_the_plugin(guest)


def test_with_a_configuration_of_ones_own_under_upstreams_unit(guest):
    write(guest, CONFIG, 'LoadPlugin syslog\nLoadPlugin write_prometheus\n'
                         '<Plugin write_prometheus>\nHost "127.0.0.1"\n</Plugin>\n')
    write(guest, f"{DROP_INS}/00-upstream.conf", "[Service]\nCapabilityBoundingSet=\n")
    # As on RPM distributions. At Debian's 3, only CAP_SYS_ADMIN will do.
    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    type_in(guest, *PACKAGE_STEPS)
    eventually(guest, "cpustall doctor | grep '^collectd *broken.*no perf event'")
    type_in(guest, *commands_in("docs/install.md", "The least capabilities"))
    await_named_scrape(guest)
    assert doctor(guest)["collectd"]["state"] == "working"
    expect_a_confined_symbolizer(guest)

    write(guest, f"{DROP_INS}/user.conf", "[Service]\nUser=daemon\n")
    type_in(guest, "systemctl stop collectd", "chown -R daemon /var/lib/collectd",
            "systemctl daemon-reload", "systemctl start collectd")
    await_named_scrape(guest)
    expect_a_confined_symbolizer(guest)

    guest.run(f"echo 'LoadPlugin cpustall' >>{CONFIG}")
    assert CONFIG in type_in(guest, "apt remove cpustall")
    expect_a_collectd_without_the_plugin(guest)
    guest.run(f"{PACKAGE_STEPS[0]} && grep -x 'LoadPlugin cpustall' {CONFIG}")


def test_the_push_service(guest):
    type_in(guest, *PACKAGE_STEPS)
    assert guest.try_run("systemctl is-enabled cpustall-push")[1] == "disabled"
    assert guest.try_run("systemctl is-active cpustall-push")[1] == "inactive"
    flush = f"kill -USR1 {main_pid(guest)}"
    eventually(guest, f"{flush}; ls {PROFILES}/*.zst")
    assert guest.try_run(f"runuser -u cpustall-push -- ls {PROFILES}")[0] != 0
    write(guest, "/run/receiver", RECEIVER)
    guest.run("systemd-run --unit receiver systemd-socket-activate --listen 127.0.0.1:4040 "
              "--accept --inetd /bin/sh /run/receiver")

    *prepare, start = (line.replace("pyroscope.example", "127.0.0.1") for line in
                       commands_in("docs/pyroscope.md", "Turning it on")[:3])
    type_in(guest, *prepare, commands_in("docs/pyroscope.md", "Passwords and TLS")[0],
            "echo 'Bearer token' >/etc/cpustall/credentials",
            "echo OPTIONS=--credentials /etc/cpustall/credentials >>/etc/cpustall/push.conf", start)
    eventually(guest, "grep -qa metronome.service /run/pushed")
    assert guest.run("cat /run/authorization") == "Bearer token"
    pid = guest.run("systemctl show -P MainPID cpustall-push")
    status = type_in(guest, f"grep -E '^(Uid|CapPrm|CapBnd|Seccomp):' /proc/{pid}/status")
    assert {name: set(values) for name, *values in map(str.split, status.splitlines())} == {
        "Uid:": {guest.run("id -u cpustall-push")}, "CapPrm:": {"0" * 16}, "CapBnd:": {"0" * 16},
        "Seccomp:": {"2"}}

    # The same process can read a snapshot that is written after its start.
    guest.run("systemd-run --unit latecomer sh -c 'while :; do :; done'")
    eventually(guest, f"{flush}; grep -qa latecomer.service /run/pushed")
    guest.run("systemctl stop latecomer")
    assert guest.run("systemctl show -P MainPID cpustall-push") == pid
    assert guest.try_run(f"runuser -u nobody -- ls {PROFILES}")[0] != 0
    assert "gave up" not in type_in(guest, "journalctl -u cpustall-push -o cat")

    guest.run("dpkg --install build/deb/cpustall_*.deb")
    eventually(guest, "systemctl is-active cpustall-push")
    assert guest.run("systemctl show -P MainPID cpustall-push") != pid
    type_in(guest, "apt remove cpustall")
    assert guest.try_run("systemctl is-active cpustall-push")[0] != 0
    guest.run("apt purge cpustall && test ! -e /var/lib/cpustall-push")
