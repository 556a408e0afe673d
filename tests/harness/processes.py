"""Starting, waiting for and ending the processes and cgroups of a test."""
import contextlib
import os
import signal
import socket
import subprocess
import time
import uuid
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

# Below the ports that the kernel hands out by itself.
FIRST_PORT = 20000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw11")[2:]) % 12)
PORTS = iter(range(FIRST_PORT, FIRST_PORT + 1000))


def wait_for(condition, what, timeout=60):
    """Returns the first true result of `condition`. `what` may be a function, asked on failure."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.05)


def free_port(kind=socket.SOCK_STREAM):
    """From this worker's own range, since a server may bind it only much later."""
    for port in PORTS:
        with socket.socket(socket.AF_INET, kind) as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


@contextlib.contextmanager
def running(command, **options):
    """A process in a group of its own, which is killed afterwards."""
    options.setdefault("stdin", subprocess.DEVNULL)
    command = [str(word) for word in command]
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def cpu_seconds(pid):
    """The CPU time of a whole process so far, threads that have ended included."""
    process_cpu_clock = (~pid << 3) | 2
    return time.clock_gettime(process_cpu_clock)


def read_each(directory, read):
    """By number, of the threads or descriptors that do not go away while they are listed."""
    found = {}
    for entry in Path(directory).iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[int(entry.name)] = read(entry)
    return found


def open_files(pid):
    """By descriptor."""
    return read_each(f"/proc/{pid}/fd", os.readlink)


def thread_files(pid, file, name="*"):
    """That file of /proc for each thread whose name matches the pattern."""
    threads = read_each(f"/proc/{pid}/task", lambda thread: ((thread / "comm").read_text(),
                                                             (thread / file).read_text()))
    return [text for comm, text in threads.values() if fnmatchcase(comm.rstrip("\n"), name)]


def thread_cpu_seconds(pid, name):
    """Of the threads whose name matches the pattern."""
    schedstats = thread_files(pid, "schedstat", name)
    assert schedstats, f"no thread is called {name}"
    return sum(int(text.split()[0]) for text in schedstats) / 1e9


def children(pid):
    """Those that have not ended, whichever thread started them."""
    found = subprocess.run(["pgrep", "-P", str(pid), "-r", "R,S,D,T"], capture_output=True)
    return [int(child) for child in found.stdout.split()]


def cgroup_mount():
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, where, kind = line.split()[:3]
        if kind == "cgroup2" and os.access(where, os.W_OK):
            return Path(where)
    pytest.skip("needs a writable cgroup v2 hierarchy")


def require_bpf():
    if os.geteuid() != 0 or not Path("/proc/sys/kernel/unprivileged_bpf_disabled").exists():
        pytest.skip("needs root, and a kernel with BPF")


class Cgroup:
    """A new cgroup; `path` is what collectd.conf takes. Leaving it kills its processes."""

    def __init__(self, path=None):
        self.path = path or f"cpustall_test_{uuid.uuid4().hex[:8]}"
        self.directory = cgroup_mount() / self.path
        self.directory.mkdir()

    def child(self, name):
        return Cgroup(f"{self.path}/{name}")

    def wrap(self, command):
        """A command line that runs `command` inside."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.directory / "cgroup.procs", *command]

    def remove(self):
        if not self.directory.exists():
            return
        (self.directory / "cgroup.kill").write_text("1")
        wait_for(lambda: "populated 0" in (self.directory / "cgroup.events").read_text(),
                 f"{self.path} to empty")
        for directory, _, _ in os.walk(self.directory, topdown=False):
            os.rmdir(directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()
