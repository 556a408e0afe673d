"""Programs that mark tasks with ITT, and the series that their tasks become."""
import contextlib
import fcntl
import hashlib
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from harness.paths import BUILD, SOURCE
from harness.programs import compile_program

COLLECTOR = BUILD / ".libs" / "libcpustall-itt.so"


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


@cache
def _install_intel():
    """Intel's headers and static part, or else why they cannot be had."""
    prefix = BUILD / "ittapi"
    with open(BUILD / "ittapi.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "lib/libittnotify.a").exists():
            return prefix
        if not shutil.which("micromamba"):
            return "micromamba is not installed"
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            result = subprocess.run(["micromamba", "create", "-y", "-q", "--no-deps", "-p", prefix,
                                     "-c", "conda-forge", "ittapi-static"],
                                    capture_output=True, text=True, timeout=90)
        except subprocess.TimeoutExpired:
            return "micromamba timed out"
        return prefix if result.returncode == 0 else " ".join(result.stderr.split())[-200:]


def build(source, *flags, intel=None, name=None):
    """Compiles a program that includes itt.h. With `intel` true the test is skipped without
    Intel's static part; with None, the stand-in serves then."""
    found = intel is not False and _install_intel()
    if isinstance(found, Path):
        flags += ("-DWITH_INTEL_ITT", "-isystem", found / "include", found / "lib/libittnotify.a")
    elif intel:
        pytest.skip(f"needs ittapi-static from conda-forge: {found}")
    headers = [SOURCE / "tests/system/programs/itt.h", SOURCE / "src/tasks/region.h",
               SOURCE / "src/tasks/collector/abi.h"]
    digest = hashlib.sha256(b"".join(header.read_bytes() for header in headers)).hexdigest()
    return compile_program(source, f"-I{SOURCE / 'src'}", f"-DHEADERS_{digest[:16]}", *flags,
                           "-ldl", name=name)
