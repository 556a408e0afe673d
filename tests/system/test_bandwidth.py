"""Memory bandwidth, on simulated memory controllers."""
import errno
import json
import re
import subprocess

import pytest

from harness import intel
from harness.command import cpustall
from harness.counting import count, fresh
from harness.paths import recorded
from harness.pmu_figures import read_rows
from harness.pmu_sim import Machine
from harness.pmu_uncore import DESIGNS, FIRST_TYPE, Controllers

LINE = 64
OPENING = (0, 0)  # the burst before the first read, which counting starts from
SWEPT_LINES = 4 * (256 << 20) // LINE


def totals(values, scope="all"):
    return values.family("bandwidth", scope, "total_bytes")


def measured(daemon, scope="all"):
    return daemon.wait_round(lambda values: totals(values, scope), f"bandwidth of {scope}")


def wait_rates(daemon, expected):
    """Bytes a second, as (read, write) by scope, the way a database would work them out.

    A timestamp is late when collectd is held up, which a longer span makes up for.
    """
    wanted = {(scope, name): rate for scope, rates in expected.items()
              for name, rate in zip(["read", "write"], rates)}
    first = daemon.wait_round(lambda values: values.instances("bandwidth") == set(expected),
                              f"bandwidth of just {list(expected)}")

    def agrees(last):
        found = {(scope, name): (total - totals(first, scope)[name]) / (last.time - first.time)
                 for scope in last.instances("bandwidth")
                 for name, total in totals(last, scope).items()}
        return found == pytest.approx(wanted, rel=0.01)
    return daemon.wait_round(agrees, f"{expected} bytes a second")


def wait_health(daemon, state):
    return daemon.wait_round(lambda values: values.family("health").get("bandwidth") == state,
                             f"health {state}")


def two_sockets(directory, model="spr", channels=4, **options):
    """Each channel reads a million lines a second, and writes half as many."""
    machine = Machine(directory, model, cpus=4, sockets=2, **options)
    controllers = Controllers(machine, model, channels)
    controllers.set_rates(1e6, 5e5)
    return machine, controllers


def moved_by(channels):
    return channels * 1e6 * LINE, channels * 5e5 * LINE


BOTH_SOCKETS = {"all": moved_by(8), "socket-0": moved_by(4), "socket-1": moved_by(4)}


def uncore_events(events):
    return [event for event in events if event.type >= FIRST_TYPE]


def finding(machine, *arguments):
    output = cpustall("doctor", "--json", *arguments, machine=machine).stdout
    return json.loads(output)["signals"]["bandwidth"]


@pytest.mark.parametrize("model", [
    "icx", "spr", "emr", pytest.param("gnr", marks=pytest.mark.sanitized), "zen4", "zen5"])
def test_each_channel_counts_once_for_its_socket(collectd, tmp_path, model):
    machine, controllers = two_sockets(tmp_path, model, nodes=4)
    controllers.set_rates(3e6, 0, sockets=[1])
    controllers.set_rates(0, 0, channels=[2])
    daemon = count(collectd, machine, inner="ExcludeGuest true")
    values = wait_rates(daemon, {"all": (12e6 * LINE, 1.5e6 * LINE), "socket-0": moved_by(3),
                                 "socket-1": (9e6 * LINE, 0)})
    assert values.family("health")["bandwidth"] == 1
    opened = uncore_events(machine.calls("open"))
    assert len(opened) == 8 * len(DESIGNS[model].read + DESIGNS[model].write)
    assert {event.type for event in opened} == set(controllers.types.values())


@pytest.mark.parametrize("model", ["icx", "spr", "emr", "gnr"])
def test_the_simulators_codes_are_those_of_intels_metrics(model):
    def load(kind):
        return json.loads(recorded(f"intel/{intel.FILES[model]}_{kind}.json").read_text())
    events = {event["EventName"]: event for event in load("uncore")["Events"]}
    metrics = {metric["MetricName"]: metric for metric in load("metrics")["Metrics"]}
    for direction in ["read", "write"]:
        used = [events[event["Name"]]
                for event in metrics[f"memory_bandwidth_{direction}"]["Events"]]
        assert getattr(DESIGNS[model], direction) == tuple(
            int(event["EventCode"], 16) | int(event["UMask"], 16) << 8 for event in used)


def first_intervals(daemon, wanted):
    def found():
        return [values for values in daemon.rounds() if totals(values)]
    daemon.wait_until(lambda: len(found()) >= wanted, "the played intervals")
    return found()


def test_the_published_zen_4_run_comes_out_within_half_a_percent(collectd, tmp_path):
    rows = [row for row in read_rows("uncore-published.csv") if row["run"] == "zen4-loaded"]
    reads, writes = ([row for row in rows if row["event"].endswith(end)] for end in ["rd", "wr"])
    machine = Machine(tmp_path, "zen4", cpus=2)
    bursts = [(int(read["count"]), int(write["count"])) for read, write in zip(reads, writes)]
    Controllers(machine, "zen4", 12).play_bursts([OPENING, *bursts])
    intervals = first_intervals(count(collectd, machine, "ReportBySocket false"), 2)
    assert intervals[0].instances("bandwidth") == {"all"}
    for name, published in [("read", reads), ("write", writes)]:
        sent = [0, *(totals(values)[name] for values in intervals)]
        assert [(after - before) / float(row["seconds"]) / 1e6
                for before, after, row in zip(sent, sent[1:], published)] == pytest.approx(
            [float(row["printed_mb_per_s"]) for row in published], rel=0.005)


def test_the_published_run_with_empty_channels_comes_out_within_half_a_percent(collectd, tmp_path):
    """It is from Skylake-SP, and is played on Ice Lake-SP. Its figures are read plus write."""
    rows = [row for row in read_rows("uncore-published.csv") if row["run"] == "skx-idle"]
    machine = Machine(tmp_path, "icx", cpus=4, sockets=2)
    controllers, printed = Controllers(machine, "icx", 6), [0.0, 0.0]
    for read, write in zip(rows[::2], rows[1::2]):
        channel, cpu = map(int, re.findall(r"\d+", read["where"]))
        controllers.play_bursts([OPENING, (int(read["count"]), int(write["count"]))],
                                sockets=[cpu // 18], channels=[channel])
        printed[cpu // 18] += float(write["printed_mb_per_s"].split()[0])
    [values] = first_intervals(count(collectd, machine), 1)
    assert [sum(totals(values, scope).values()) / float(rows[0]["seconds"]) / 1e6
            for scope in ["socket-0", "socket-1"]] == pytest.approx(printed, rel=0.005)


@pytest.mark.sanitized
@pytest.mark.parametrize("model", ["spr", "zen4"])
def test_it_follows_cpus_and_sockets_that_come_and_go(collectd, tmp_path, model):
    machine, _ = two_sockets(tmp_path, model)
    daemon = count(collectd, machine)
    measured(daemon)
    machine.set_online([2], False)
    fresh(daemon)
    wait_rates(daemon, BOTH_SOCKETS)
    machine.set_online([3], False)
    wait_rates(daemon, {"all": moved_by(4), "socket-0": moved_by(4)})
    machine.set_online([2, 3], True)
    assert wait_rates(daemon, BOTH_SOCKETS).family("health")["bandwidth"] == 1
    assert len(uncore_events(machine.open_events())) == 16
    reads = [totals(values)["read"] for values in daemon.rounds() if totals(values)]
    assert reads == sorted(reads)


@pytest.mark.sanitized
def test_what_stands_in_the_way_is_a_gap_with_a_reason(collectd, tmp_path):
    machine, controllers = two_sockets(tmp_path)
    machine.refuse(errno.EACCES, cpus=[2])
    daemon = count(collectd, machine, 'Cpus "0,3"')
    assert not wait_health(daemon, 0).instances("bandwidth")
    assert not uncore_events(machine.open_events())
    assert daemon.messages("bandwidth not working: perf_event_open: Permission denied")
    machine.refuse(0)
    controllers.set_running(0.25, channels=[1])
    fresh(daemon)
    wait_rates(daemon, BOTH_SOCKETS)

    controllers.set_running(0, sockets=[1], channels=[1])
    assert wait_health(daemon, 0).instances("bandwidth") == {"socket-0"}
    assert daemon.messages("another program holds the counters of the memory controllers")
    controllers.set_running(1)
    controllers.set_rates(0, 0, sockets=[1])
    fresh(daemon)
    wait_rates(daemon, {"all": moved_by(4), "socket-0": moved_by(4), "socket-1": (0, 0)})

    controllers.set_rates(0, 0)
    assert not wait_health(daemon, 0).instances("bandwidth")
    assert daemon.messages("no memory controller counts any read")


def test_a_counter_that_another_program_resets_makes_no_spike(collectd, tmp_path):
    machine, controllers = two_sockets(tmp_path)
    # The kernel takes the reset for a wrap of 48 bits. On reopening, the burst is played again.
    controllers.play_bursts([OPENING, (2**48 - 1e6, 0)], sockets=[1], channels=[3])
    daemon = count(collectd, machine)
    values = wait_health(daemon, 0)
    assert values.instances("bandwidth") == {"socket-0"}
    assert values.family("drops")["implausible_counts"] > 0
    controllers.play_bursts([OPENING, (0, 0)])
    assert totals(measured(daemon))["read"] < 2**40


def test_a_driver_that_is_loaded_later_is_found(collectd, tmp_path):
    machine = Machine(tmp_path, "zen4")
    daemon = count(collectd, machine)
    assert "bandwidth" not in daemon.wait_round().family("health")
    assert daemon.messages("modprobe amd_uncore")
    Controllers(machine, "zen4", 1).set_rates(1e6, 5e5)
    fresh(daemon)
    wait_rates(daemon, {"all": moved_by(1), "socket-0": moved_by(1)})


def test_looking_for_absent_controllers_reads_no_file_of_a_cpu(collectd, tmp_path):
    machine = Machine(tmp_path, "zen4")
    daemon = count(collectd, machine)
    daemon.wait_round()
    machine.tree.write("cpu/cpu0/topology/physical_package_id", "unreadable")
    fresh(daemon)
    assert "bandwidth" not in daemon.wait_round().family("health")
    assert not daemon.messages("cannot list the memory controllers")


@pytest.mark.parametrize("setting, expected", [
    ("", {"socket-0": moved_by(1)}),
    ('Cpus "1"', {"all": moved_by(1), "socket-0": moved_by(1)}),
    ('Cpus "1-2"', {"all": moved_by(2), "socket-0": moved_by(1), "socket-1": moved_by(1)})])
def test_an_isolated_cpu_is_interrupted_only_if_cpus_names_it(collectd, tmp_path, setting,
                                                              expected):
    machine, _ = two_sockets(tmp_path, channels=1, isolated=[2])
    daemon = count(collectd, machine, setting)
    wait_rates(daemon, expected)
    assert any(event.cpu == 2 for event in machine.calls("open")) == ("socket-1" in expected)
    assert bool(daemon.messages("on CPU 2, which is isolated")) == (not setting)


@pytest.mark.parametrize("block, reason", [
    ("<Counters>\nReportBandwidth false\n</Counters>", "ReportBandwidth"),
    ("<Counters>\nEnable false\n</Counters>", "ReportBandwidth"),
    ('Target "pid" {pid}', 'needs Target "host"')])
def test_it_opens_nothing_when_it_is_off(tmp_path, spawn, block, reason):
    machine, _ = two_sockets(tmp_path)
    config = tmp_path / "collectd.conf"
    config.write_text(f"<Plugin cpustall>\n{block.format(pid=spawn(['sleep', '60']).pid)}\n"
                      "<Probe>\nEnable false\n</Probe>\n</Plugin>\n")
    found = finding(machine, "--config", config)
    assert found["state"] == "off" and reason in found["reason"]
    assert not uncore_events(machine.calls("open"))


@pytest.mark.parametrize("model, guest, reason", [
    ("spr", True, "virtual machine"), ("skx", False, "known only for"),
    ("zen3", False, "known only for"), ("icd", False, "lists no uncore_imc")])
def test_doctor_says_why_there_is_none(tmp_path, model, guest, reason):
    found = finding(Machine(tmp_path, model, guest=guest))
    assert found["state"] == "unsupported" and reason in found["reason"]


def verify(machine, status):
    output = cpustall("doctor", "--json", "--verify", "bandwidth", machine=machine, status=status)
    return [check["outcome"] for check in json.loads(output.stdout)["verification"]["checks"]]


@pytest.mark.parametrize("others, read, written, outcomes", [
    pytest.param(1e3, 1, 0.9, ["passed", "passed"], marks=pytest.mark.sanitized),
    (1e3, 0.5, 2, ["failed", "failed"]),
    (5e9, 1, 1, ["skipped", "skipped"]),
    (0, 0, 0, ["failed", "failed"])])
def test_verify_holds_the_counts_to_the_bytes_moved(tmp_path, others, read, written, outcomes):
    machine, controllers = two_sockets(tmp_path, "gnr")
    controllers.set_rates(others, others)
    # They are read on opening, after setting up, and then after each pause and each sweep.
    controllers.play_bursts([OPENING, (0, 0), (0, 0), (read * SWEPT_LINES, 0), (0, 0),
                             (read * SWEPT_LINES, written * SWEPT_LINES)])
    assert verify(machine, int("passed" not in outcomes)) == outcomes


def test_verify_skips_bandwidth_in_a_guest(tmp_path):
    assert verify(Machine(tmp_path, "spr", guest=True), 1) == ["skipped", "skipped"]


def perf_stat(machine, *arguments):
    command = ["perf", "stat", "-x;", *arguments, "sleep", "0.05"]
    output = subprocess.run(machine.command(command, sanitized=False), text=True, timeout=60,
                            capture_output=True, stdin=subprocess.DEVNULL).stderr
    return [line.split(";") for line in output.splitlines() if line.count(";") >= 4]


def test_perf_finds_the_same_bytes_on_the_simulator(tmp_path):
    machine, _ = two_sockets(tmp_path)
    rows = perf_stat(machine, "-a", "--no-merge", "-e", "uncore_imc/cas_count_read/")
    assert [row[1] for row in rows] == ["MiB"] * 4
    # Each PMU's running time is the sum over its two boxes.
    assert [float(row[0]) * 2**20 / int(row[3]) * 1e9 for row in rows] == pytest.approx(
        [1e6 * LINE] * 4, rel=0.005)


def test_the_simulator_has_the_kernels_traps(tmp_path):
    machine, _ = two_sockets(tmp_path)
    perf_stat(machine, "-a", "-e", "uncore_imc_0/cas_count_read/u")
    perf_stat(machine, "-a", "-e", "uncore_imc_free_running_0/event=5,umask=0xcf/")
    assert {call.result for call in uncore_events(machine.calls("open"))} == {-errno.EINVAL}
    (machine.directory / "pmus/uncore_imc_0/cpumask").write_text("0-3\n")
    perf_stat(machine, "-a", "-e", "uncore_imc_0/cas_count_read/")
    assert [call.cpu for call in uncore_events(machine.calls("open"))
            if call.result >= 0] == [0, 0, 2, 2]
