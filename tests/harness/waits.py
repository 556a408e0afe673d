"""Programs whose waits are known, and CPU quotas and weights for them."""
import contextlib
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.command import cpustall
from harness.processes import Cgroup, cgroup_mount
from harness.programs import compile_program

V1_CPU = Path("/sys/fs/cgroup/cpu")
PERIOD_US = 100_000
WHOLE_STACKS = platform.machine() == "x86_64"

needs_psi = pytest.mark.skipif(not os.path.exists("/proc/pressure/cpu"),
                               reason="needs pressure stall information")
needs_whole_stacks = pytest.mark.skipif(not WHOLE_STACKS,
                                        reason="/proc does not give aarch64's link register")


def scene(*arguments, flags=(), name="scene", compiler="gcc"):
    """A command line for tests/system/programs/wait_scenes.c."""
    return [compile_program("wait_scenes.c", *flags, name=name, compiler=compiler), *arguments]


def watch_mixed_waits(rounds, frequency, our_cpu, its_cpu):
    """The report's wait event, and by function the seconds that the thread says it slept."""
    with tempfile.NamedTemporaryFile() as output:
        result = cpustall("run", "--event", "wait", "-F", frequency, "--no-inline", "--format",
                          "json", "-o", output.name, "--", "taskset", "-c", its_cpu,
                          *scene("mixed", rounds),
                          preexec_fn=lambda: os.sched_setaffinity(0, {our_cpu}))
        event = json.loads(Path(output.name).read_text())["events"]["wait"]
    seconds = map(float, result.stdout.split()[-3:])
    return event, dict(zip(["wait_100_us", "wait_5_ms", "wait_300_ms"], seconds))


def start_scene(spawn, command, **options):
    process = spawn(command, stdout=subprocess.PIPE, **options)
    if not process.stdout.readline():
        pytest.skip("the kernel lacks what the scene needs")
    return process


def mean(rounds, plugin, name, scope="all"):
    """Of the intervals that have the value: on a busy machine, one can pass without a look."""
    families = [each.family(plugin, scope) for each in rounds]
    values = [family[name] for family in families if name in family]
    return sum(values) / len(values)


def next_rounds(daemon, count):
    """That many intervals, none of which had begun before this call."""
    first = len(daemon.rounds()) + 2
    daemon.wait_until(lambda: len(daemon.rounds()) >= first + count, f"{count} intervals")
    return daemon.rounds()[first:first + count]


class CpuCgroup(contextlib.ExitStack):
    """A Cgroup with the cpu controller, which a hybrid host keeps in a v1 hierarchy. The names
    differ there, as they may outside systemd."""

    def __init__(self, parent=None, name=None):
        super().__init__()
        self.hybrid = (V1_CPU / "cpu.cfs_quota_us").exists()
        if not self.hybrid:
            above = parent.cgroup.directory if parent else cgroup_mount()
            if "cpu" not in (above / "cgroup.controllers").read_text().split():
                pytest.skip("needs the cpu controller")
            (above / "cgroup.subtree_control").write_text("+cpu")
        self.cgroup = parent.cgroup.child(name) if parent else Cgroup()
        self.path, self.directory = self.cgroup.path, self.cgroup.directory
        if self.hybrid:
            self.directory = (parent.directory if parent else V1_CPU) / f"{Path(self.path).name}_v1"
            self.directory.mkdir()
            self.callback(self.directory.rmdir)
        self.enter_context(self.cgroup)

    def child(self, name):
        return self.enter_context(CpuCgroup(self, name))

    def wrap(self, command):
        return self.cgroup.wrap(["sh", "-c", 'echo $$ >"$0" && exec "$@"',
                                 self.directory / "cgroup.procs", *command])

    def set_quota(self, cpus):
        """None lifts it."""
        unlimited, file = ("-1", "cpu.cfs_quota_us") if self.hybrid else ("max", "cpu.max")
        (self.directory / file).write_text(str(round(cpus * PERIOD_US)) if cpus else unlimited)

    def set_weight(self, times_the_default):
        default, file = (1024, "cpu.shares") if self.hybrid else (100, "cpu.weight")
        (self.directory / file).write_text(str(round(default * times_the_default)))
