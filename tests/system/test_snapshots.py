"""Snapshots under real collectd, and the released ones."""
import os
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.collectd import Collectd
from harness.command import cpustall, report_folded, report_json, share
from harness.paths import SOURCE
from harness.programs import compile_program, sample_workload
from harness.snapshots import EPOCH, Snapshot, hostile, load, named_stacks

RELEASED = SOURCE / "tests/system/released"


@pytest.fixture
def plugin(spawn):
    workload = spawn([sample_workload()])
    return lambda directory: f"""
        Target "pid" {workload.pid}
        ProfileDir "{directory}"
        <Stacks>
          Frequency 499
        </Stacks>"""


def snapshots_in(directory):
    return sorted(Path(directory).glob("*.json.zst"), key=lambda path: int(path.name.split("-")[3]))


def dispatched_samples(rounds):
    return sum(values.family("stack", "cpu-all", "count").get("samples", 0) for values in rounds)


def wait_for_samples(daemon, count):
    seen = len(daemon.rounds())
    daemon.wait_until(lambda: dispatched_samples(daemon.rounds()[seen:]) >= count, "samples")


def flush(daemon, directory):
    """Returns the new snapshot."""
    count = len(snapshots_in(directory))
    os.kill(daemon.pid, signal.SIGUSR1)
    return daemon.wait_until(lambda: snapshots_in(directory)[count:], "a snapshot")[0]


@pytest.mark.sanitized
@pytest.mark.threads
def test_flush_and_shutdown_write_what_was_dispatched(collectd, plugin):
    daemon = collectd(plugin("kept/profiles"), interval=0.5,
                      wrapper=["sh", "-c", 'umask 0 && exec "$@"', "sh"])
    directory = daemon.directory / "kept/profiles"
    wait_for_samples(daemon, 100)
    dispatched = dispatched_samples(daemon.rounds())
    first = load(flush(daemon, directory))
    assert first["host"] == "test"  # collectd's Hostname, as in the series
    assert (first["format"], first["version"]) == ("cpustall-snapshot", 2)
    daemon.wait_round(lambda values: values.family("health").get("profile_hours", 0) > 0)
    wait_for_samples(daemon, 100)
    daemon.stop()

    files = snapshots_in(directory)
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o600}
    assert load(files[1])["start_ns"] == pytest.approx(first["end_ns"], abs=1e6)
    assert sum(named_stacks(first).values()) >= dispatched
    written = sum(sum(named_stacks(load(path)).values()) for path in files)
    assert report_json(directory)["events"]["cpu"]["samples"] == written
    assert written >= dispatched_samples(daemon.rounds())

    folded = report_folded(directory)
    assert share(folded, "main", "accept_client", "parse_request") == pytest.approx(0.6, abs=0.2)
    lines = report_json(directory)["events"]["cpu"]["lines"]
    assert lines[0]["file"] == str(SOURCE / "packaging/sample-workload.c")


@pytest.mark.sanitized
@pytest.mark.threads
def test_flushes_within_an_interval_take_no_sample_from_its_values(collectd, spawn):
    workload = spawn(["sh", "-c", 'read -r _; "$0" 300; read -r _', compile_program("spin_for.c")],
                     stdin=subprocess.PIPE, bufsize=0)
    daemon = collectd(f'Target "pid" {workload.pid}\n<Stacks>\nFrequency 499\n</Stacks>',
                      interval=2)
    directory = daemon.directory / "cpustall"
    daemon.wait_until(lambda: daemon.messages("stacks"), "the start")
    workload.stdin.write(b"\n")
    status = Path(f"/proc/{workload.pid}/stat")
    while status.read_text().split()[15] == "0":  # The user time of ended children.
        time.sleep(0.25)  # A flush passes over a stretch of under 0.2 s.
        flush(daemon, directory)
    daemon.wait_named()
    flush(daemon, directory)
    written = report_json(directory)["events"]["cpu"]["samples"]
    assert written == dispatched_samples(daemon.rounds()) > 100


WAITS_A_MINUTE = pytest.mark.skipif(not os.environ.get("CPUSTALL_SLOW"),
                                    reason="waits a minute: set CPUSTALL_SLOW=1")


@pytest.mark.parametrize("cause", ["flush", pytest.param("timer", marks=WAITS_A_MINUTE)])
def test_a_long_interval_delays_no_snapshot(collectd, spawn, cause):
    workload = spawn(["sh", "-c", 'read -r _; exec "$0" 200', compile_program("spin_for.c")],
                     stdin=subprocess.PIPE, bufsize=0)
    daemon = collectd(f'Target "pid" {workload.pid}', interval=300)
    directory = daemon.directory / "cpustall"
    daemon.wait_until(lambda: daemon.messages("stacks"), "the start")
    workload.stdin.write(b"\n")
    workload.wait()
    time.sleep(0.25)
    if cause == "flush":
        flush(daemon, directory)
    else:
        count = len(snapshots_in(directory))
        daemon.wait_until(lambda: snapshots_in(directory)[count:], "the minute's snapshot", 120)
    assert report_json(directory)["events"]["cpu"]["samples"] > 0


def test_a_kill_damages_nothing_and_the_next_daemon_carries_on(collectd, plugin, tmp_path):
    directory = tmp_path / "profiles"
    with Collectd(tmp_path / "killed", plugin(directory), interval=0.5) as killed:
        wait_for_samples(killed, 20)
        first = flush(killed, directory)
        contents = first.read_bytes()
        wait_for_samples(killed, 20)
        os.kill(killed.pid, signal.SIGUSR1)
        killed.kill()
    (directory / ".partial").write_bytes(contents[:100])
    survivors = snapshots_in(directory)
    result = cpustall("report", directory)
    assert result.stdout and not result.stderr

    daemon = collectd(plugin(directory), interval=0.5)
    wait_for_samples(daemon, 20)
    daemon.stop()
    assert set(snapshots_in(directory)) > set(survivors) and first.read_bytes() == contents
    assert sorted(directory.iterdir()) == sorted(snapshots_in(directory))
    assert report_json(directory)["samples"] == sum(
        load(path)["samples"] for path in snapshots_in(directory))


@pytest.mark.sanitized
def test_a_full_disk_stops_no_value_and_loses_no_sample(collectd, plugin, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    mount = 'mount -t tmpfs -o size=512k tmpfs "$0" && exec "$@"'
    daemon = collectd(plugin(tmp_path / "profiles"), interval=0.5,
                      wrapper=["unshare", "--mount", "sh", "-c", mount, tmp_path])
    disk = Path(f"/proc/{daemon.pid}/root{tmp_path}")
    wait_for_samples(daemon, 20)
    first = flush(daemon, disk / "profiles")
    contents = first.read_bytes()
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(1 << 20))

    for _ in range(2):
        wait_for_samples(daemon, 20)
        os.kill(daemon.pid, signal.SIGUSR1)
    daemon.wait_round(lambda values: values.family("health")["snapshots"] == 0)
    wait_for_samples(daemon, 20)
    assert len(daemon.messages("No space left")) == 1
    assert snapshots_in(disk / "profiles") == [first] and first.read_bytes() == contents

    (disk / "filler").unlink()
    dispatched = dispatched_samples(daemon.rounds())
    flush(daemon, disk / "profiles")
    assert report_json(disk / "profiles")["events"]["cpu"]["samples"] >= dispatched
    daemon.wait_round(lambda values: values.family("health")["snapshots"] == 1)


@pytest.mark.sanitized
def test_a_range_merges_snapshots_and_names_the_damaged(tmp_path):
    for minute in range(4):
        made = Snapshot(EPOCH + 60 * minute).stack("main;work", 10**minute)
        made.count("topdown", retiring=10 * minute).save(tmp_path / f"{minute}.json.zst")
    utc = {"env": {**os.environ, "TZ": "UTC"}}
    merged = report_json(tmp_path, "--since", "2027-01-15 08:01", "--until", "2027-01-15 08:03",
                         **utc)
    assert (merged["samples"], merged["topdown"]["retiring"]["percent"]) == (110, 15)

    damaged = tmp_path / "2.json.zst"
    damaged.write_bytes(damaged.read_bytes()[:-1])
    Snapshot(version=3).save(tmp_path / "later.json.zst")
    result = cpustall("report", tmp_path, "--format", "folded")
    assert result.stdout == "app;main;work 1011\n"
    assert f"{damaged}" in result.stderr and "cut short" in result.stderr
    assert "later.json.zst" in result.stderr and "newer cpustall" in result.stderr


def test_time_that_one_host_measured_twice_is_warned_of(tmp_path):
    directory, saved = tmp_path / "profiles", tmp_path / "saved"
    directory.mkdir()
    for name, start, host in ("a", 0, "a"), ("b", 0, "b"), ("next", 60, "a"), ("late", 300, "a"):
        Snapshot(EPOCH + start, host=host).stack("f", 1).save(directory / f"{name}.json.zst")
    assert not cpustall("report", directory).stderr
    assert report_json(directory)["gap_ns"] == 180 * 10**9
    Snapshot(EPOCH + 75, host="a").stack("f", 1).save(directory / "second.json.zst")
    assert "overlap by 45 s" in cpustall("report", directory, "--save", saved).stderr
    assert "overlap by 45 s" in cpustall("report", saved).stderr


def test_the_last_minutes_leave_out_what_a_wrong_clock_dated_ahead(tmp_path):
    now = int(time.time())
    Snapshot(now - 120).stack("real", 1).save(tmp_path / "real.json.zst")
    Snapshot(now + 365 * 86400).stack("ahead", 1).save(tmp_path / "ahead.json.zst")
    result = cpustall("report", tmp_path, "--since", "1h", "--format", "folded")
    assert result.stdout == "app;real 1\n" and "dated in the future" in result.stderr
    assert len(report_folded(tmp_path, "--since", "1h", "--until", "2100-01-01")) == 2


@pytest.mark.sanitized
@pytest.mark.parametrize("version", [1, 2])
def test_a_snapshot_of_each_version_opens_whole(version):
    path = RELEASED / f"version-{version}.json.zst"
    stored, result = load(path), report_json(path)
    assert stored["version"] == version
    for key in ["host", "start_ns", "end_ns", "samples", "lost", "memload_threshold_cycles",
                "memload_period"]:
        assert result[key] == stored[key]
    for name, unit, period, samples, weight in stored["events"]:
        keys = ["unit", "shortest_period", "samples", "weight", "other_samples"]
        assert [result["events"][name][key] for key in keys] == [unit, period, samples, weight, 0]
    folded = report_folded(path)
    assert {tuple(name for name in stack if name != "[cut]"): count
            for stack, count in folded.items()} == named_stacks(stored)
    assert share(folded, "accept_client", "parse_request") == pytest.approx(0.6, abs=0.05)

    keys = {"memload": "memloads", "memload_cache": "memloads_cache", "probe": "probe"}
    assert {row[0] for row in stored["latencies"]} == set(keys)
    for kind, name, scope, number, _, *figures in stored["latencies"]:
        found = result[keys[kind]][name]
        found = found if scope == "all" else found["scopes"][f"{scope}-{number}"]
        assert [found[key] for key in ["samples", "sum", "max", "slow_samples"]] == figures[:4]
        assert found["weight"] == sum(figures[6::2])
    assert {row[0] for row in stored["counters"]} >= {"topdown", "topdown_l2", "event"}
    for family, name, total, weight in stored["counters"]:
        if family == "event":
            assert result["counts"][name] == pytest.approx(total, abs=1)
        else:
            assert result["topdown"][name]["percent"] == pytest.approx(total / weight, rel=1e-5)


def stacks_with_addresses(stored):
    stacks, path = {}, []
    for labels, samples, weight, shared, *frames in stored["stacks"]:
        rows = [stored["frames"][frame] for frame in frames]
        path = path[:shared] + [(*(stored["texts"][text] for text in row[:3]), *row[3:])
                                for row in rows]
        event, *names, cut = stored["labels"][labels][:5]
        stacks[event, cut, *(stored["texts"][name] for name in names), *path] = samples, weight
    return stacks


def test_saving_version_1_again_keeps_every_address_and_build_id(tmp_path):
    for old in RELEASED / "version-1.json.zst", hostile().save(tmp_path / "hostile"):
        cpustall("report", old, "--save", tmp_path / "new")
        assert load(tmp_path / "new")["version"] == 2
        assert stacks_with_addresses(load(tmp_path / "new")) == stacks_with_addresses(load(old))


def test_a_snapshot_that_lost_its_stacks_to_zstd_is_not_taken_for_whole():
    text = subprocess.check_output(["zstd", "-dc", RELEASED / "version-2.json.zst"])
    again = subprocess.check_output(["zstd", "-c"], input=text)
    assert "its stacks are missing" in cpustall("report", "-", input=again, status=1).stderr


def test_both_versions_merge_in_one_directory(tmp_path):
    parts = [report_folded(shutil.copy(path, tmp_path)) for path in RELEASED.glob("*.json.zst")]
    merged = report_json(tmp_path)["events"]["cpu"]
    assert set(report_folded(tmp_path)) == set().union(*parts) and len(parts) == 2
    assert merged["weight"] == sum(report_json(path)["events"]["cpu"]["weight"]
                                   for path in tmp_path.iterdir())
