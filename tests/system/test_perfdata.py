"""`cpustall report` on perf.data: from real hardware, from perf here, and written by the test."""
import collections
import gzip
import itertools
import json
import os
import platform
import random
import re
import shutil
import signal
import struct
import subprocess

import pytest

from harness import captures as c
from harness.command import cpustall, report_folded, report_json, share
from harness.paths import CLI, recorded
from harness.pmu_figures import SOURCES, lulesh_loads, read_rows
from harness.pmu_sim import Machine
from harness.processes import running, wait_for
from harness.programs import compile_program
from harness.snapshots import load

SAMPLES = {
    "skx-pebs-weight-struct": 14, "snb-callchains": 1768, "rpl-hybrid": 7, "hsw-lost-samples": 191,
    "pipe-throttled": 228, "pipe-6.12-attr136": 9, "zen4-branch-stack": 8, "pipe-zstd": 8,
    "newer-perf-plain": 7, "newer-perf-zstd2": 7, "pipe-no-event-names": 191, "centos7-true": 1,
    "lbr-call-stacks": 29,
}
WARNINGS = {"zen4-branch-stack": "cpustall: left out 8 branch stacks"}
CLOCK = c.Event()
CONTEXT_MARKERS = 2**64 - 4095
BASE = 0x10000000
FORMS = pytest.mark.parametrize("form", [c.file_form, c.pipe_form])


def real(name):
    return recorded(f"perf/{name}.data")


def event_samples(report):
    return {name: event["samples"] for name, event in report["events"].items()}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "perf.data").write_bytes(data)
        return tmp_path / "perf.data"
    return save


@pytest.mark.sanitized
@pytest.mark.parametrize("name", SAMPLES)
def test_recorded_capture_gives_its_samples_from_a_file_and_a_pipe(name):
    report = report_json(real(name))
    assert report["samples"] == sum(event_samples(report).values()) == SAMPLES[name]
    piped = report_json("-", input=real(name).read_bytes())
    assert {**piped, "title": None} == {**report, "title": None}
    warnings = [line.split(";")[0] for line in cpustall("report", real(name)).stderr.splitlines()
                if "sampled files" not in line
                and (platform.machine() == "x86_64" or "architecture" not in line)]
    assert warnings == ([WARNINGS[name]] if name in WARNINGS else [])


def test_the_mappings_of_centos_7_have_no_protection_field(tmp_path):
    cpustall("report", real("centos7-true"), "--save", tmp_path / "snapshot")
    snapshot = load(tmp_path / "snapshot")
    assert "/usr/lib64/ld-2.17.so" in snapshot["texts"]


def test_a_pipe_without_descriptions_has_perfs_names_for_its_events():
    assert event_samples(report_json(real("pipe-no-event-names"))) == {
        "cycles": 98, "instructions": 79, "branches": 14}


def test_recorded_lbr_call_stacks_have_the_callers_that_perf_shows():
    """`perf report -D` lists these calls for the sample at 0x41b477, in a file at 0x400000."""
    places = [0x1b68, 0x2089e, 0x1581, 0x17a53]
    stacks = [[int(frame.partition("+")[2], 16) for frame in stack[1:]]
              for stack in report_folded(real("lbr-call-stacks")) if stack[-1].endswith("+0x1b477")]
    assert [stack[:4] for stack in stacks] == [places]


def test_skylake_loads():
    loads = report_json(real("skx-pebs-weight-struct"))["memloads"]
    assert [loads["all"][figure] for figure in ("samples", "sum", "max")] == [14, 1725, 249]
    assert {source: loads[source]["samples"] for source in loads} == {
        "all": 14, "l1": 4, "lfb": 5, "l2": 1, "l3": 4}
    text = cpustall("report", real("skx-pebs-weight-struct")).stdout
    assert re.search(r"\b64 cycles", text) and re.search(r"\b10,?009\b", text)


def test_events_stay_apart_and_losses_are_counted():
    report = report_json(real("hsw-lost-samples"))
    assert event_samples(report) == {
        "cycles:pp": 97, "instructions:pp": 80, "branch-instructions:pp": 14}
    assert report["lost"] == 2


def place(address, file):
    """perf and we spell the kernel's files differently, and it shows a module's address whole."""
    name = os.path.basename(file).strip("[]").removesuffix(".ko").removesuffix(".kallsyms")
    if name in ("kernel", "unknown", ""):
        return address, name == "kernel"
    is_module = file.endswith(".ko") or address >> 63
    return (address % 4096, name.replace("-", "_")) if is_module else (address, file)


def expected_chains():
    """Each stored chain, leaf first, at the files and offsets that perf resolved it to."""
    blocks = recorded("expected/snb-callchains.script.txt").read_text().strip().split("\n\n")
    for row, block in zip(read_rows("expected/snb-callchains.raw-chains.csv"), blocks, strict=True):
        shown = iter(re.findall(r"^\t *(\w+) \((.*)\)$", block, re.M))
        stored = [int(word, 16) for word in row["raw_chain_hex"].split()]
        chain = []
        for before, address in itertools.pairwise(stored):
            if address < CONTEXT_MARKERS:
                offset, file = next(shown)
                # We put a caller inside its call, one byte before the address that it returns to.
                chain += [place(int(offset, 16) - (before < CONTEXT_MARKERS), file)] * (address > 0)
        yield tuple(chain), 1, int(row["period"])


def reported_chains(snapshot):
    ids = []
    for _, samples, weight, shared, *rest in snapshot["stacks"]:
        ids = ids[:shared] + rest
        frames = [snapshot["frames"][number] for number in reversed(ids)]
        yield (tuple(place(address, snapshot["texts"][file]) for _, file, _, _, address in frames),
               samples, weight)


def totals(chains):
    counts = collections.Counter()
    for chain, samples, weight in chains:
        counts.update({(chain, "samples"): samples, (chain, "weight"): weight})
    return counts


def test_sandy_bridge_chains(tmp_path):
    cpustall("report", real("snb-callchains"), "--save", tmp_path / "snapshot")
    snapshot = load(tmp_path / "snapshot")
    assert totals(reported_chains(snapshot)) == totals(expected_chains())


@pytest.fixture(scope="module")
def program():
    """A file, its build-id, and where a capture that maps it whole at BASE finds major_part."""
    path = compile_program("spin_for.c", "-Wl,--build-id=0x" + "ab" * 16)
    symbols = subprocess.check_output(["nm", path], text=True)
    return path, b"\xab" * 16, BASE + int(re.search(r"(\w+) t major_part", symbols)[1], 16)


def leaves(folded):
    return {stack[-1] for stack in folded}


@FORMS
@pytest.mark.parametrize("listed, named", [
    ([(b"\xab" * 16, True)], True), ([(b"\xab" * 16, False)], True),
    ([(b"\xac" * 16, True)], False), ([], False),
    ([(b"\xab" * 16, True), (b"\xac" * 16, True)], False),
], ids=["same", "same from an old perf", "other", "none", "two files at one path"])
def test_a_foreign_capture_is_named_only_where_build_ids_agree(program, saved, form, listed, named):
    path, _, address = program
    table = b"".join(c.build_id(path, identity, sized=sized) for identity, sized in listed)
    capture = form([CLOCK], [CLOCK.mmap(1, path, BASE, 1 << 20, inode=path.stat().st_ino),
                             CLOCK.sample(2, address)], {c.BUILD_ID: table})
    expected = "major_part" if named else f"spin_for+{address - BASE:#x}"
    assert leaves(report_folded(saved(capture))) == {expected}


def test_a_foreign_kernel_is_not_named_from_ours(saved):
    with open("/proc/kallsyms") as symbols:
        addresses = {line.split()[2]: int(line.split()[0], 16) for line in symbols}
    start = addresses.get("_stext")
    if not start:
        pytest.skip("the kernel hides its addresses")
    records = [CLOCK.mmap(0, "[kernel.kallsyms]_stext", start, 1 << 28, start, pid=2**32 - 1,
                          misc=c.KERNEL), CLOCK.sample(2, addresses["schedule"], misc=c.KERNEL)]
    ours = c.origin(platform.node())
    other_id = {c.BUILD_ID: c.build_id("[kernel.kallsyms]", b"\1" * 20, misc=c.KERNEL)}
    for features, named in (ours, True), ({}, False), (ours | other_id, False):
        [leaf] = leaves(report_folded(saved(c.file_form([CLOCK], records, features))))
        assert leaf.startswith("schedule") == named


@pytest.mark.parametrize("case", ["unchanged", "other inode", "changed since"])
def test_a_local_capture_without_build_ids_is_named_from_unchanged_files(program, saved, case):
    path, _, address = program
    inode = path.stat().st_ino + (case == "other inode")
    capture = saved(c.pipe_form([CLOCK], [CLOCK.mmap(1, path, BASE, 1 << 20, inode=inode),
                                          CLOCK.sample(2, address)], c.origin(platform.node())))
    if case == "changed since":
        os.utime(capture, (0, path.stat().st_ctime - 1))
    assert (leaves(report_folded(capture)) == {"major_part"}) == (case == "unchanged")


@pytest.mark.sanitized
@FORMS
@pytest.mark.parametrize("packing", [None, 81, 83])
def test_records_are_put_in_time_order_across_rounds(saved, form, packing):
    event = c.Event(fields=CLOCK.fields | c.RAW)
    records = [event.sample(30, BASE, raw=bytes(3000)), event.exec(40, "new"),
               event.mmap(41, "/absent/new", BASE, 4096), c.ROUND,
               event.sample(50, BASE), event.exec(10, "old"), event.sample(35, BASE),
               event.mmap(11, "/absent/old", BASE, 4096), c.ROUND]
    capture = form([event], c.compressed(records, packing) if packing else records)
    assert {(stack[0], stack[-1]): count for stack, count in report_folded(saved(capture)).items()
            } == {("old", "old+0x0"): 2, ("new", "new+0x0"): 1}


@FORMS
@pytest.mark.parametrize("attr_size", [64, 128, 200])
def test_events_with_layouts_of_their_own(saved, form, attr_size):
    common = c.IDENTIFIER | c.IP | c.TID | c.TIME
    faults = c.Event("page-faults", config=2, fields=common | c.ADDR | c.STREAM_ID | c.RAW)
    loads = c.Event("cpu/mem-loads,ldlat=30/P", c.CORE_PMU, 0x1cd, id=2,
                    fields=common | c.CPU | c.CALLCHAIN | c.RAW | c.BRANCH_STACK | c.REGS_USER
                    | c.STACK_USER | c.WEIGHT | c.DATA_SRC)
    records = [loads.sample(3, BASE, weight=400, source=SOURCES["dram"], raw=b"12345"),
               c.record(66, c.words(16)) + b"\xff" * 16, c.record(200, b"a later perf's"),
               faults.sample(4, BASE), loads.lost(5, 6)]
    report = report_json(saved(form([faults, loads], records, attr_size=attr_size)))
    assert event_samples(report) == {"page-faults": 1, "memloads": 1}
    assert (report["memloads"]["dram"]["sum"], report["lost"]) == (400, 6)


@pytest.mark.sanitized
def test_events_without_descriptions_are_named_from_their_attributes(saved):
    attributes = {
        "cache-misses:u": (c.HARDWARE, 3, c.EXCLUDE_KERNEL),
        "cache-misses:k": (c.HARDWARE, 3, c.EXCLUDE_USER),
        "major-faults": (c.SOFTWARE, 6, 0), "LLC-store-misses": (3, 0x10102, 0),
        "sched:sched_switch": (c.TRACEPOINT, 316, 0), "block:block_rq_issue": (c.TRACEPOINT, 9, 0),
        "type=2,config=0x1": (c.TRACEPOINT, 1, 0), "type=4,config=0x13c": (c.CORE_PMU, 316, 0)}
    events = [c.Event("", kind, config, id=number, flags=c.SAMPLE_ID_ALL | flags)
              for number, (kind, config, flags) in enumerate(attributes.values(), 1)]
    tracing = c.tracing_data({"sched": {"sched_waking": 318, "sched_switch": 316},
                              "block": {"block_rq_issue": 9}})
    capture = c.pipe_form(events, [tracing, *(event.sample(1, BASE) for event in events
                                              for _ in range(event.id))])
    expected = {name: number for number, name in enumerate(attributes, 1)}
    assert event_samples(report_json(saved(capture))) == expected
    assert event_samples(report_json("-", input=capture)) == expected


def test_a_tracepoint_that_perf_recorded_here_is_named_from_its_tracing_data(saved):
    if b"sched:sched_switch" not in perf("list", "tracepoint"):
        pytest.skip("needs tracefs")
    capture, at = perf("record", "-N", "-e", "sched:sched_switch", "-o", "-", "sleep", 0.01), 16
    stripped = capture[:at]
    while at < len(capture):
        kind, _, size = struct.unpack_from("IHH", capture, at)
        size += struct.unpack_from("I", capture, at + 8)[0] if kind == 66 else 0
        if kind not in (78, 80):
            stripped += capture[at:at + size]
        at += size
    assert list(event_samples(report_json(saved(stripped)))) == ["sched:sched_switch"]


def event_weights(report):
    return {name: (event["samples"], event["weight"]) for name, event in report["events"].items()}


@pytest.mark.sanitized
@pytest.mark.parametrize("extras", [0, c.FORMAT_TIMES | c.FORMAT_LOST])
@pytest.mark.parametrize("inherit", [0, c.INHERIT])
def test_each_member_of_a_group_is_charged_what_it_counted(saved, extras, inherit):
    leader, member = (
        c.Event(name, c.HARDWARE, number, CLOCK.fields | c.READ, id=number,
                flags=c.SAMPLE_ID_ALL | inherit, read_format=c.FORMAT_GROUP | c.FORMAT_ID | extras)
        for number, name in [(1, "instructions"), (3, "cache-misses")])
    times, lost = ([77, 77], [0]) if extras else ([], [])
    records = [
        leader.sample(time, BASE, pid=pid, values=[2, *times, first, 1, *lost, second, 3, *lost])
        for time, pid, first, second in [(1, 1, 1000, 5), (2, 1, 2000, 5), (3, 2, 3000, 12)]]
    assert event_weights(report_json(saved(c.file_form([leader, member], records)))) == {
        "instructions": (3, 5000 if inherit else 3000), "cache-misses": (2, 17 if inherit else 12)}


def test_a_group_that_perf_recorded_here_has_perfs_periods(tmp_path):
    path = tmp_path / "perf.data"
    perf("record", "-N", "--no-bpf-event", "-e", "{cpu-clock,page-faults}:S", "-c", 250000, "-o",
         path, "--", compile_program("spin_for.c"), 50)
    periods = collections.defaultdict(list)
    for line in perf("script", "-i", path, "-F", "event,period", text=True).splitlines():
        period, name = line.replace("cpu-clock", "cpu").split()
        periods[name.split(":")[0]].append(int(period))
    found = {name.split(":")[0]: sums for name, sums in event_weights(report_json(path)).items()}
    assert found == {name: (len(each), sum(each)) for name, each in periods.items()}
    assert set(found) == {"cpu", "page-faults"}


@pytest.mark.sanitized
def test_lbr_callers_replace_those_from_frame_pointers(program, saved):
    path, identity, address = program
    event = c.Event(fields=CLOCK.fields | c.BRANCH_STACK, branch_type=c.USER_CALL_STACK)
    # A call may be the first instruction of its function.
    calls = [(address, BASE), (BASE + 2, address)]
    records = [event.mmap(1, path, BASE, 1 << 20),
               event.sample(2, BASE + 1, BASE + 99, branches=calls)]
    capture = c.file_form([event], records, {c.BUILD_ID: c.build_id(path, identity)})
    [stack] = report_folded(saved(capture))
    assert stack[1:] == ("spin_for+0x2", "major_part", "spin_for+0x1")


@pytest.mark.parametrize("event, records, warning", [
    (CLOCK, [c.record(200, bytes(8)), c.record(40, bytes(32))], "2 records of kinds"),
    (c.Event(fields=CLOCK.fields | c.READ), [], "1 counter values"),
    (c.Event(fields=CLOCK.fields | c.BRANCH_STACK), [], "1 branch stacks"),
    (c.Event("cpu/mem-loads/P", c.CORE_PMU, 0x1cd, CLOCK.fields | c.WEIGHT), [], "1 loads"),
], ids=["newer records", "values", "branches", "loads"])
def test_what_is_passed_over_gets_a_warning(saved, event, records, warning):
    capture = c.file_form([event], [event.sample(1, BASE, values=[9]), *records])
    assert cpustall("report", saved(capture)).stderr.startswith(f"cpustall: left out {warning}")


def test_both_kinds_of_core_add_to_one_event(saved):
    events = [c.Event(f"{pmu}/cycles/P", c.HARDWARE, kind << 32, id=kind)
              for pmu, kind in [("cpu_core", 4), ("cpu_atom", 8)]]
    capture = c.file_form(events, [event.sample(1, BASE) for event in events])
    assert event_samples(report_json(saved(capture))) == {"cycles:P": 2}


def test_stores_and_weightless_loads_stay_out_of_the_histograms(saved):
    fields = c.IP | c.TID | c.TIME | c.ID | c.WEIGHT_STRUCT | c.DATA_SRC
    loads = c.Event("cpu/mem-loads,ldlat=30/P", c.CORE_PMU, 0x1cd, fields)
    stores = c.Event("cpu/mem-stores/P", c.CORE_PMU, 0x2cd, fields, id=2)
    operations = c.Event("ibs_op//", 11, 0, fields, id=3)
    store = SOURCES["l1"] ^ 6
    report = report_json(saved(c.file_form([loads, stores, operations], [
        loads.sample(1, BASE, weight=90 << 32 | 5, source=SOURCES["l1"]),
        loads.sample(2, BASE, source=SOURCES["l1"]), stores.sample(3, BASE, weight=7, source=store),
        operations.sample(4, BASE, weight=300, source=SOURCES["dram"]),
        operations.sample(5, BASE, source=SOURCES["l1"])])))
    assert (report["samples"], report["memloads"]["all"]["sum"]) == (5, 390)
    assert event_samples(report) == {"memloads": 2, "cpu/mem-stores/P": 1, "ibs_op//": 2}


def test_perfs_closing_total_of_losses_is_not_counted_again(saved):
    records = [CLOCK.sample(1, BASE), CLOCK.lost(2, 10), CLOCK.lost_samples(0, 12)]
    assert report_json(saved(c.file_form([CLOCK], records)))["lost"] == 12


def test_a_range_needs_a_capture_that_knows_the_time_of_day(saved):
    records = [CLOCK.sample(second * 10**9, BASE) for second in range(1, 11)]
    dated = saved(c.file_form([CLOCK], records, {c.CLOCK_DATA: c.words(1, 1700000000 * 10**9, 0)}))
    assert report_json(dated, "--since", "@1700000003", "--until", "@1700000006")["samples"] == 4
    assert "no sample in that range" in cpustall("report", dated, "--since", "1m", status=1).stderr
    undated = saved(c.file_form([CLOCK], records))
    assert "--clockid" in cpustall("report", undated, "--since", "1m", status=1).stderr


def test_malformed_records_are_left_out_and_said_to_be(saved):
    records = [CLOCK.sample(1, BASE), c.record(9, c.words(BASE)), c.Event(id=9).sample(2, BASE)]
    result = cpustall("report", saved(c.file_form([CLOCK, c.Event(id=2)], records)))
    assert "left out 2 malformed records" in result.stderr


def with_word(data, offset, value):
    return data[:offset] + c.words(value) + data[offset + 8:]


WHOLE = c.file_form([CLOCK], [CLOCK.sample(1, BASE)])
REFUSED = {
    "it is empty": b"",
    "too short": b"PERF",
    "neither a perf.data capture nor a snapshot": b"\x7fELF" + bytes(200),
    "gzip": gzip.compress(WHOLE),
    "other byte order": b"2ELIFREP" + WHOLE[8:],
    "first format": b"PERFFILE" + WHOLE[8:],
    "perf record was killed": with_word(WHOLE, 48, 0),
    "damaged in its list of events": with_word(WHOLE, 16, 0),
    "damaged in its records": with_word(WHOLE, 48, 2**64 - 1),
    "damaged in its table of build-ids": c.file_form([CLOCK], [c.ROUND], {c.BUILD_ID: bytes(20)}),
    "perf stat record": c.file_form([CLOCK], [c.ROUND], {c.STAT: b""}),
    "--threads": c.file_form([CLOCK], [c.ROUND], {c.DIR_FORMAT: c.words(1)}),
    "impossible size": c.file_form([CLOCK], [struct.pack("IHH", 9, 0, 0)]),
    "does not expand": c.pipe_form([CLOCK], [c.record(81, b"not zstd")]),
    "longer than its record": c.pipe_form([CLOCK], [c.record(83, c.words(99, 0))]),
    "before it describes any event": b"PERFILE2" + c.words(16),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_cause(saved, cause):
    path = saved(REFUSED[cause])
    result = cpustall("report", path, status=1)
    assert result.stderr.startswith(f"cpustall: {path}: ") and cause in result.stderr
    assert result.stdout == ""


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["newer-perf-zstd2", "pipe-6.12-attr136"])
def test_a_cut_capture_is_called_so_wherever_the_cut_is(saved, name):
    whole = real(name).read_bytes()
    for size in 12, 61, 301, 1001, 1501, 9001, len(whole) - 1:
        assert "cut short" in cpustall("report", saved(whole[:size]), status=1).stderr
        assert "cut short" in cpustall("report", "-", input=whole[:size], status=1).stderr


def perf(*arguments, **options):
    return subprocess.run(["perf", *map(str, arguments)], check=True, capture_output=True,
                          **options).stdout


def perf_record(output, program, *options):
    return perf("record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-c", 250000, "-o", output,
                *options, "--", program, 250)


@pytest.mark.parametrize("options", [
    pytest.param("--call-graph dwarf,2048", marks=pytest.mark.sanitized), "--call-graph fp",
    "--call-graph dwarf,2048 -z", "--call-graph dwarf,2048 --buildid-mmap",
    "--call-graph dwarf,2048 piped", "--call-graph dwarf,2048 -z piped"])
def test_a_capture_made_here_has_perfs_samples_and_the_true_stacks(tmp_path, options):
    flags = ["-fno-omit-frame-pointer"] if "fp" in options else []
    program, path = compile_program("spin_for.c", *flags), tmp_path / "perf.data"
    if "piped" in options:
        path.write_bytes(perf_record("-", program, *options.split()[:-1]))
        folded = report_folded("-", input=path.read_bytes())
    else:
        perf_record(path, program, *options.split())
        folded = report_folded(path)
    listed = perf("script", "-i", path, "-G", "-F", "event")
    assert sum(folded.values()) == listed.count(b"cpu-clock")
    assert share(folded, "main", "descend", "work", "major_part") == pytest.approx(0.75, abs=0.1)
    assert share(folded, "main", "descend", "work", "minor_part") == pytest.approx(0.25, abs=0.1)
    assert share(folded, "spin_for") > 0.9


@pytest.mark.sanitized
@pytest.mark.parametrize("form", ["text", "json", "folded", "html"])
def test_keeping_less_of_each_stack_changes_no_figure(saved, tmp_path, form):
    """With --save, stacks are kept whole. These recur, in two processes and for two events."""
    events, chance = [CLOCK, c.Event("page-faults", config=2, id=2, period=7)], random.Random(1)
    records = [record for pid in (1, 2) for record in (
        CLOCK.exec(1, f"program{pid}", pid), CLOCK.mmap(2, "/absent", BASE, 4096, pid=pid))]
    for time in range(3, 2000):
        # A caller is looked up one byte before its return address.
        leaf, *callers = chance.choices(range(BASE, BASE + 12), k=chance.randint(1, 20))
        records.append(chance.choice(events).sample(
            time, leaf, *(caller + 1 for caller in callers), pid=chance.randint(1, 2)))
    path = saved(c.file_form(events, records))
    assert len(report_json(path)["events"]["cpu"]["total"]) == 2 * 12
    report = cpustall("report", path, "--format", form).stdout
    assert report == cpustall("report", path, "--format", form, "--save", tmp_path / "whole").stdout


def test_keeping_less_of_each_stack_changes_no_source_line(tmp_path):
    path = tmp_path / "perf.data"
    perf_record(path, compile_program("spin_for.c"), "--call-graph", "dwarf,2048")
    merged = report_json(path)
    assert len(merged["events"]["cpu"]["lines"]) > 1
    assert merged == report_json(path, "--save", tmp_path / "whole.json.zst")


def test_a_threaded_capture_is_read_once_joined_as_the_message_says(tmp_path):
    perf_record(tmp_path / "parts", compile_program("spin_for.c"), "--threads")
    assert "perf inject -i" in cpustall("report", tmp_path / "parts", status=1).stderr
    perf("inject", "-i", tmp_path / "parts", "-o", tmp_path / "joined")
    assert share(report_folded(tmp_path / "joined"), "major_part") == pytest.approx(0.75, abs=0.1)


def test_a_directory_around_a_capture_is_read(tmp_path):
    (tmp_path / "data").write_bytes(WHOLE)
    assert report_json(tmp_path)["samples"] == 1


def test_loads_that_perf_recorded_on_a_simulated_sapphire_rapids(tmp_path):
    machine, path = Machine(tmp_path, "spr"), tmp_path / "perf.data"
    loads = lulesh_loads()
    machine.play_loads(loads)
    events = "{cpu/event=3,umask=0x82/,cpu/event=0xcd,umask=1,ldlat=20,period=1000/pp}"
    command = ["perf", "record", "-o", path, "-B", "--no-bpf-event", "--synth=no", "-a", "-d", "-W",
               "-e", events, "cat"]
    with running(machine.command(command, sanitized=False), stdin=subprocess.PIPE) as recorder:
        wait_for(lambda: machine.samples_played() == len(loads), "perf to take the loads", 20)
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    report = report_json(path)
    assert (report["memload_threshold_cycles"], report["memload_period"]) == (20, 1000)
    assert [report["memloads"]["all"][figure] for figure in ("samples", "sum", "max")] == [
        15676, 1022618, 1790]


def test_ctrl_c_while_a_pipe_is_read_still_gives_the_report(spawn):
    process = spawn([CLI, "report", "-", "--format", "json"], stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    # More than a pipe holds, so the reading has begun once it is written.
    process.stdin.write(c.pipe_form([CLOCK], [CLOCK.sample(1, BASE)] * 20000))
    process.send_signal(signal.SIGINT)
    assert b"Ctrl-C again" in process.stderr.readline()
    assert json.loads(process.communicate(CLOCK.sample(2, BASE), 60)[0])["samples"] == 20001


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_program_rebuilt_since_the_capture_gives_no_names(tmp_path, options):
    program = shutil.copy(compile_program("spin_for.c"), tmp_path)
    perf_record(tmp_path / "perf.data", program, *options)
    assert share(report_folded(tmp_path / "perf.data"), "major_part") > 0.5
    shutil.copy(compile_program("spin_for.c", "-Dmajor_part=impostor"), program)
    names = leaves(report_folded(tmp_path / "perf.data"))
    assert not names & {"major_part", "impostor", "minor_part"}
