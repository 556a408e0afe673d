"""Packages that Debian lacks, installed once under the build directory."""
import fcntl
import shutil
import subprocess
from functools import cache

from harness.paths import BUILD


@cache
def install(package):
    """The package's prefix as a Path, or else the reason why it cannot be had."""
    prefix = BUILD / package.replace("=", "-")
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return prefix
        if not shutil.which("micromamba"):
            return "micromamba is not installed"
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            result = subprocess.run(["micromamba", "create", "-y", "-q", "--no-deps", "-p", prefix,
                                     "-c", "conda-forge", package],
                                    capture_output=True, text=True, timeout=90)
        except subprocess.TimeoutExpired:
            return "micromamba timed out"
        if result.returncode != 0:
            return " ".join(result.stderr.split())[-200:]
        (prefix / "complete").touch()
        return prefix
