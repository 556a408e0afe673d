"""The JDKs that tests run, and the programs that they give them."""
import fcntl
import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from harness import conda_forge
from harness.paths import BUILD, SOURCE

PROGRAMS = [SOURCE / "tests/system/programs" / name
            for name in ("Billing.java", "Blocked.java", "Contention.java", "Relay.java",
                         "Turnover.java")]


def is_java_method(frame):
    return bool(re.fullmatch(r"([\w$]+\.)*[A-Z][\w$]*\.([a-z_$][\w$]*|<init>|<clinit>)", frame)
                ) and not re.search(r"\.(part|cold|isra|constprop)$", frame)


def _installed(version):
    for release in sorted(Path("/usr/lib/jvm").glob("*/release")):
        if re.search(rf'^JAVA_VERSION="{version}\b', release.read_text(), re.M):
            return release.parent
    return None


@cache
def _from_conda_forge(version):
    prefix = conda_forge.install(f"openjdk={version}")
    if not isinstance(prefix, Path):
        return None
    home = prefix / "lib/jvm"
    try:
        subprocess.run([home / "bin/java", "-version"], capture_output=True, check=True)
    except (subprocess.SubprocessError, OSError):
        return None
    return home


def jdk(version):
    """The home of an installed JDK. Debian 12 has only 17, so 21 may come from conda-forge."""
    home = _installed(version) or (version == 21 and _from_conda_forge(version))
    if not home:
        pytest.skip(f"needs JDK {version}")
    return home


@cache
def _classes():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in PROGRAMS)).hexdigest()[:16]
    directory = BUILD / "programs" / digest
    with open(BUILD / "javac.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "complete").exists():
            subprocess.run(["javac", "--release", "17", "-d", directory, *PROGRAMS], check=True)
            (directory / "complete").touch()
    return directory


def java(version, *arguments):
    """A command line that finds the PROGRAMS, and leaves nothing in /tmp when killed."""
    return [jdk(version) / "bin/java", "-XX:+PerfDisableSharedMem", "-XX:CompileCommand=quiet",
            "-cp", _classes(), *arguments]
