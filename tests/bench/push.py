#!/usr/bin/python3
"""What pushing costs beside collecting: the CPU time of `cpustall push --follow` and that of
collectd with its symbolizer, over the same minutes. Each directory already holds a day of
snapshots. The receiver is a mock with TLS, which hangs up between snapshots."""
import contextlib
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.paths import CLI, SOURCE  # noqa: E402
from harness.processes import Cgroup, children, cpu_seconds, running, wait_for  # noqa: E402
from harness.pyroscope import Handler, Mock, certificate  # noqa: E402
from harness.snapshots import Snapshot  # noqa: E402
from harness.waits import scene  # noqa: E402

MINUTES = 2
COMPILE = ('while :; do for file in "$0"/output/*/*.c; do'
           ' gcc -O2 -g -D_GNU_SOURCE -I"$0" -S -o /dev/null "$file"; done; done 2>/dev/null')


def plant_a_day(directory):
    directory.mkdir(parents=True)
    sample = Snapshot().save(directory.parent / "sample")
    for minute in range(23 * 60):
        start = time.time() - 24 * 3600 + 60 * minute
        first, last = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start + s)) for s in (0, 60))
        serials = f"{minute + 1}-{minute + 1}"
        shutil.copy(sample, directory / f"{first}-{last}-00000000-{serials}.minute.json.zst")


class Case:
    def __init__(self, stack, directory, name, cgroup, frequency, settings=""):
        self.name, self.frequency = name, frequency
        plant_a_day(directory / "cpustall")
        server = certificate(directory / "server.pem", "IP:127.0.0.1")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(server)
        # As many certificates to load as for a public address.
        trusted = directory / "trusted.pem"
        trusted.write_text(Path("/etc/ssl/certs/ca-certificates.crt").read_text() +
                           server.read_text())
        self.mock = stack.enter_context(Mock(tls=tls))
        self.daemon = stack.enter_context(Collectd(
            directory, f'Target "cgroup" "{cgroup.path}"\n{settings}\n'
                       f'<Stacks>\nFrequency {frequency}\n</Stacks>', interval=10, capture=False))
        self.pusher = stack.enter_context(running(
            [CLI, "push", self.mock.url, directory / "cpustall", "--follow", "--ca-file", trusted,
             "--state", directory / "state"], env={**os.environ, "no_proxy": "*"}))

    def totals(self):
        collecting = sum(map(cpu_seconds, [self.daemon.pid, *children(self.daemon.pid)]))
        return collecting, cpu_seconds(self.pusher.pid), len(self.mock.stored)

    def print_since(self, before):
        collecting, pushing, profiles = ((b - a) / MINUTES for a, b in zip(before, self.totals()))
        status = Path(f"/proc/{self.pusher.pid}/status").read_text()
        peak_kib = int(status.split("VmHWM:")[1].split()[0])
        print(f"| {self.name} | {self.frequency} Hz | {profiles:.0f} | {collecting * 1e3:.0f} "
              f"| {pushing * 1e3:.1f} | {pushing / collecting:.1%} | {peak_kib / 1024:.0f} |")


def main(stack, scratch):
    Handler.timeout = 20
    compiler, services = (stack.enter_context(Cgroup()) for _ in range(2))
    stack.enter_context(running(compiler.wrap(["sh", "-c", COMPILE, SOURCE / "src"])))
    for index in range(20):
        command = services.child(f"service{index}.service").wrap(scene("service", 1, 20))
        stack.enter_context(running(command, cwd=scratch, stdout=subprocess.DEVNULL))
    cases = [Case(stack, scratch / str(index), *case) for index, case in enumerate([
        ("gcc", compiler, 49), ("gcc", compiler, 999), ("20 small services", services, 49),
        ("The same, each with a `Cgroup` scope", services, 49,
         f'Cgroup "{services.path}/*"\nMaxCgroups 20')])]
    wait_for(lambda: all(case.mock.stored for case in cases), "the first minute", 120)
    time.sleep(15)
    before = [case.totals() for case in cases]
    time.sleep(60 * MINUTES)
    print("| Workload | Rate | Profiles a minute | Collecting, ms a minute | Pushing, ms a minute "
          "| Share | Peak MiB |\n|---|---|---|---|---|---|---|")
    for case, totals in zip(cases, before):
        case.print_since(totals)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as started:
        main(started, Path(folder))
