"""Builds tests/system/programs/go with the Go on the PATH and with Debian's Go 1.19."""
import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from harness.paths import SOURCE

SOURCES = SOURCE / "tests/system/programs/go"
OLD_GO = Path("/usr/lib/go-1.19/bin/go")
# The sanitized builds share these, since compiling Go's own library is most of the cost.
OUTPUT = SOURCE / "build/go-programs"
CACHE = SOURCE / "build/go-cache"


def go_command(old):
    if old and not OLD_GO.exists():
        pytest.skip("needs Debian's golang-1.19-go")
    return OLD_GO if old else os.environ.get("CPUSTALL_GO", "go")


def go_environment(**more):
    return {"PATH": os.environ["PATH"], "HOME": str(OUTPUT), "GOCACHE": str(CACHE),
            "GO111MODULE": "off", "GOTOOLCHAIN": "local", **more}


def go_minor_version(program):
    said = subprocess.check_output([go_command(False), "version", program], env=go_environment())
    return int(said.split(b": go1.")[1].split(b".")[0])


def go_scenes(name, *flags, old=False, cgo=False):
    program = OUTPUT / name
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with open(OUTPUT / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([go_command(old), "build", "-buildvcs=false", *flags, "-o", program],
                       cwd=SOURCES, env=go_environment(CGO_ENABLED=str(int(cgo)), CC="gcc"),
                       check=True)
    return program


def marked_line(source, function):
    """The number of the line whose comment says that it is this function's."""
    lines = Path(source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1)
                if line.endswith(f"// line of {function}"))
