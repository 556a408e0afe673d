"""PEBS load latency, on the simulated PMU, from the ring to the dispatched values."""
import json
import math
from collections import Counter

import pytest

from harness.command import cpustall
from harness.pmu_figures import (BASE_GHZ, SOURCES, Load, golden_cove_loads, lulesh_loads,
                                 read_rows)
from harness.pmu_sim import Machine

LOADS_ONLY = """
    <Counters>
      Enable false
    </Counters>
    <Stacks>
      Enable false
    </Stacks>
    <MemLoads>
      {}
    </MemLoads>
"""
LOAD_EVENT, AUXILIARY_EVENT = 0x1cd, 0x8203
TYPE_SOFTWARE = 1


def samples(interval, instance="all-all"):
    return interval.family("memload", instance, "count").get("samples", 0)


def play(daemon, machine, loads, expected=None):
    """Returns the intervals that hold the samples, and the one after."""
    seen = len(daemon.rounds())
    machine.play_loads(loads)
    expected = len(loads) if expected is None else expected
    daemon.wait_until(lambda: sum(map(samples, daemon.rounds()[seen:])) >= expected, "the samples")
    daemon.wait_round()
    intervals = daemon.rounds()[seen:]
    assert sum(map(samples, intervals)) == expected
    return intervals


def play_in_one_interval(daemon, machine, loads):
    """Percentiles belong to one interval, so this repeats a playback that two have shared."""
    for _ in range(5):
        daemon.wait_round()
        for interval in play(daemon, machine, loads):
            if samples(interval) == len(loads):
                return interval
    pytest.fail("no playback fell within one interval")


def samples_by_instance(intervals):
    counts = Counter()
    for interval in intervals:
        for instance in interval.instances("memload"):
            counts[instance] += samples(interval, instance)
    return +counts


def start(collectd, tmp_path, model="spr", options="", plugin="", **machine_options):
    machine = Machine(tmp_path, model, **machine_options)
    return machine, collectd(plugin + LOADS_ONLY.format(options), interval=0.5,
                             **machine.options())


@pytest.mark.sanitized
@pytest.mark.parametrize("model", ["icx", "spr"])
def test_recorded_latencies_give_their_count_mean_and_percentiles(collectd, tmp_path, model):
    loads = lulesh_loads()
    machine, daemon = start(collectd, tmp_path, model, "Threshold 20\nPeriod 1009")
    interval = play_in_one_interval(daemon, machine, loads)

    exact = sorted(load.latency for load in loads)
    assert len(exact) == 15676
    latency = interval.family("memload", "all-all", "latency")
    for name, quantile in [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1)]:
        expected = exact[math.ceil(quantile * len(exact)) - 1]
        assert latency[f"{name}_cycles"] == pytest.approx(expected, rel=0.02)
    totals = interval.family("memload_hist", "all-all")
    assert totals["sum"] * len(exact) == sum(exact) * totals["inf"]
    buckets = interval.family("memload", "all-all", "bucket")
    assert buckets["000032"] == 1009 * sum(24 < value <= 32 for value in exact)
    assert sum(buckets.values()) == 1009 * len(exact)
    slow = interval.family("memload", "all-all", "count")["slow_samples"]
    assert slow == sum(value > 1000 for value in exact) > 0
    health = interval.family("health")
    assert (health["memloads"], health["memload_threshold_cycles"], health["memload_period"]) == (
        1, 20, 1009)


def test_every_source_of_ice_lake_and_sapphire_rapids_is_named(collectd, tmp_path):
    names = ["other", "l1", "lfb", "l2", "l3", "l3", "l3", "hitm", "pmem", "pmem", "dram",
             "remote_dram", "remote_cache", "remote_hitm", "other", "other"]
    rows = read_rows("data-src-icx-spr-derived.csv")
    assert len(rows) == len(names)
    # Row N is played 2^N times in all, so that each count says which rows went into it.
    loads, expected = [], Counter()
    for number, (row, name) in enumerate(zip(rows, names)):
        for column in ("data_src", "data_src_stlb_miss"):
            loads += [Load(100, int(row[column], 16))] * 2 ** (number % 10)
            expected[f"{name}-all"] += 2 ** (number % 10)
    machine, daemon = start(collectd, tmp_path, plugin="ReportBySocket false")
    assert samples_by_instance(play(daemon, machine, loads)) == {**expected, "all-all": len(loads)}


@pytest.mark.parametrize("model", ["spr", "gnr"])
def test_published_samples_give_both_of_their_weights(collectd, tmp_path, model):
    loads = golden_cove_loads()
    machine, daemon = start(collectd, tmp_path, model, "Threshold 31\nPeriod 101")
    interval = play_in_one_interval(daemon, machine, loads)
    expected = {"l1": (7, 218, 5), "lfb": (2, 242, 240), "l3": (1, 120, 96)}
    for source, (count, whole, cache) in expected.items():
        latency = interval.family("memload", f"{source}-all", "latency")
        assert samples(interval, f"{source}-all") == count
        assert (latency["max_cycles"], latency["cache_max_cycles"]) == (whole, cache)
        assert "p99_cycles" not in latency
    leaders = [event for event in machine.open_events() if event.config == AUXILIARY_EVENT]
    assert len(leaders) == (4 if model == "spr" else 0)


def test_a_kernel_without_the_weight_structure_gives_the_plain_weight(collectd, tmp_path):
    machine, daemon = start(collectd, tmp_path, "icx", weight_struct=False)
    interval = play_in_one_interval(daemon, machine, [Load(300)] * 10)
    assert interval.family("memload", "dram-all", "latency").keys() == {
        "p50_cycles", "p90_cycles", "max_cycles"}
    assert interval.family("memload", "dram-all", "latency")["max_cycles"] == 300


def test_a_kernel_without_cgroups_in_samples_still_gives_both_weights(collectd, cgroup, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.lack_cgroups_in_samples()
    daemon = collectd(f'Cgroup "{cgroup.path}"' + LOADS_ONLY.format(""), interval=0.25,
                      **machine.options())
    [interval] = filter(samples, play(daemon, machine, [Load(300, cache_latency=100)]))
    latency = interval.family("memload", "dram-all", "latency")
    assert (latency["max_cycles"], latency["cache_max_cycles"]) == (300, 100)


@pytest.mark.sanitized
@pytest.mark.threads
def test_loads_go_to_their_socket_cpu_and_cgroups(collectd, tmp_path, cgroup):
    outer = cgroup.child("outer")
    inner = outer.child("inner")
    machine, daemon = start(collectd, tmp_path, cpus=4, sockets=2, plugin=f"""
        ReportByCpu true
        Cgroup "{outer.path}"
        Cgroup "{inner.path}"
    """)
    daemon.wait_round()
    born_later = inner.child("later")
    owners = [cgroup, outer, inner, born_later]
    sockets = Counter()
    loads = []
    for cpu, owner in enumerate(owners):
        loads += [Load(200, "dram", cpu=cpu, cgroup_id=owner.directory.stat().st_ino)] * 2 ** cpu
        sockets[f"dram-socket-{machine.cpus[cpu].socket}"] += 2 ** cpu
    counts = samples_by_instance(play(daemon, machine, loads + [Load(50, "l2", cpu=0)]))

    assert [counts[f"dram-cpu-{cpu}"] for cpu in range(4)] == [1, 2, 4, 8]
    assert len(sockets) == 2 and all(counts[name] == count for name, count in sockets.items())
    assert sorted((("inner" in name), count) for name, count in counts.items()
                  if name.startswith("dram-cgroup-")) == [(False, 14), (True, 12)]
    assert [name for name in counts if name.startswith("l2-")] == ["l2-all"]


@pytest.mark.sanitized
def test_what_is_left_out_is_counted(collectd, tmp_path):
    machine, daemon = start(collectd, tmp_path)
    machine.play_lost(7)
    machine.play_lost(2, by_hardware=True)
    machine.play_throttle()
    store = 0x10268100144
    last = play(daemon, machine, [Load(500, store)] * 3 + [Load(100)], expected=1)[-1]
    drops = last.family("drops")
    assert (drops["lost_samples"], drops["throttles"], drops["weightless_loads"]) == (9, 1, 3)
    assert last.family("memload", "dram-all", "count") == {
        "samples": 0, "slow_samples": 0, "stlb_miss_samples": 0, "locked_samples": 0}
    assert last.family("memload", "dram-all", "latency") == {}


def start_idle(collectd, directory, **machine_options):
    """With counters, whose cycles say exactly how long the CPUs were busy."""
    machine = Machine(directory, "spr", **machine_options)
    machine.set_busy(0)
    daemon = collectd("MaxCpuPercent 100\nReportBySocket false\n<Stacks>\nEnable false\n</Stacks>",
                      **machine.options())
    return machine, daemon


def weight_over_truth(machine, daemon, loads_per_second):
    machine.set_busy(0)
    last = daemon.wait_round(lambda interval: not samples(interval), "the last samples")
    busy_seconds = last.family("events")["unhalted_cycles"] / (BASE_GHZ * 1e9)
    return last.family("memload_hist", "all-all")["inf"] / (busy_seconds * loads_per_second)


def periods(daemon):
    return [interval.family("health")["memload_period"] for interval in daemon.rounds()]


def test_a_flood_of_loads_lengthens_the_period_and_leaves_the_distribution(collectd, tmp_path):
    machine, daemon = start_idle(collectd, tmp_path)
    machine.stream_loads([Load(64, "l3")] * 9 + [Load(512)], per_second=2e7)
    daemon.wait_round()
    machine.set_busy(1)
    daemon.wait_round(lambda interval: interval.family("health")["memload_period"] > 20000)
    daemon.wait_round()
    # The weights add up to the loads that were made, not to the samples.
    assert weight_over_truth(machine, daemon, 2e7) == pytest.approx(1, abs=0.03)
    buckets = sum((Counter(interval.family("memload", "all-all", "bucket"))
                   for interval in daemon.rounds()), Counter())
    assert buckets["000512"] / sum(buckets.values()) == pytest.approx(0.1, abs=0.01)
    assert len({event.period for event in machine.open_events() if event.config == LOAD_EVENT}) == 1


def test_under_a_constant_load_the_period_settles_on_hosts_of_any_size(collectd, tmp_path):
    wanted_samples = {2: 1000, 64: 10000, 224: 10000}
    hosts = {cpus: start_idle(collectd, tmp_path / str(cpus), cpus=cpus) for cpus in wanted_samples}
    first = {}
    for cpus, (machine, daemon) in hosts.items():
        machine.stream_loads([Load(300)], per_second=1e6)
        daemon.wait_round()
        first[cpus] = len(daemon.rounds())
        machine.set_busy(1)

    for cpus, (machine, daemon) in hosts.items():
        fitting = pytest.approx(1e6 * cpus / wanted_samples[cpus], rel=0.2)
        # The period is looked at every 5 s, so this sees it kept twice.
        daemon.wait_until(lambda: periods(daemon)[-11:] == [fitting] * 11, "a steady period")
        assert len(periods(daemon)) - 11 - first[cpus] <= 30, periods(daemon)
        assert max(map(samples, daemon.rounds())) < 4 * wanted_samples[cpus]
        assert weight_over_truth(machine, daemon, 1e6) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("target", ["host", "cgroup", "pid"])
def test_loads_missed_while_multiplexed_are_made_up_for(collectd, spawn, cgroup, tmp_path, target):
    argument = {"host": "", "cgroup": f'"{cgroup.path}"', "pid": spawn(["sleep", "600"]).pid}
    machine = Machine(tmp_path, "spr", cpus=2)
    machine.set_running(0.25)
    daemon = collectd(f'Target "{target}" {argument[target]}\n<MemLoads>\nPeriod 1009\n</MemLoads>',
                      interval=0.25, **machine.options())
    daemon.wait_until(lambda: len(daemon.rounds()) >= 2, "the coverage to be known")
    last = play(daemon, machine, [Load(100)] * 10)[-1]
    assert last.family("memload_hist", "all-all")["inf"] == pytest.approx(10 * 1009 * 4, rel=0.01)


def test_a_load_sampler_that_gets_no_counter_says_so(collectd, tmp_path):
    machine, daemon = start(collectd, tmp_path)
    machine.hold_counters(8)
    daemon.wait_round(lambda interval: interval.family("health")["memloads"] == 0)
    assert len(daemon.messages("next to no time on the PMU")) == 1
    machine.hold_counters(0)
    daemon.wait_round(lambda interval: interval.family("health")["memloads"] == 1)


@pytest.mark.parametrize("model", ["spr", "icx"])
def test_a_commands_loads_are_sampled_beside_the_daemon(collectd, tmp_path, model):
    ours, theirs = (Machine(tmp_path / name, model, cpus=2) for name in ["daemon", "command"])
    collectd("", interval=0.25, **ours.options()).wait_round()
    theirs.share_with([event for event in ours.open_events() if event.type != TYPE_SOFTWARE])
    theirs.play_loads([Load(300)] * 10)
    report = cpustall("run", "--format", "json", "--event", "cpu", "sleep", "0.5", machine=theirs)
    assert json.loads(report.stdout)["samples"] >= 10


def test_sampling_resumes_on_a_cpu_that_was_briefly_offline(collectd, tmp_path):
    machine, daemon = start(collectd, tmp_path, plugin="ReportByCpu true")
    daemon.wait_round()
    machine.set_online([2], False)
    machine.set_online([2], True)
    daemon.wait_round()
    daemon.wait_round()
    counts = samples_by_instance(play(daemon, machine, [Load(100, cpu=2)] * 5))
    assert counts["all-cpu-2"] == 5


def test_only_the_cores_that_have_the_event_are_sampled(collectd, tmp_path):
    machine, daemon = start(collectd, tmp_path, "hybrid", plugin='Cpus "1-7"', cpus=8)
    assert daemon.wait_round().family("health")["memloads"] == 1
    performance_cores = {cpu.number for cpu in machine.cpus if cpu.pmu == 0} - {0}
    assert {event.cpu for event in machine.open_events()} == performance_cores != set()


def test_loads_that_missed_the_stlb_or_were_locked_are_counted(collectd, tmp_path):
    def marked(source, missed_stlb=False, locked=False):
        """As pebs_set_tlb_lock in the kernel's intel/ds.c."""
        tlb = 0x04 | 0x10 if missed_stlb else 0x02 | 0x08 | 0x10
        return Load(300, SOURCES[source] & ~(0x7f << 26) | tlb << 26 | locked << 25, cpu=0)
    machine, daemon = start(collectd, tmp_path, plugin="ReportByCpu true")
    daemon.wait_round()
    intervals = play(daemon, machine, [
        *[marked("dram", missed_stlb=True)] * 5, *[marked("hitm", locked=True)] * 3,
        marked("dram", missed_stlb=True, locked=True), *[marked("l3")] * 7])

    def counts(name):
        found = Counter()
        for interval in intervals:
            found.update({key[1]: value for key, value in interval.items() if key[3] == name})
        return dict(found)
    assert counts("stlb_miss_samples") == {"all-all": 6, "all-socket-0": 6, "dram-all": 6,
                                           "remote_dram-all": 0}
    assert counts("locked_samples") == {"all-all": 4, "all-socket-0": 4, "dram-all": 1,
                                        "remote_dram-all": 0}
