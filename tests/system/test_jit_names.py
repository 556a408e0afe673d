"""Names from perf maps and jitdump files."""
import json
import subprocess
from pathlib import Path

import pytest

from harness.command import cpustall
from harness.page import page_data
from harness.profiles import read_stacks, stop_and_read
from harness.programs import compile_program

IDLE_SCRIPT = "console.log('ready'); setInterval(() => {}, 1000)"


def forget_map(cleanup, pid):
    cleanup.callback(Path(f"/tmp/perf-{pid}.map").unlink, missing_ok=True)


@pytest.mark.sanitized
def test_doctor_names_the_flag_for_each_node_that_lacks_it(spawn, cgroup, cleanup, tmp_path):
    def start(*flags):
        node = spawn(cgroup.wrap(["node", *flags, "-e", IDLE_SCRIPT]), stdout=subprocess.PIPE,
                     cwd=tmp_path)
        forget_map(cleanup, node.pid)
        assert node.stdout.readline() == b"ready\n"
        return node.pid

    def doctor(target, *options):
        config = tmp_path / "collectd.conf"
        config.write_text(f"LoadPlugin cpustall\n<Plugin cpustall>\nTarget {target}\n"
                          "<Probe>\nEnable false\n</Probe>\n</Plugin>\n")
        return cpustall("doctor", "--config", config, *options).stdout

    def hints(target):
        return json.loads(doctor(target, "--json"))["unnamed_jits"]

    mapped, _, bare = start("--perf-basic-prof"), start("--perf-prof"), [start(), start()]
    hint, = hints(f'"cgroup" "{cgroup.path}"')
    assert (hint["runtime"], hint["processes"], hint["pid"]) == ("node", 2, min(bare))
    assert "--perf-basic-prof" in hint["remedy"]
    assert hints(f'"pid" {mapped}') == []
    assert f"pid {bare[1]} lists no compiled code" in doctor(f'"pid" {bare[1]}')


def toy_jit(*arguments):
    """It leaves its pid in the file "pid", by which its map is removed."""
    return ["sh", "-c", 'echo $$ >pid && exec "$@"', "sh", compile_program("toy_jit.c"), *arguments]


def run_jit(cleanup, tmp_path, command, *options):
    cpustall("run", "--save", "saved", *options, "--", *command, cwd=tmp_path)
    forget_map(cleanup, int((tmp_path / "pid").read_text()))
    return read_stacks(tmp_path / "saved")


def assert_all_named(stacks):
    leaves = stacks.leaves()
    assert "[jit]" not in leaves, repr(stacks)
    assert all(leaves[f"compiled_{number}"] >= 10 for number in range(4)), repr(stacks)


@pytest.mark.parametrize("listing, when, memory", [
    ("map", "before", []), ("map", "after", ["shared"]), ("dump", "after", []),
    pytest.param("dump", "before", ["shared"], marks=pytest.mark.sanitized)])
def test_code_is_named_as_its_listing_grows(listing, when, memory, cleanup, tmp_path):
    assert_all_named(run_jit(cleanup, tmp_path, toy_jit(listing, when, 60, *memory)))


def test_the_page_of_a_run_has_the_names_that_are_listed_at_exit(cleanup, tmp_path):
    stacks = run_jit(cleanup, tmp_path, toy_jit("dump", "exit", 400), "-o", "report.html")
    assert_all_named(stacks)
    names = page_data((tmp_path / "report.html").read_text())["names"]
    assert "compiled_0" in names and "[jit]" not in names


@pytest.mark.sanitized
def test_run_gives_earlier_seconds_the_names_that_are_listed_at_exit(cleanup, tmp_path):
    stacks = run_jit(cleanup, tmp_path, toy_jit("map", "exit", 400), "-o", "report.json")
    assert_all_named(stacks)
    timeline = json.loads((tmp_path / "report.json").read_text())["events"]["cpu"]["timeline"]
    first, = (row for row in timeline["functions"] if row["function"] == "compiled_0")
    assert first["rates"][0] > 0


def watch(collectd, cgroup):
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\nMaxCpuPercent 100\n'
                      "<Stacks>\nFrequency 999\n</Stacks>", interval=0.25, favoured=True)
    daemon.wait_round(lambda values: values.family("health").get("stacks") == 1)
    return daemon


@pytest.mark.parametrize("prefix", [[], ["unshare", "--pid", "--fork"]], ids=["host", "contained"])
def test_a_child_that_was_already_running_is_named_from_its_own_jitdump(prefix, spawn, collectd,
                                                                        cgroup, tmp_path):
    jit = spawn(cgroup.wrap([*prefix, *toy_jit("dump", "forked", 60)]), cwd=tmp_path,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert jit.stdout.readline() == b"forked\n"
    daemon = watch(collectd, cgroup)
    jit.stdin.write(b"\n")
    assert jit.stdout.readline() == b"ran\n"
    assert_all_named(stop_and_read(daemon))


def test_a_map_is_no_longer_read_as_root_once_its_process_has_given_that_up(spawn, collectd, cgroup,
                                                                            cleanup, tmp_path):
    daemon = watch(collectd, cgroup)
    jit = spawn(cgroup.wrap(toy_jit("map", "nobody", 300)), cwd=tmp_path, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, umask=0o077)
    forget_map(cleanup, jit.pid)
    assert jit.stdout.readline() == b"ran\n"
    for _ in range(4):
        daemon.wait_round()
    jit.communicate(b"\n")
    leaves = stop_and_read(daemon).leaves()
    assert leaves["[jit]"] >= 40 and not [name for name in leaves if name.startswith("compiled_")]


@pytest.mark.sanitized
@pytest.mark.parametrize("listing", ["map", "dump"])
def test_a_snapshot_has_the_names_that_came_intervals_later(listing, spawn, collectd, cgroup,
                                                            cleanup, tmp_path):
    daemon = watch(collectd, cgroup)
    jit = spawn(cgroup.wrap(toy_jit(listing, "input", 60)), cwd=tmp_path, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE)
    forget_map(cleanup, jit.pid)
    assert jit.stdout.readline() == b"ran\n"
    daemon.wait_named()
    assert any(name.startswith("toy_jit-_jit_-") for values in daemon.rounds()
               for name in values.family("function_self", "cpu-all"))
    jit.communicate(b"\n")
    assert_all_named(stop_and_read(daemon))


def test_node_is_named_from_its_jitdump(tmp_path):
    script = """
        function mixNumbers(x) { for (let i = 0; i < 1e5; i++) x = (x * 31 + i) % 9973; return x; }
        for (let x = 1; process.cpuUsage().user < 5e5; ) x = [x].map(mixNumbers)[0];"""
    cpustall("run", "--save", "saved", "--", "node", "--perf-prof", "-e", script, cwd=tmp_path)
    leaves = read_stacks(tmp_path / "saved").leaves()
    assert leaves.most_common(1)[0][0].startswith("mixNumbers ") and "[jit]" not in leaves
