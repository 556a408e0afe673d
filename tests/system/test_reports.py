"""The formats of `cpustall report`, on snapshots whose every figure is known."""
import os
import re
import shutil
import subprocess

import pytest

from harness.command import cpustall, parse_folded
from harness.paths import BUILD, CLI, SOURCE
from harness.programs import compile_program
from harness.snapshots import (EPOCH, HOSTILE_NAMES, Snapshot, hostile, kernel, report, section,
                               service)

FORMATS = ["text", "json", "folded", "pprof", "html"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("snapshots")
    before = service(parsing=20, searching=60).stack("main;retired", 10)
    return {name: made.save(directory / name) for name, made in
            [("now", service()), ("before", before), ("hostile", hostile()), ("empty", Snapshot())]}


def shares(bars, key="function"):
    return {bar[key]: bar["percent"] for bar in bars}


@pytest.mark.sanitized
def test_text_charts_functions_by_weight_and_counts_recursion_once(files):
    text = report(files["now"], "text")
    assert "132 samples, 3 lost" in text
    assert "Event cpu: 99 samples, 100 ms of CPU; 1.0% with cut stacks; 1.0% in stacks" in text
    assert [row[1:] for row in section(text, "By function (self)")] == [
        ["60.0%", "60", "app", "parse"], ["30.0%", "30", "app", "search"],
        ["5.0%", "5", "app", "sys_write"], ["2.0%", "1", "app", "deeper"],
        ["2.0%", "2", "db", "compact"]]
    assert [row[1::3] for row in section(text, "(total, with callees)")[:4]] == [
        ["95.0%", "main"], ["90.0%", "serve"], ["60.0%", "parse"], ["30.0%", "search"]]
    assert section(text, "wait longest for memory") == [["90.0%", "9", "search"],
                                                        ["10.0%", "20", "parse"]]
    assert [row[1:] for row in section(text, "By task")] == [["60.0%", "60", "web.request"],
                                                             ["30.0%", "30", "web.query"]]
    parse, search = re.findall(r"% ([#█]+) +\d+  app  (?:parse|search)", text)[:2]
    assert len(parse) == 2 * len(search)


def test_text_has_singulars_and_says_why_topdown_is_missing(tmp_path):
    one = Snapshot().stack("main", 1, event="faults", period=1).save(tmp_path / "one")
    text = report(one, "text")
    assert "\n1 sample, 0 lost" in text and "Event faults: 1 sample of 1 event\n" in text
    assert "not measured\n  the recording has no top-down counters" in text


def test_text_shows_each_latency_with_its_bias_and_histogram(files):
    text = report(files["now"], "text")
    assert "those over 30 cycles, one in 10007" in text
    assert [row[:2] + row[-1:] for row in section(text, "Load latency, in cycles")[2:]] == [
        ["all", "29", "1500"], ["l2", "20", "60"], ["dram", "9", "1500"], ["socket-1", "6", "256"]]
    assert section(text, "  dram (this node's memory)\n") == [
        ["<=", "256", "66.7%"], ["<=", "512", "11.1%"], ["<=", "1024", "11.1%"],
        ["<=", "2048", "11.1%"]]
    assert " ".join(section(text, "Memory probe")[1]).startswith("local-node-0 100 120 ns 120 ns")
    assert section(text, "Task latency")[1][-2:] == ["150", "ms"]
    assert section(text, "Load latency by task")[1][:2] == ["web.query", "9"]


@pytest.mark.parametrize("level_1, level_2, causes, reading", [
    ((10, 5, 60, 25), {"memory_bound": 45, "core_bound": 15}, {},
     r"Mainly backend bound \(60%\) > memory bound \(45%\): [^;]*$"),
    ((40, 16, 21, 23), {"fetch_latency": 30, "fetch_bandwidth": 10}, {"icache": 6, "itlb": 9},
     r"Mainly frontend bound \(40%\) > fetch latency \(30%\) > iTLB misses \(9%\): .*"
     r"; also bad speculation \(16%\) and backend bound \(21%\)\.$"),
    ((18, 2, 15, 65), {"fetch_latency": 9}, {"icache": 8}, r"Mainly frontend bound \(18%\): "),
    ((15, 15, 20, 50), {"fetch_latency": 14}, {}, "No category"),
    ((2, 2, 21, 75), {}, {}, r"Mainly backend bound \(21%\): .*; also retiring \(75%\)"),
    ((10, 10, 15, 65), {"heavy_operations": 11, "light_operations": 54}, {},
     r"Mainly retiring \(65%\) > heavy operations \(11%\)"),
])
def test_the_reading_follows_intels_thresholds(tmp_path, level_1, level_2, causes, reading):
    names = ["frontend_bound", "bad_speculation", "backend_bound", "retiring"]
    made = Snapshot().count("topdown", **dict(zip(names, level_1)))
    path = made.count("topdown_l2", **level_2).count("frontend", **causes).save(tmp_path / "s")
    said = report(path, "json")["reading"]
    assert re.match(reading, said)
    assert f"\n  {said}\n" in report(path, "text")


def test_json_has_the_documented_figures(files):
    result = report(files["now"], "json")
    assert (result["samples"], result["lost"], result["ipc"]) == (132, 3, 1.5)
    assert result["start_ns"] == EPOCH * 10**9
    assert result["topdown"]["memory_bound"] == {"level": 2, "percent": 39, "threshold": 20,
                                                 "flagged": True}
    dram = result["memloads"]["dram"]
    assert (dram["samples"], dram["sum"], dram["max"]) == (9, 4136, 1500)
    assert (dram["p50"], dram["p99"]) == pytest.approx((256, 1500), rel=0.02)
    assert {bucket["le"]: bucket["weight"] for bucket in dram["buckets"]} == {
        256: 6, 384: 0, 512: 1, 768: 1, 1024: 0, 1536: 1}
    assert dram["scopes"]["socket-1"]["samples"] == 6
    cpu = result["events"]["cpu"]
    assert (cpu["samples"], cpu["weight"], cpu["other_samples"]) == (99, 10**8, 1)
    assert shares(cpu["processes"], "process") == {"app": 97, "db": 2}
    assert "parse" in cpustall("stack", cpu["self"][0]["hash8"], files["now"]).stdout


def test_every_json_key_is_documented(files):
    result = report(files["now"], "json", "--diff", files["before"])
    cpu, dram = result["events"]["cpu"], result["memloads"]["dram"]
    keys = {*result, *cpu, *cpu["self"][0], *dram, *dram["buckets"][0], *result["topdown"]["itlb"]}
    assert keys <= set(re.findall(r"`(\w+)`", (SOURCE / "docs/formats.md").read_text()))


def test_folded_counts_in_samples_of_the_shortest_period(files):
    assert report(files["now"], "folded").splitlines() == [
        "[other] 1", "app;[cut];deep;deeper 2", "app;main;reply;write;sys_write 5",
        "app;main;serve;parse 60", "app;main;serve;search;search;search 30", "db;main;compact 2"]
    assert report(files["now"], "folded", "--event", "page-faults") == "app;main;grow 4\n"


def test_a_task_narrows_stacks_and_task_latencies(files):
    assert report(files["now"], "folded", "--task", "web.request") == "app;main;serve;parse 60\n"
    result = report(files["now"], "json", "--task", "web.query")
    assert shares(result["events"]["cpu"]["self"]) == {"search": 100}
    assert list(result["tasks"]) == list(result["task_memloads"]) == ["web.query"]


@pytest.mark.parametrize("option, known", [("--event", "cpu, memloads, page-faults"),
                                           ("--task", "web.request, web.query")])
def test_a_wrong_choice_lists_the_right_ones(files, option, known):
    result = cpustall("report", files["now"], option, "nope", status=1)
    assert '"nope"' in result.stderr and known in result.stderr and not result.stdout


@pytest.mark.sanitized
def test_a_baseline_shows_what_grew_shrank_and_went(files):
    options = ["--diff", files["before"]]
    assert section(report(files["now"], "text", *options), "Largest changes") == [
        ["+0.400", "0.600", "60.0%", "60", "app", "parse"],
        ["-0.300", "0.300", "30.0%", "30", "app", "search"],
        ["-0.100", "0.000", "0.0%", "0", "app", "retired"]]
    folded = report(files["now"], "folded", *options).splitlines()
    assert {"app;main;serve;parse 20 60", "app;main;retired 10 0"} <= set(folded)
    result = report(files["now"], "json", "--diff", files["empty"])
    assert result["baseline"]["samples"] == 0
    assert "baseline_percent" not in result["events"]["cpu"]["self"][0]


@pytest.mark.sanitized
def test_names_stay_text(files):
    shown = set(HOSTILE_NAMES.values())
    text = report(files["hostile"], "text")
    assert all(character.isprintable() for character in text.replace("\n", ""))
    assert {row.split("  ")[-1] for row in text.splitlines()} >= shown
    result = report(files["hostile"], "json")
    assert set(result["tasks"]) == set(shares(result["events"]["cpu"]["self"])) == shown
    assert parse_folded(report(files["hostile"], "folded")) == {
        (name.replace(";", r"\x3b"),) * 3: 5 for name in shown}


@pytest.mark.sanitized
@pytest.mark.parametrize("output_format", FORMATS)
def test_an_empty_recording_reports_and_a_full_disk_fails(files, output_format):
    output = report(files["empty"], output_format)
    assert bool(output) == (output_format != "folded")
    with open("/dev/full", "wb") as full:
        result = subprocess.run([CLI, "report", files["now"], "--format", output_format],
                                stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "No space left" in result.stderr


def pprof(tmp_path, profile, *options):
    (tmp_path / "profile").write_bytes(profile)
    settings = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GOTOOLCHAIN": "local",
                "GOCACHE": str(BUILD / "go-cache")}
    result = subprocess.run(["go", "tool", "pprof", *options, tmp_path / "profile"], env=settings,
                            capture_output=True, text=True, check=True)
    return result.stdout


def pprof_top(tmp_path, profile, *options):
    """The total, and (flat, cumulative) by function."""
    output = pprof(tmp_path, profile, "-top", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(-?\d+)\w* +\S+% +\S+% +(-?\d+)\w* +\S+%  (.*)$", output, re.M)
    return (int(re.search(r"of (\d+)\w* total", output).group(1)),
            {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows})


def test_go_pprof_finds_the_same_totals(files, tmp_path):
    profile = report(files["now"], "pprof")
    total, rows = pprof_top(tmp_path, profile, "-unit=ms")
    assert total == 100
    assert {name: rows[name] for name in ["parse", "search", "main", "[cut]", "[other]"]} == {
        "parse": (60, 60), "search": (30, 30), "main": (0, 97), "[cut]": (0, 2), "[other]": (1, 1)}
    assert pprof_top(tmp_path, profile, "-sample_index=samples")[0] == 99
    assert set(pprof_top(tmp_path, profile, "-tagfocus=task=web.query")[1]) == {
        "main", "serve", "search"}
    assert pprof_top(tmp_path, report(files["now"], "pprof", "--event", "memloads"))[0] == 30000

    difference = report(files["now"], "pprof", "--diff", files["before"])
    total, rows = pprof_top(tmp_path, difference, "-unit=ms")
    assert (total, rows["parse"], rows["retired"]) == (100, (40, 40), (-10, -10))

    rows = pprof_top(tmp_path, report(files["hostile"], "pprof"), "-sample_index=samples")[1]
    assert rows == {name: (5, 5) for name in HOSTILE_NAMES.values()}
    assert "Samples:" in pprof(tmp_path, report(files["empty"], "pprof"), "-raw")


def test_pprof_is_told_which_file_is_the_program(tmp_path):
    main = ("main", "/srv/server", "", "user", 16)
    path = Snapshot().stack([main, kernel("sys_read")], 1).save(tmp_path / "snapshot")
    assert "File: server" in pprof(tmp_path, report(path, "pprof"), "-top")


def test_the_deepest_stack_keeps_its_order(tmp_path):
    frames = [f"f{(level * 37) % 256}" for level in range(256)]
    path = Snapshot().stack(frames, 3, cut=True).save(tmp_path / "deep")
    assert report(path, "folded") == ";".join(["app", "[cut]", *frames]) + " 3\n"
    traces = pprof(tmp_path, report(path, "pprof"), "-traces")
    assert re.findall(r" (f\d+)$", traces, re.M) == frames[::-1]


def frame_in(program, function):
    """A frame at the start of `function`, and the line that binutils gives for it."""
    def output(*command):
        return subprocess.check_output([*command, program], text=True)
    address = re.search(rf"^(\w+) t {function}\b", output("nm"), re.M).group(1)
    build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n")).group(1)
    line = re.search(r":(\d+)", output("addr2line", address, "-e")).group(1)
    return (function, str(program), build_id, "user", int(address, 16)), int(line)


@pytest.mark.sanitized
def test_source_lines_come_only_from_the_recorded_build(tmp_path):
    source, program = SOURCE / "packaging/sample-workload.c", tmp_path / "program"
    shutil.copy(compile_program(source, "-Wl,--build-id"), program)
    frame, line = frame_in(program, "run_query")
    path = Snapshot().stack([frame], 3).stack("elsewhere", 1).save(tmp_path / "snapshot")

    def lines():
        return [(bar["file"], bar["line"], bar["percent"])
                for bar in report(path, "json")["events"]["cpu"]["lines"]]

    assert lines() == [(str(source), line, 75)]
    assert f"sample-workload.c:{line}  run_query" in report(path, "text")
    assert f"sample-workload.c:{line}" in pprof(tmp_path, report(path, "pprof"), "-top", "-lines")

    debug = tmp_path / "program.debug"
    subprocess.run(["objcopy", "--only-keep-debug", "-R", ".debug_aranges", program, debug],
                   check=True)
    subprocess.run(["objcopy", "-g", f"--add-gnu-debuglink={debug}", program], check=True)
    assert lines() == [(str(source), line, 75)]

    rebuilt = compile_program(source, "-Wl,--build-id=0x1234567890")
    shutil.copy(rebuilt, debug)
    assert lines() == []
    shutil.copy(rebuilt, program)
    assert lines() == []
    program.unlink()
    os.mkfifo(program)
    assert lines() == []


def test_a_report_says_when_sampling_was_slowed(tmp_path):
    for minute, slowdown in enumerate([1, 5, 2]):
        made = Snapshot(EPOCH + 60 * minute, max_slowdown=slowdown).stack("main", 1)
        made.save(tmp_path / f"{minute}.json.zst")
    assert "slowed sampling up to 5 times" in report(tmp_path, "text")
    assert report(tmp_path, "json")["max_slowdown"] == 5
    assert "slowed" not in report(tmp_path / "0.json.zst", "text")
