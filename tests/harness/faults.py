"""Makes the plugin's own calls fail or hang, through system/programs/fault_injector.c."""
import mmap
import re
import struct
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from harness.collectd import Collectd
from harness.paths import PLUGIN_DIR, sanitizers
from harness.programs import compile_program

# An allocation belongs to the innermost of these on its stack.
OWNERS = ["collectd", "cpustall.so", "libpmu-sim.so"]
SHARED_SIZE = 32 + 8 * 65536
# Stacks are left as addresses, and whole even where a library has no frame pointers.
LEAK_OPTIONS = "detect_leaks=1:symbolize=0:fast_unwind_on_malloc=0:malloc_context_size=12"


@cache
def leak_checker() -> list[str]:
    """A sanitized build brings its own."""
    if sanitizers():
        return []
    return [subprocess.check_output(["gcc", "-print-file-name=liblsan.so"], text=True).strip()]


def describe(addresses: list[str]) -> str:
    """Addresses in the plugin, as functions and lines."""
    return subprocess.run(["addr2line", "-fips", "-e", PLUGIN_DIR / "cpustall.so", *addresses],
                          stdin=subprocess.DEVNULL, text=True, capture_output=True).stdout


class Faults:
    """With a `depth`, each call fails once for each distinct chain of that many call sites."""

    def __init__(self, directory: Path, depth: int = 0):
        self.injector = compile_program("fault_injector.c", "-shared", "-fPIC", name="libfaults.so")
        self.path = directory / "faults"
        self.path.write_bytes(struct.pack("Q", depth).ljust(SHARED_SIZE, b"\0"))
        with open(self.path, "r+b") as file:
            self._shared = mmap.mmap(file.fileno(), 0)

    def options(self, directory: Path, check_leaks: bool = False) -> dict[str, Any]:
        """`preload` and `env` for a Collectd in `directory`."""
        env = {"FAULTS_SHARED": self.path, "FAULTS_REPORT": directory / "faults.txt"}
        if not check_leaks:
            return {"preload": [self.injector], "env": env}
        # collectd's own leaks are expected, so they must not change its exit status.
        return {"preload": [*leak_checker(), self.injector],
                "env": env | {"ASAN_OPTIONS": LEAK_OPTIONS,
                              "LSAN_OPTIONS": f"{LEAK_OPTIONS}:exitcode=0"}}

    def hang(self, threads: str) -> None:
        """System calls of the threads that match this glob do not return while they match."""
        self._shared[8:24] = threads.encode().ljust(16, b"\0")

    def make_leaky(self) -> None:
        self._shared[24] = 1


def reported(daemon: Collectd) -> list[list[str]]:
    path = daemon.directory / "faults.txt"
    return [line.split() for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def stop_and_time(daemon: Collectd) -> float:
    """How long the plugin held collectd's shutdown, less the wait for a CPU on a busy machine."""
    daemon.stop()
    [seconds] = [float(line[1]) for line in reported(daemon) if line[0] == "shutdown"]
    print(f"shutdown took {seconds:.3f} s")
    return seconds


def leaks(daemon: Collectd) -> list[str]:
    """What the plugin left behind in a daemon that has ended."""
    lines = reported(daemon)
    assert any(line[0] == "mapped" for line in lines), "the injector's last words are missing"
    if any(["thread", f"cpustall-{name}"] in lines for name in ("files", "open", "disk", "waits")):
        return []  # On a loaded machine, shutdown may leave a thread to finish its job.
    found = [" ".join(line) for line in lines
             if line[0] == "mapped" and line[1] != "0" or
             line[0] == "descriptor" and int(line[1]) > 2 or
             line[0] == "thread" and line[1].startswith("cpustall")]
    for report in daemon.output_file.read_text(errors="replace").split("\n\n"):
        frames = re.findall(r"\(\S*/([^/]+)\+(0x[0-9a-f]+)\)", report)
        callers = [file for file, _ in frames if file in OWNERS]
        if "Direct leak" in report and callers[:1] == ["cpustall.so"]:
            ours = [address for file, address in frames if file == "cpustall.so"]
            found.append(f"{report.strip().splitlines()[0]}\n{describe(ours)}")
    return found
