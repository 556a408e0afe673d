"""Inlined calls and source lines in reports, and where their debug files are found."""
import contextlib
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from collections import Counter

import pytest

from harness.command import cpustall, parse_folded, report_folded, report_json, share
from harness.go_programs import go_command, go_environment, marked_line
from harness.page import page_data
from harness.paths import SOURCE
from harness.processes import wait_for
from harness.profiles import samples_so_far
from harness.programs import compile_program
from harness.snapshots import Snapshot

INLINED = SOURCE / "tests/system/programs/inlined.cc"
TOTAL = "shop::Cart<300000>::total"
CALLS = ("shop::serve", "shop::checkout", TOTAL)


def output(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


def build(*flags, compiler="g++"):
    return compile_program(INLINED, "-Wl,--build-id", *flags, compiler=compiler)


def build_id(program):
    return re.search(r"Build ID: (\w+)", output("readelf", "-n", program))[1]


def addresses_in(program, function):
    code = output("objdump", "-dC", "--no-show-raw-insn", program)
    body = code.split(f" <{function}>:\n")[1].split("\n\n")[0]
    return [int(address, 16) for address in re.findall(r"^ +(\w+):", body, re.M)]


def hot_frame(program, path=None, name="shop::serve"):
    """An instruction that binutils places in the larger of the two loops."""
    address = next(address for address in addresses_in(program, "shop::serve()")
                   if "checkout" in output("addr2line", "-fie", program, hex(address))
                   and "total" in output("addr2line", "-fe", program, hex(address)))
    return (name, str(path or program), build_id(program), "user", address)


def snapshot_of(tmp_path, *frames):
    made = Snapshot()
    for frame in frames:
        made.stack(["main", frame], 1)
    return made.save(tmp_path / "snapshot")


def split(tmp_path, *flags):
    """A stripped program, its debug file, and a snapshot of it."""
    whole, program, debug = build(*flags), tmp_path / "program", tmp_path / "kept.debug"
    output("objcopy", "--only-keep-debug", whole, debug)
    output("objcopy", "--strip-all", whole, program)
    return program, debug, snapshot_of(tmp_path, hot_frame(whole, program, "program+0x1200"))


def why_no_lines(snapshot, **options):
    missing, = report_json(snapshot, **options)["events"]["cpu"]["missing_lines"]
    assert missing["percent"] == 100
    return missing["reason"]


@pytest.mark.sanitized
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_every_instruction_has_the_calls_that_binutils_finds(compiler, tmp_path):
    program = build("-gdwarf-4", compiler=compiler)
    addresses = addresses_in(program, "shop::serve()")
    expected = Counter()
    for address in addresses:
        names = output("addr2line", "-Cfie", program, hex(address)).splitlines()[::2]
        expected["app", "main", *(name.removesuffix("()") for name in reversed(names))] += 1
    snapshot = snapshot_of(tmp_path, *[("shop::serve", str(program), build_id(program), "user",
                                        address) for address in addresses])
    assert ("app", "main", *CALLS) in expected
    assert report_folded(snapshot) == expected
    assert report_folded(snapshot, "--no-inline") == {
        ("app", "main", "shop::serve"): len(addresses)}


@pytest.mark.sanitized
def test_run_shows_inlined_functions_and_saves_the_frames_as_sampled(tmp_path):
    saved = tmp_path / "saved"
    folded = parse_folded(cpustall("run", "--format", "folded", "--save", saved, "--",
                                   build(), 400).stdout)
    assert 0.55 < share(folded, "main", "shop::dispatch", *CALLS) < 0.9
    assert report_folded(saved) == folded
    assert share(report_folded(saved, "--no-inline"), "main", "shop::serve") > 0.8
    charts = report_json(saved)["events"]["cpu"]
    line = charts["lines"][0]
    assert charts["self"][0]["function"] == line["function"] == TOTAL
    assert (line["file"], line["line"]) == (str(INLINED), marked_line(INLINED, "total"))
    assert f"programs/inlined.cc:{line['line']}  {TOTAL}" in cpustall("report", saved).stdout


def test_collectd_keeps_its_series_by_symbol_and_its_snapshots_expand(spawn, collectd):
    daemon = collectd(f'Target "pid" {spawn([build(), 600000]).pid}\nMaxCpuPercent 100\n'
                      "<Stacks>\nFrequency 999\n</Stacks>", interval=0.5)
    daemon.wait_until(lambda: samples_so_far(daemon) >= 200, "samples")
    names = {name for values in daemon.rounds()
             for name in values.family("function_self", "cpu-all")}
    assert any("serve" in name for name in names) and not any("total" in name for name in names)
    daemon.stop()
    assert share(report_folded(daemon.directory / "cpustall"), *CALLS) > 0.5


def test_pprof_marks_inlined_calls_and_has_the_line_of_each(tmp_path):
    profile = tmp_path / "profile.pb.gz"
    cpustall("report", snapshot_of(tmp_path, hot_frame(build())), "-o", profile)
    traces = output(go_command(False), "tool", "pprof", "-traces", "-lines", profile,
                    env=go_environment())
    assert re.findall(r"(shop::\S+) \S+inlined.cc:(\d+)(.*)", traces) == [
        (name, str(marked_line(INLINED, name.split("::")[-1])), mark)
        for name, mark in zip(reversed(CALLS), [" (inline)", " (inline)", ""])]


def test_a_stack_at_the_greatest_depth_keeps_its_callers(tmp_path):
    callers = [f"f{level}" for level in range(254)]
    snapshot = Snapshot().stack([*callers, hot_frame(build())], 1).save(tmp_path / "snapshot")
    assert report_folded(snapshot) == {("app", *callers, *CALLS[:2]): 1}


def test_a_timeline_follows_inlined_functions(tmp_path):
    cpustall("run", "-o", tmp_path / "report.json", "--", build(), 1300)
    cpu = json.loads((tmp_path / "report.json").read_text())["events"]["cpu"]
    row = cpu["timeline"]["functions"][0]
    assert row["function"] == TOTAL
    assert 0.55 < sum(row["rates"]) / sum(cpu["timeline"]["rates"]) < 0.9


@pytest.mark.sanitized
def test_the_page_has_inlined_calls_whenever_they_are_expanded(tmp_path):
    snapshot = Snapshot().stack([hot_frame(build())], 1).save(tmp_path / "snapshot")
    for options in [[], ["--save", tmp_path / "whole"]]:
        data = page_data(cpustall("report", snapshot, "--format", "html", *options).stdout)
        assert [data["names"][name] for name in data["paths"][2:]] == ["app", *CALLS]


def test_a_perf_capture_is_expanded_too(tmp_path):
    output("perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", 999,
           "--call-graph", "dwarf,2048", "-o", tmp_path / "perf.data", build(), 200)
    assert share(report_folded(tmp_path / "perf.data"), *CALLS) > 0.5


def test_files_of_one_name_are_told_apart(tmp_path):
    frames = []
    for number, folder in enumerate(["net/util/src", "disk/util/src"]):
        source = tmp_path / folder / "mod.cc"
        source.parent.mkdir(parents=True)
        shutil.copy(INLINED, source)
        frames.append(hot_frame(compile_program(source, f"-Wl,--build-id=0x{number:032}")))
    text = cpustall("report", snapshot_of(tmp_path, *frames)).stdout
    assert " net/util/src/mod.cc:" in text and " disk/util/src/mod.cc:" in text


@pytest.mark.sanitized
def test_a_report_says_why_lines_are_missing(tmp_path):
    program, debug, snapshot = split(tmp_path)
    assert "no debug information" in why_no_lines(snapshot)
    assert re.search(rf"No lines for 100.0% in {program}: .*no debug information",
                     cpustall("report", snapshot).stdout)
    shutil.copy(build("-O1"), program)
    assert "another build" in why_no_lines(snapshot)
    program.unlink()
    assert "not on this machine" in why_no_lines(snapshot)
    output("objcopy", "--compress-debug-sections=zstd", build(), program)
    assert ("app", "main", *CALLS) in report_folded(snapshot) or "zstd" in why_no_lines(snapshot)
    nameless = snapshot_of(tmp_path, ("shop::serve", str(program), "", "user", 0x1200))
    assert "no build-id" in why_no_lines(nameless)


def test_comparing_with_a_build_that_has_no_debug_file_warns(tmp_path):
    frame = hot_frame(build())
    before = Snapshot().stack([(*frame[:2], "ab" * 20, *frame[3:])], 1).save(tmp_path / "before")
    now = snapshot_of(tmp_path, frame)
    assert "--no-inline" in cpustall("report", now, "--diff", before).stderr
    assert not cpustall("report", now, "--diff", before, "--no-inline").stderr


def test_names_that_dwz_moved_to_a_shared_file_are_found(tmp_path):
    programs = [shutil.copy(build(level), tmp_path / f"program{level}") for level in ("-O2", "-O1")]
    frame = hot_frame(programs[0])
    output("dwz", "-m", tmp_path / "shared.debug", *programs)
    snapshot = snapshot_of(tmp_path, frame)
    assert report_folded(snapshot) == {("app", "main", *CALLS): 1}
    (tmp_path / "shared.debug").unlink()
    assert report_folded(snapshot) == {("app", "main", "shop::serve"): 1}


@pytest.mark.skipif(os.geteuid() != 0, reason="makes a mount namespace")
def test_debug_files_are_found_in_the_root_of_a_running_container(spawn, tmp_path):
    inside, private = tmp_path / "inside", tmp_path / "private"
    inside.mkdir()
    private.mkdir()
    whole = build()
    output("objcopy", "--only-keep-debug", whole, private / "program.debug")
    output("objcopy", "--strip-all", f"--add-gnu-debuglink={private}/program.debug", whole,
           private / "program")
    snapshot = snapshot_of(tmp_path, hot_frame(whole, inside / "program"))
    assert "not on this machine" in why_no_lines(snapshot)
    container = spawn(["unshare", "--mount", "sh", "-c",
                       'mount --bind "$0" "$1" && exec "$1"/program 0 wait', private, inside],
                      stdout=subprocess.PIPE)
    assert container.stdout.readline() == b"done\n"
    assert report_folded(snapshot) == {("app", "main", *CALLS): 1}


@contextlib.contextmanager
def debuginfod(files):
    """Yields its address and the list of the paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = files[self.path].read_bytes() if self.path in files else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def asking(url, cache):
    return {"env": {**os.environ, "DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(cache),
                    "no_proxy": "127.0.0.1"}}


def test_the_command_asks_debuginfod_for_what_is_not_here(tmp_path):
    program, debug, snapshot = split(tmp_path)
    path = f"/buildid/{build_id(program)}/debuginfo"
    with debuginfod({path: debug}) as (url, asked):
        found = report_folded(snapshot, **asking(url, tmp_path / "cache"))
        assert (found, asked) == ({("app", "main", *CALLS): 1}, [path])
        report_folded(snapshot_of(tmp_path, hot_frame(build())), **asking(url, tmp_path / "other"))
        assert asked == [path]
    snapshot = split(tmp_path)[2]
    with debuginfod({path: build("-O1")}) as (url, _):
        assert "debuginfod has none" in why_no_lines(snapshot, **asking(url, tmp_path / "wrong"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert "refused" in why_no_lines(snapshot, **asking(url, tmp_path / "down"))


def test_collectd_never_asks_debuginfod(spawn, collectd, tmp_path):
    program, debug, _ = split(tmp_path)
    with debuginfod({f"/buildid/{build_id(program)}/debuginfo": debug}) as (url, asked):
        daemon = collectd(f'Target "pid" {spawn([program, 600000]).pid}', interval=0.5,
                          wrapper=["env", f"DEBUGINFOD_URLS={url}", "no_proxy=127.0.0.1"])
        wait_for(lambda: samples_so_far(daemon) >= 5, "samples")
        daemon.stop()
        assert asked == []
