"""Builds and runs the libFuzzer targets of tests/fuzz."""
import fcntl
import importlib
import os
import shutil
import subprocess
import sys

from harness.paths import SOURCE

FUZZ_SOURCES = SOURCE / "tests/fuzz"
FUZZ_BUILD = SOURCE / "build-fuzz"
TARGETS = sorted(source.stem.removeprefix("fuzz_") for source in FUZZ_SOURCES.glob("fuzz_*.c"))


def build(name):
    FUZZ_BUILD.mkdir(exist_ok=True)
    with open(FUZZ_BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (FUZZ_BUILD / "Makefile").exists():
            subprocess.run([SOURCE / "configure", "-q", "CC=clang", "--disable-shared",
                            "--enable-static", "--enable-sanitizers=address,undefined",
                            "CFLAGS=-O1 -g -fsanitize=fuzzer-no-link"], cwd=FUZZ_BUILD, check=True)
        subprocess.run(["make", "-s", "-j2", f"fuzz_{name}"], cwd=FUZZ_BUILD, check=True,
                       stdout=subprocess.DEVNULL)
    return FUZZ_BUILD / f"fuzz_{name}"


def fuzz(name, corpus, *options):
    """Adds the target's seeds to `corpus` and fuzzes. Findings are left in FUZZ_BUILD."""
    program = build(name)
    seeds = corpus.with_name(f"{corpus.name}-seeds")
    shutil.rmtree(seeds, ignore_errors=True)
    seeds.mkdir(parents=True)
    corpus.mkdir(exist_ok=True)
    sys.path.insert(0, str(FUZZ_SOURCES))
    importlib.import_module(f"seeds_{name}").write_seeds(seeds)
    assert any(seeds.iterdir()), f"seeds_{name}.py wrote no seeds"
    return subprocess.run([program, "-timeout=20", "-close_fd_mask=3",
                           f"-artifact_prefix={FUZZ_BUILD}/{name}-", *options, corpus, seeds],
                          capture_output=True, text=True, errors="replace", cwd=corpus.parent,
                          env={**os.environ, "UBSAN_OPTIONS": "print_stacktrace=1"})
