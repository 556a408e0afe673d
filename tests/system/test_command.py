"""The cpustall command: its usage, where reports go, and `report`, `stack` and `check`."""
import contextlib
import json
import os
import pty
import re
import resource
import signal
import subprocess
import time

import pytest

from harness import captures as c
from harness.collectd import Collectd
from harness.command import cpustall, report_folded, report_json, share
from harness.paths import BUILD, CLI, SOURCE
from harness.processes import running, wait_for
from harness.programs import sample_workload

COMMANDS = ["doctor", "check", "report", "stack", "run", "push"]
CLOCK, FAULTS = c.Event(), c.Event("page-faults", config=2, id=2)


def write_capture(path, times_in_a=3):
    path.write_bytes(c.file_form([CLOCK, FAULTS], [
        CLOCK.exec(1, "a"), CLOCK.mmap(2, "/absent/a", 0x1000, 0x1000), FAULTS.sample(3, 0x1020),
        CLOCK.sample(4, 0x1030), *[CLOCK.sample(5, 0x1010)] * times_in_a]))
    return path


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "perf.data")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_manual_name_the_same_options(command):
    text = cpustall(command, "--help").stdout
    assert text == cpustall("help", command).stdout and command in cpustall("--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)",
                               (SOURCE / "docs/command.md").read_text(), re.M))
    manual = sections[command] + (sections["Report options"] * (command in ("report", "run")))
    documented = re.findall(r"--[a-z-]+", "\n".join(re.findall(r"^\| (`-.*?) \|", manual, re.M)))
    assert set(documented) == set(re.findall(r"(?:^  |, )(--[a-z-]+)", text, re.M))


def test_version():
    version = re.search(r"AC_INIT\(\[cpustall\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())
    assert cpustall("--version").stdout == f"cpustall {version[1]}\n"


@pytest.mark.parametrize("arguments, message", [
    ("", "Usage: cpustall COMMAND"), ("repot", "'repot' is none of"),
    ("report", "one PATH"), ("report a b", "one PATH"), ("report a --colour", "no option --colour"),
    ("report a -x", "no option -x"), ("report a --format", "--format needs a value"),
    ("report a --format svg", "text, json, folded, pprof, html or bolt, not 'svg'"),
    ("report a --since 15", "--since takes a time such as 15m"),
    ("report a --since 1m --until 2m", "ends before it begins"),
    ("report a --top -1", "--top takes a whole number"),
    ("report a --diff-since 1h", "need --diff"),
    ("report - --diff -", "only once"), ("stack", "takes a HASH8"), ("stack 1234", "eight hex"),
    ("stack 123456789", "eight hex"), ("run", "takes a COMMAND"), ("run -F 0 true", "from 1 to"),
    ("run --save - true", "--save takes a regular file"), ("check", "one FILE"),
    ("doctor memory", "only as a workload"), ("doctor --verify disk", "not 'disk'"),
])
def test_wrong_usage(arguments, message):
    result = cpustall(*arguments.split(), status=2)
    assert message in result.stderr and "--help" in result.stderr and result.stdout == ""


def test_a_missing_path_or_an_empty_directory_fails(tmp_path):
    assert "No such file" in cpustall("report", tmp_path / "absent", status=1).stderr
    assert str(tmp_path) in cpustall("report", tmp_path, status=1).stderr


def test_choice_of_event(capture):
    assert sum(report_folded(capture).values()) == 4
    assert sum(report_folded(capture, "--event", "page-faults").values()) == 1
    assert "page-faults" in cpustall("report", capture, "--event", "cycles", status=1).stderr


def test_diff_takes_a_baseline(capture, tmp_path):
    before = write_capture(tmp_path / "before.data", times_in_a=1)
    lines = cpustall("report", capture, "--diff", before, "--format", "folded").stdout.splitlines()
    assert any(line.endswith("a+0x10 1 3") for line in lines)


@pytest.mark.parametrize("name, start", [("r.json", b"{"), ("r.html", b"<!"), ("r.folded", b"a;"),
                                         ("r.pb.gz", b"\x1f\x8b"), ("r.pprof", b"\x1f\x8b"),
                                         ("R.HTML", b"<!"), ("r.htm", b"<!"),
                                         ("r.pb.gz.pb.gz", b"\x1f\x8b")])
def test_the_ending_of_the_output_chooses_the_format(capture, tmp_path, name, start):
    assert cpustall("report", capture, "-o", tmp_path / name).stdout == ""
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("name", ["r.svg", "r.PNG", "r.json.gz"])
def test_an_ending_of_another_kind_of_file_is_refused(capture, tmp_path, name):
    assert ".html" in cpustall("report", capture, "-o", tmp_path / name, status=2).stderr
    assert not (tmp_path / name).exists()
    cpustall("report", capture, "-o", tmp_path / name, "--format", "text")


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.sanitized
def test_a_failed_report_leaves_the_old_output_alone(capture, tmp_path):
    output, cut = tmp_path / "old.html", tmp_path / "cut.data"
    output.write_text("precious")
    cut.write_bytes(capture.read_bytes()[:300])
    cpustall("report", cut, "-o", output, status=1)
    cpustall("report", capture, "--event", "absent", "-o", output, status=1)
    cpustall("report", capture, "--diff", cut, "-o", output, status=1)
    cpustall("run", "-o", output, "--", tmp_path / "absent", status=1)
    assert "cannot write" in cpustall("report", capture, "-o", output, status=1,
                                      preexec_fn=limit_file_size).stderr
    assert output.read_text() == "precious"
    assert set(tmp_path.iterdir()) == {output, cut, capture}


def test_the_output_may_not_be_an_input(capture):
    before = capture.read_bytes()
    assert "would replace" in cpustall("report", capture, "-o", capture, status=2).stderr
    cpustall("report", capture, "--save", capture, status=2)
    assert capture.read_bytes() == before


def test_a_replaced_output_keeps_its_link_and_mode(capture, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    cpustall("report", capture, "-o", link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert json.loads(target.read_text())["samples"] == 5


def test_devices_are_written_in_place(capture):
    assert report_json(capture, "-o", "/dev/stdout")["samples"] == 5
    assert "No space" in cpustall("report", capture, "-o", "/dev/full", status=1).stderr


@pytest.fixture
def terminal(cleanup):
    """The end that a program writes to, and a function that returns all it has shown."""
    ours, theirs = pty.openpty()
    cleanup.callback(os.close, ours)
    cleanup.callback(os.close, theirs)
    os.set_blocking(ours, False)
    shown = bytearray()

    def read():
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(ours, 65536))
        return shown
    return theirs, read


def test_pprof_is_not_sent_to_a_terminal(capture, terminal):
    result = subprocess.run([CLI, "report", capture, "--format", "pprof"], stdout=terminal[0],
                            stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "-o" in result.stderr


FINISHED_ROUND = 68  # A record that is known, and so brings no warning.


def test_a_long_read_shows_progress_on_a_terminal(terminal, spawn):
    screen, shown = terminal
    process = spawn([CLI, "report", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                    stderr=screen)
    process.stdin.write(c.pipe_form([CLOCK], []))

    def feed():
        process.stdin.write(c.record(FINISHED_ROUND, bytes(32760)) * 32)
        return re.search(rb"read \d+ MiB", shown())
    wait_for(feed, "progress")
    process.stdin.close()
    assert process.wait(60) == 0
    wait_for(lambda: shown().endswith(b"\r\x1b[K"), "the line to be erased")


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """The ProfileDir of a collectd that has stopped, and one interval of what it sent."""
    directory = tmp_path_factory.mktemp("profiled")
    stacks = "<Stacks>\nFrequency 499\n</Stacks>"
    with (running([sample_workload()]) as workload,
          Collectd(directory, f'Target "pid" {workload.pid}\n{stacks}') as daemon):
        values = daemon.wait_round(lambda values: any(
            "parse_request" in name for name in values.family("stack", "cpu-all")))
    return directory / "cpustall", values


def test_report_on_a_profile_dir_a_snapshot_and_a_piped_snapshot(profiled):
    directory, _ = profiled
    folded = report_folded(directory, "--since", "15m")
    assert share(folded, "main", "accept_client", "parse_request") > 0.3
    snapshot = max(directory.glob("[!.]*"), key=lambda path: path.stat().st_size)
    assert report_folded("-", input=snapshot.read_bytes()) == report_folded(snapshot) != {}
    for path in directory, snapshot:
        assert "range" in cpustall("report", path, "--until", "1d", status=1).stderr
        cpustall("report", path, "--since", f"@{int(time.time()) + 99}", status=1)
        cpustall("report", path, "--diff", path, "--diff-until", "1d", status=1)


def test_a_damaged_snapshot_is_named_and_skipped(profiled, tmp_path):
    for snapshot in profiled[0].glob("[!.]*"):
        (tmp_path / snapshot.name).write_bytes(snapshot.read_bytes())
    damaged = tmp_path / re.sub(r"20\d\d", "2001", snapshot.name)
    damaged.write_bytes(snapshot.read_bytes()[:50])
    result = cpustall("report", tmp_path, "--format", "json")
    assert f"skipped {damaged}" in result.stderr
    assert json.loads(result.stdout)["samples"] == report_json(profiled[0])["samples"]


@pytest.mark.sanitized
def test_stack_finds_what_is_behind_a_series(profiled):
    directory, values = profiled
    stacks = values.family("stack", "cpu-all", "percent")
    stack = max((name for name in stacks if "parse_request" in name), key=stacks.get)
    text = cpustall("stack", stack[-8:], directory).stdout
    assert text.startswith("stack in sample_workload\n")
    assert "  main\n  accept_client\n  parse_request\n" in text
    assert cpustall("stack", f"cpustall_stack-cpu-all/percent-{stack}", directory).stdout == text
    function = next(name for name in values.family("function_total", "cpu-all")
                    if "-main-" in name)
    assert re.match(r"function in sample_workload\n  main\nself: .*\ntotal: [1-9]",
                    cpustall("stack", function[-8:].upper(), directory).stdout)
    assert "00000000" in cpustall("stack", "00000000", directory, status=1).stderr


def check(tmp_path, text, status):
    (tmp_path / "collectd.conf").write_text(text)
    return cpustall("check", tmp_path / "collectd.conf", status=status)


@pytest.mark.sanitized
def test_check(tmp_path):
    block = "<Plugin cpustall>\n  MaxSeries {}\n</Plugin>\n"
    good = check(tmp_path, "LoadPlugin cpustall\n" + block.format(500), 0)
    assert "valid" in good.stdout and good.stderr == ""
    bad = check(tmp_path, "LoadPlugin cpustall\n" + block.format('"many"'), 1)
    assert re.search(r"collectd.conf:3: .*MaxSeries.*many", bad.stderr) and bad.stdout == ""
    assert "LoadPlugin" in check(tmp_path, block.format(500), 0).stderr
    assert "neither" in check(tmp_path, "LoadPlugin cpu\n", 1).stderr
    assert "No such file" in cpustall("check", tmp_path / "absent", status=1).stderr


def test_the_man_page_is_well_formed_and_has_every_option():
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", BUILD / "cpustall.1"],
                          capture_output=True, text=True, check=True)
    assert page.stderr == "" and "`" not in page.stdout
    options = re.findall(r"`(--[a-z-]+)", (SOURCE / "docs/command.md").read_text())
    assert options and set(options) <= set(re.findall(r"--[a-z-]+", page.stdout))
