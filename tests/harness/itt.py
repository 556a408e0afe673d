"""Programs that mark tasks with ITT, and the series that their tasks become."""
import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from harness import conda_forge
from harness.collectd import Collectd
from harness.paths import BUILD, SOURCE
from harness.processes import thread_files, wait_for
from harness.programs import compile_program

COLLECTOR = BUILD / ".libs" / "libcpustall-itt.so"
# Buckets are most of the series, and slow a test with many names and short intervals.
NO_BUCKETS = "MaxSeries 100"


@contextlib.contextmanager
def socket_path():
    """A path short enough for a socket, in a new directory that every user can enter."""
    with tempfile.TemporaryDirectory(prefix="itt-", dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory) / "itt.sock"


def measured(socket, command, collector=COLLECTOR):
    """A command line that runs `command` with the collector, reporting to `socket`."""
    return ["env", f"INTEL_LIBITTNOTIFY64={collector}", f"CPUSTALL_ITT_SOCKET={socket}",
            *map(str, command)]


def emitter(socket, milliseconds, name="request", count=0):
    """A command line whose tasks, "demo.NAME", sleep this long: `count` of them, or for ever."""
    return measured(socket, [build("itt_emitter.c", intel=False), name, milliseconds, count])


@cache
def series_name(text, scope="all"):
    """The plugin_instance of a task, "DOMAIN.TASK", or the NAME of a cgroup when scope is None."""
    raw = text.encode()
    reduced = re.sub(rb"[^A-Za-z0-9_]", b"_", raw).decode()
    if reduced != text:
        digest = 0x811c9dc5
        for byte in raw:
            digest = (digest ^ byte) * 0x01000193 % 2**32
        reduced += f"_{digest:08x}"
    return f"{reduced}-{scope}" if scope else reduced


def build(source, *flags, intel=None, name=None):
    """Compiles a program that includes itt.h. With `intel` true the test is skipped without
    Intel's static part; with None, the stand-in serves then."""
    found = intel is not False and conda_forge.install("ittapi-static")
    if isinstance(found, Path):
        flags += ("-DWITH_INTEL_ITT", "-isystem", found / "include", found / "lib/libittnotify.a")
    elif intel:
        pytest.skip(f"needs ittapi-static from conda-forge: {found}")
    headers = [SOURCE / "tests/system/programs/itt.h", SOURCE / "src/tasks/region.h",
               SOURCE / "src/tasks/collector/abi.h"]
    digest = hashlib.sha256(b"".join(header.read_bytes() for header in headers)).hexdigest()
    return compile_program(source, f"-I{SOURCE / 'src'}", f"-DHEADERS_{digest[:16]}", *flags,
                           "-ldl", name=name)


def unprivileged(socket, program, *arguments, uid=65534, wrapper=()):
    """As measured, for another user, who gets copies of the program and the collector beside the
    socket. `wrapper` runs before privileges are dropped."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to run a program as another user")
    copies = [socket.parent / Path(file).name for file in (program, COLLECTOR)]
    for original, copy in zip((program, COLLECTOR), copies):
        if not copy.exists():
            shutil.copy(original, copy)
            copy.chmod(0o755)
    return measured(socket, [*wrapper, "setpriv", f"--reuid={uid}", f"--regid={uid}",
                             "--clear-groups", copies[0], *arguments], collector=copies[1])


def tasks_only(socket, settings="", tasks=""):
    """The body of a block that measures tasks and opens no event."""
    blocks = "".join(f"<{name}>\nEnable false\n</{name}>\n"
                     for name in ("Counters", "MemLoads", "Probe", "Stacks"))
    return f'ProfileDir ""\n{settings}\n{blocks}<Tasks>\nSocket "{socket}"\n{tasks}\n</Tasks>'


def wait_listening(daemon):
    daemon.wait_until(lambda: any(values.family("health").get("tasks") == 1
                                  for values in daemon.rounds()), "the task socket")
    return daemon


@contextlib.contextmanager
def shared_daemon(tmp_path_factory, settings=NO_BUCKETS, tasks="", interval=0.25):
    """A listening Collectd with its `task_socket`, for a module whose tests' task names differ."""
    with socket_path() as path, Collectd(tmp_path_factory.mktemp("collectd"),
                                         tasks_only(path, settings, tasks),
                                         interval=interval) as daemon:
        daemon.task_socket = path
        yield wait_listening(daemon)


@contextlib.contextmanager
def stopped(daemon):
    def all_stopped():
        return all(stat.rsplit(") ", 1)[1][0] == "T" for stat in thread_files(daemon.pid, "stat"))
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        wait_for(all_stopped, "collectd to stand still")
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def figures(daemon, task, figure="samples", scope="all"):
    """One figure of "DOMAIN.TASK", from each interval that has it."""
    kind = "count" if figure.endswith("samples") else "latency"
    key = ("cpustall_task", series_name(task, scope), kind, figure)
    return [values[key] for values in daemon.rounds() if key in values]


def expect_counts(daemon, expected, scope="all"):
    """Waits for these totals by task, and requires that a later interval adds nothing."""
    def counts():
        return {task: sum(figures(daemon, task, scope=scope)) for task in expected}
    with contextlib.suppress(AssertionError):
        daemon.wait_until(lambda: all(count >= expected[task] for task, count in counts().items()),
                          "tasks", timeout=30)
    daemon.wait_round()
    assert counts() == expected, daemon.report()


def dropped(daemon, name):
    return daemon.rounds()[-1].family("drops").get(name, 0)


def script_program():
    replaced = ["clock_gettime", "madvise", "socket", "memfd_create"]
    return build("itt_script.c", *(f"-Wl,--export-dynamic-symbol={name}" for name in replaced))


class Script:
    """A running itt_script, started with the `spawn` fixture. Call it to give a command."""

    def __init__(self, spawn, command):
        self.process = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, command, number=0, word="-"):
        print(command, number, word, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().split()
        assert answer[-1:] == ["done"], f"{command} ended with {self.process.wait()}"
        return [int(number) for number in answer[:-1]]

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0
