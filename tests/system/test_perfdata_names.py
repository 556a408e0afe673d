"""Names for a perf.data from outside the files that it maps: perf's build-id cache, and what JIT
compilers list."""
import os
import platform
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import captures as c
from harness.command import cpustall, parse_folded, report_folded, share
from harness.programs import compile_program

CLOCK = c.Event()
BASE = 0x7f0010000000
BUILD_ID = b"\xab" * 16
HERE = c.origin(platform.node())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    monkeypatch.chdir(tmp_path)


def perf_record(options, *command):
    subprocess.run(["perf", "record", "--no-bpf-event", "-e", "cpu-clock", "-c", "1000000",
                    "-o", "perf.data", *options.split(), "--", *map(str, command)],
                   check=True, capture_output=True)


def report(capture, modified=None):
    """The leaves, and the warnings."""
    Path("perf.data").write_bytes(capture)
    if modified:
        os.utime("perf.data", (modified, modified))
    result = cpustall("report", "perf.data", "--format", "folded")
    return {stack[-1] for stack in parse_folded(result.stdout)}, result.stderr


def cache_entry(top, build_id):
    entry = Path(top, ".build-id", build_id[:1].hex(), build_id[1:].hex())
    entry.parent.mkdir(parents=True)
    return entry


def program_with_id(*flags):
    return compile_program("spin_for.c", f"-Wl,--build-id=0x{BUILD_ID.hex()}", *flags)


def capture_of_major_part(path):
    symbols = subprocess.check_output(["nm", program_with_id()], text=True)
    address = BASE + int(re.search(r"(\w+) t major_part", symbols)[1], 16)
    return c.file_form([CLOCK], [CLOCK.mmap(1, path, BASE, 1 << 20), CLOCK.sample(2, address)],
                       {c.BUILD_ID: c.build_id(path, BUILD_ID)})


@pytest.mark.sanitized
def test_a_rebuilt_program_is_unwound_and_named_from_perfs_cache(tmp_path):
    program = Path(shutil.copy(compile_program("spin_for.c"), tmp_path))
    perf_record("--call-graph dwarf,2048", program, 600)
    program.unlink()
    shutil.copy(compile_program("spin_for.c", "-Dmajor_part=impostor"), program)
    folded = report_folded("perf.data")
    assert share(folded, "main", "descend", "work", "major_part") == pytest.approx(0.75, abs=0.1)
    assert not share(folded, "impostor")


@pytest.mark.parametrize("layout", ["folder", "stripped", "old", "elsewhere"])
def test_each_layout_of_the_cache_names_a_foreign_capture(layout, monkeypatch):
    top = "other" if layout == "elsewhere" else ".debug"
    if layout == "elsewhere":
        monkeypatch.setenv("PERF_BUILDID_DIR", top)
    if layout == "old":
        shutil.copy(program_with_id(), cache_entry(top, BUILD_ID.ljust(20, b"\0")))
    else:
        entry = cache_entry(top, BUILD_ID)
        entry.mkdir()
        shutil.copy(program_with_id(), entry / "elf")
    if layout == "stripped":
        subprocess.run(["objcopy", "--only-keep-debug", entry / "elf", entry / "debug"], check=True)
        subprocess.run(["strip", entry / "elf"], check=True)
    assert report(capture_of_major_part("/absent/program")) == ({"major_part"}, "")


def test_a_cached_file_that_was_overwritten_gives_a_warning_and_no_names():
    entry = cache_entry(".debug", BUILD_ID)
    entry.mkdir()
    shutil.copy(compile_program("spin_for.c"), entry / "elf")
    [leaf], said = report(capture_of_major_part("/absent/program"))
    assert leaf.startswith("program+0x") and "the names in 1 of the sampled files" in said


def test_another_kernels_vdso_is_named_from_the_cache():
    entry = cache_entry(".debug", BUILD_ID)
    entry.mkdir()
    shutil.copy(program_with_id(), entry / "vdso")
    assert report(capture_of_major_part("[vdso]"))[0] == {"major_part"}


def test_another_kernel_is_named_from_the_cache_wherever_it_was_loaded():
    listed, loaded = 0xffffffff81000000, 0xffffffffa2400000
    entry = cache_entry(".debug", BUILD_ID)
    entry.mkdir()
    (entry / "kallsyms").write_text("".join(
        f"{listed + 0x100 * i:x} T {name}\n"
        for i, name in enumerate(["_text", "first", "second", "_etext"])))
    records = [CLOCK.mmap(0, "[kernel.kallsyms]_text", loaded, 1 << 20, loaded, pid=2**32 - 1,
                          misc=c.KERNEL), CLOCK.sample(2, loaded + 0x210, misc=c.KERNEL)]
    [leaf], _ = report(c.file_form([CLOCK], records, {
        c.BUILD_ID: c.build_id("[kernel.kallsyms]", BUILD_ID, misc=c.KERNEL)}))
    assert leaf.startswith("second")


@pytest.mark.parametrize("listing", [pytest.param("map", marks=pytest.mark.sanitized), "dump"])
def test_jit_code_that_perf_recorded_here_is_named(listing, cleanup):
    perf_record("-N -g", "sh", "-c", 'echo $$ >pid && exec "$@"', "sh",
                compile_program("toy_jit.c"), listing, "exit", 30)
    cleanup.callback(Path(f"/tmp/perf-{int(Path('pid').read_text())}.map").unlink, missing_ok=True)
    result = cpustall("report", "perf.data", "--format", "folded")
    leaves = {stack[-1] for stack in parse_folded(result.stdout)}
    assert {f"compiled_{number}" for number in range(4)} <= leaves
    assert "[jit]" not in leaves and not result.stderr


@pytest.fixture
def perf_map():
    """Of a pid that no process can have."""
    pid = 2**22 + os.getpid()
    path = Path(f"/tmp/perf-{pid}.map")
    path.write_text(f"{BASE:x} 10 compiled\n")
    yield pid, path
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("case, warning", [
    ("as usual", None), ("both before the boot", None), ("foreign", "on the machine that made"),
    ("missing", "does not exist"), ("a stranger's", "another user"),
    ("map before the boot", "different boots"), ("capture before the boot", "different boots")])
def test_a_map_that_is_in_doubt_gives_a_warning_and_no_names(perf_map, case, warning):
    pid, path = perf_map
    before_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 3600
    if case == "missing":
        path.unlink()
    if case == "a stranger's":
        if os.geteuid() != 0:
            pytest.skip("needs root, to give a file away")
        os.chown(path, 12345, 12345)
    if case.startswith(("both", "map")):
        os.utime(path, (before_boot, before_boot))
    records = [CLOCK.mmap(1, "//anon", BASE, 4096, pid=pid), CLOCK.sample(2, BASE + 1, pid=pid)]
    leaves, said = report(c.file_form([CLOCK], records, {} if case == "foreign" else HERE),
                          before_boot if case.startswith(("both", "capture")) else None)
    if warning:
        assert leaves == {"[jit]"} and f"JIT code in 1 process: {path} " in said and warning in said
    else:
        assert (leaves, said) == ({"compiled"}, "")
