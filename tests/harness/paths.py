"""Where the sources, the build under test and the recorded data are."""
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CPUSTALL_BUILD", SOURCE / "build")).resolve()
DATA = Path(os.environ.get("CPUSTALL_DATA", SOURCE.parent / "shared" / "data"))
PLUGIN_DIR = BUILD / ".libs"
CLI = BUILD / "cpustall"
SYMBOLIZER = BUILD / "cpustall-symbolizer"


def recorded(name):
    """A file recorded by others on real hardware. The test is skipped without it."""
    if not (DATA / name).exists():
        pytest.skip(f"no recorded {name}: set CPUSTALL_DATA to the folder that holds it")
    return DATA / name


@cache
def sanitizers():
    listed = re.search(r"^SANITIZERS = (.*)$", (BUILD / "Makefile").read_text(), re.M).group(1)
    return [name for name in listed.strip().split(",") if name]


@cache
def sanitizer_runtime():
    """What must be preloaded, first, into a program that loads our libraries."""
    names = [{"address": "libasan.so", "thread": "libtsan.so"}.get(name) for name in sanitizers()]
    return [subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
            for name in names if name]
