"""Profiles for BOLT, with the real llvm-bolt as the judge of their names."""
import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from harness import captures
from harness.command import cpustall
from harness.paths import SOURCE
from harness.snapshots import Snapshot, kernel

pytestmark = pytest.mark.sanitized

BOLT = shutil.which("llvm-bolt-19")
needs_bolt = pytest.mark.skipif(not BOLT, reason="needs llvm-bolt-19, from the package bolt-19")
LONG_NAME = "long_name_" * 256


def output(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


class Program:
    def __init__(self, path, objects, *flags):
        self.path = path
        output("gcc", *objects, "-Wl,--build-id,--emit-relocs", *flags, "-o", path)
        found = re.search(r"Build ID: (\w+)", output("readelf", "-n", path))
        self.build_id = found[1] if found else ""
        self.addresses = defaultdict(list)
        for address, name in re.findall(r"^(\w+) [tTW] (.*)$", output("nm", "-n", path), re.M):
            self.addresses[name].append(int(address, 16))

    def at(self, name, offset=0, which=0):
        """A snapshot's frame, whose own name and path must not matter."""
        return ("shown", "/srv/app", self.build_id, "user", self.addresses[name][which] + offset)

    def profile(self, source, *options, status=0):
        return cpustall("report", source, "--format", "bolt", "--binary", self.path, *options,
                        status=status)

    def rewrite(self, profile, result):
        """The samples that BOLT finds in each function, by that function's address."""
        printed = output(BOLT, self.path, "-data", profile, "-o", result, "-print-cfg",
                         "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-no-threads")
        functions = {}
        for text in printed.split("Binary Function ")[1:]:
            counts = re.findall(r"^  Exec Count : (\d+)", text, re.M)
            if any(map(int, counts)):
                address = int(re.search(r"Address +: (\w+)", text)[1], 16)
                functions[address] = sum(map(int, counts)) / 1000
        return functions


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bolt")
    for part in "123":
        output("gcc", "-O2", "-g", "-fPIE", "-freorder-blocks-and-partition", f"-DPART={part}",
               "-c", SOURCE / "tests/system/programs/bolt_names.c", "-o", directory / f"{part}.o")
    return [directory / f"{part}.o" for part in "123"]


@pytest.fixture(scope="module")
def program(objects):
    return Program(objects[0].with_name("app"), objects, "-pie")


@needs_bolt
def test_bolt_finds_each_kind_of_function_under_the_name_that_it_is_given(program, tmp_path):
    start = program.addresses
    # Where a sample is taken, and the function that holds it.
    places = [(program.at(name), start[name][0]) for name in
              ("main", "twin", "weak", "aliased", "split", "split.cold", "with space",
               "back\\slash", LONG_NAME)]
    places += [(program.at("twin", which=1), start["twin"][1]),
               (program.at("inner_entry"), start["outer"][0]),
               (program.at("its_label"), start["sizeless"][0])]
    made = Snapshot()
    for count, (frame, _) in enumerate(places, 1):
        made.stack([frame], count, event="raw")  # whose counts BOLT takes as they are
    program.profile(made.save(tmp_path / "s"), "--event", "raw", "-o", tmp_path / "profile")
    assert program.rewrite(tmp_path / "profile", tmp_path / "rewritten") == {
        function: count for count, (_, function) in enumerate(places, 1)}


@needs_bolt
def test_samples_of_a_stripped_copy_rewrite_the_original(program, tmp_path):
    output("strip", program.path, "-o", tmp_path / "deployed")
    profile, rewritten = tmp_path / "app.fdata", tmp_path / "rewritten"
    run = cpustall("run", "--binary", program.path, "-o", profile, "--save", tmp_path / "saved",
                   "--", tmp_path / "deployed")
    assert "left process" not in run.stderr
    assert program.profile(tmp_path / "saved").stdout == profile.read_text()
    found = program.rewrite(profile, rewritten)
    assert max(found, key=found.get) == program.addresses["twin"][1]
    assert output(rewritten) == run.stdout != ""
    again = cpustall("report", tmp_path / "saved", "-o", profile, "--binary", rewritten, status=1)
    assert "BOLT has rewritten it already" in again.stderr


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_a_capture_from_another_machine_is_matched_by_build_id(objects, tmp_path, linking):
    program = Program(tmp_path / "app", objects, linking)
    offset, address, size = (int(word, 16) for word in re.search(
        r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", output("readelf", "-lW", program.path)).groups())
    shift = 0x5500_0000_0000 if linking == "-pie" else 0
    hot = shift + program.addresses["split"][0] + 4
    cycles = captures.Event("cycles:P", captures.HARDWARE)
    faults = captures.Event("page-faults", config=2, id=2)
    records = [cycles.mmap(1, "/nowhere/server", shift + address, size, offset),
               cycles.mmap(1, "/nowhere/older", shift + address, size, offset, pid=2),
               cycles.sample(2, hot), cycles.sample(3, hot), cycles.sample(4, hot, pid=2),
               *(faults.sample(5, hot - 4) for _ in range(5))]
    ids = (captures.build_id("/nowhere/server", bytes.fromhex(program.build_id)) +
           captures.build_id("/nowhere/older", b"\1" * 20))
    capture = tmp_path / "perf.data"
    capture.write_bytes(captures.file_form([cycles, faults], records, {captures.BUILD_ID: ids}))
    assert program.profile(capture).stdout == "no_lbr cycles\n1 split 4 2\n"
    assert program.profile(capture, "--event", "page-faults").stdout == "no_lbr\n1 split 0 5\n"


def test_counts_are_the_weights_of_the_selected_leaves(program, tmp_path):
    main, split = program.at("main", 8), program.at("split", 4)
    made = Snapshot().stack([main, split], 10, period=5 * 10**6).stack([main], 20)
    made.stack([split], 10, process="other").stack([main, kernel("read")], 7)
    made.stack([split], 99, event="wait").stack([main], 99, event="page-faults")
    result = program.profile(made.save(tmp_path / "s"))
    assert result.stdout == "no_lbr cycles\n1 main 8 10\n1 split 4 30\n"
    assert "40 of 47 samples are in 2 functions" in result.stderr
    narrowed = program.profile(tmp_path / "s", "--process", "other")
    assert narrowed.stdout == "no_lbr cycles\n1 split 4 10\n"
    assert "where it sleeps" in program.profile(tmp_path / "s", "--event", "wait", status=1).stderr


def test_samples_that_cannot_be_placed_are_counted_aloud(program, tmp_path):
    unknown, outside = (program.at("main")[:4] + (address,) for address in (0, 2**40))
    made = Snapshot().stack([program.at("main")], 1).stack([unknown], 2).stack([outside], 3)
    result = program.profile(made.stack([program.at("disputed")], 4).save(tmp_path / "s"))
    assert result.stdout == "no_lbr cycles\n1 main 0 1\n"
    assert "left out 2 samples" in result.stderr
    assert "7 in its code that has no name" in result.stderr


def test_a_recording_that_gives_no_profile_is_refused_and_the_old_one_kept(program, tmp_path):
    frame, kept = program.at("main"), tmp_path / "kept.fdata"
    kept.write_text("earlier")
    others = Snapshot().stack([("f", "/lib/libc.so", "", "user", 1)], 9)
    others.stack([("f", "/srv/app", "ab" * 20, "user", frame[4])], 1)
    for made, message in [
            (others, f"{program.build_id}; the files with samples are: app (abababababab), "
                     "libc.so (no build-id)"),
            (Snapshot().stack([frame[:4] + (0,)], 5), "stored without their addresses"),
            (Snapshot().stack([frame[:4] + (1,)], 5), "none of the 5 samples"),
            (Snapshot().stack([frame], 5, event="page-faults"), "that it has: page-faults"),
            (Snapshot(), "that it has: none")]:
        assert message in program.profile(made.save(tmp_path / "s"), "-o", kept, status=1).stderr
    assert kept.read_text() == "earlier"


def test_a_binary_that_will_not_do_is_refused_before_the_input_is_read(program, objects, tmp_path):
    output("strip", program.path, "-o", tmp_path / "stripped")
    output("objcopy", "--only-keep-debug", program.path, tmp_path / "debug")
    Program(tmp_path / "anonymous", objects, "-Wl,--build-id=none")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    for name, message in {"stripped": "it is stripped", "debug": "not its debug file",
                          "anonymous": "no build-id", "script": "not an ELF file",
                          ".": "not a regular file", "absent": "No such file"}.items():
        result = cpustall("report", "unread", "--format", "bolt", "--binary", tmp_path / name,
                          status=1)
        assert message in result.stderr and "unread" not in result.stderr


def test_what_would_weaken_the_rewriting_is_a_warning(program, objects, tmp_path):
    python = Program(tmp_path / "python", objects, "-rdynamic",
                     "-Wl,--defsym=_PyEval_EvalFrameDefault=split")
    output("objcopy", "--remove-relocations=.text", python.path)
    for binary in program, python:
        made = Snapshot().stack([binary.at("main")], 1).stack([("f (a.py)", "", "", "jit", 0)], 6)
        said = binary.profile(made.save(tmp_path / "s")).stderr
        assert ("--emit-relocs" in said) == ("in 6 samples a Python" in said) == (binary is python)


def test_options_that_do_not_go_together(program):
    for options, message in [
            (["--format", "bolt"], "needs --binary"),
            (["--binary", program.path], "is for --format bolt"),
            (["--binary", program.path, "-o", "a.fdata", "--diff", "b"], "no place for --diff"),
            (["--binary", program.path, "--format", "bolt", "-o", program.path], "would replace")]:
        assert message in cpustall("report", "unread", *options, status=2).stderr
