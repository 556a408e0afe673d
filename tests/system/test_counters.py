"""Users' events, honest numbers and awkward hosts, under real collectd on a simulated PMU."""
import errno
import json
import os
import platform
import subprocess
import urllib.request
from collections import Counter

import pytest

from harness.counting import (DEFAULT_LEVEL_1, DEFAULT_LEVEL_2, INTERVAL, SOFTWARE_EVENTS,
                              assert_no_spike, count, counted, fresh, history, near, wait_metrics)
from harness.paths import SOURCE
from harness.pmu_figures import DEFAULT_TOPDOWN
from harness.pmu_sim import Machine
from harness.processes import free_port

CYCLES_PER_SECOND = 2.5e9
TYPE_SOFTWARE = 1


def health(signal, state):
    return lambda values: values.family("health").get(signal) == state


@pytest.mark.sanitized
def test_events_and_metrics_in_every_spelling(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_rates({0x3f24: 7.5e6, 0xff24: 3e7, 0x1234: 1e6, 0x4d0: 2e6})
    (tmp_path / "list.json").write_text(json.dumps(
        [{"EventName": "LISTED.EVENT", "EventCode": "0xd0", "UMask": "0x04"}]))
    daemon = count(collectd, machine, "ReportByCpu true", f"""
        Metric "l2_mpki" "1000 * L2_RQSTS.MISS / instructions"
        Metric "l2_hit_ratio" "1 - L2_RQSTS.MISS / L2_RQSTS.REFERENCES"
        Metric "listed_per_second" "LISTED.EVENT / seconds"
        Metric "nothing" "instructions / r1234:c=9"
        Event "L2_RQSTS.MISS" "L2_RQSTS:REFERENCES"
        Event "r1234"
        Event "instructions"
        Event "page-faults"
        EventList "{tmp_path}/list.json"
    """)
    values = wait_metrics(daemon, l2_mpki=2, listed_per_second=8e6)
    metrics, events = values.family("metric"), values.family("events")
    assert metrics["l2_hit_ratio"] == near(0.75, 1e-4) and "nothing" not in metrics
    assert events["L2_RQSTS_REFERENCES"] / events["L2_RQSTS_MISS"] == near(4, 1e-3)
    assert events["r1234"] > 0 and metrics["coverage_L2_RQSTS_MISS"] > 0
    assert set(values.family("events", "cpu-2")) == {
        "L2_RQSTS_MISS", "L2_RQSTS_REFERENCES", "r1234", "instructions", "page_faults"}
    assert values.family("health")["counters"] == 1
    on_one_cpu = [event for event in machine.open_events() if event.cpu == 0 and event.type == 4]
    assert len({event.config for event in on_one_cpu}) == len(on_one_cpu), "one was counted twice"
    assert len({event.leader for event in on_one_cpu if event.config in (0x3f24, 0xff24)}) == 1


@pytest.mark.sanitized
def test_each_unusable_line_is_logged_once_and_the_rest_runs(collectd, tmp_path):
    too_many = " ".join(f'"r{umask:x}24"' for umask in range(1, 6))
    daemon = count(collectd, Machine(tmp_path, "spr"), inner=f"""
        Event "L2_RQST.MISS" "branches"
        Event {too_many}
        Event "LLC-loads"
        Metric "difference" "cycles-instructions"
        EventList "{tmp_path}/absent.json"
    """)
    values = fresh(daemon)
    assert values.family("events")["branches"] > 0 and "r124" not in values.family("events")
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert (values.family("health")["counters"], values.family("health")["topdown"]) == (0, 1)
    for cause in ["nearest names are L2_RQSTS.MISS", "separate Event lines", "LLC-loads",
                  "spaces around a minus", "absent.json"]:
        assert len(daemon.messages(cause)) == 1, daemon.report()


def test_the_manuals_example_for_users_of_intel_pmu(collectd, tmp_path):
    page = (SOURCE / "docs/intel-pmu.md").read_text()
    block = page.partition("<Plugin cpustall>")[2].partition("</Plugin>")[0]
    if platform.machine() != "x86_64":
        pytest.skip("libpfm4 is built with its own architecture's tables only")
    machine = Machine(tmp_path, "icx", cpus=6)
    values = counted(collectd(block, interval=INTERVAL, **machine.options()))
    assert {"cpu_cycles", "branch_misses", "L2_RQSTS_CODE_RD_HIT"} < set(
        values.family("events", "cpu-3"))
    assert not values.family("events", "cpu-4") and values.family("health")["counters"] == 1


def test_groups_scale_by_their_own_changing_times_from_near_2_to_the_62(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", first_count=2**62 - 10**9)
    daemon = count(collectd, machine,
                   inner='Event "branches"\nMetric "ratio" "branches / instructions"')
    for branches, cycles in [(0.1, 1), (0.9, 0.2), (0.3, 0.6)]:
        machine.set_running(branches, "branches")
        machine.set_running(cycles, "cycles")
        wait_metrics(daemon, coverage_branches=branches, coverage_cycles=cycles, ratio=5 / 37.5)
    assert_no_spike(daemon, "branches", 4 * 5e8)
    assert_no_spike(daemon, "unhalted_cycles", 4 * CYCLES_PER_SECOND)


def test_one_free_counter_leaves_a_gap_and_shows_in_coverage(collectd, tmp_path):
    machine = Machine(tmp_path, "icx")
    daemon = count(collectd, machine)
    counted(daemon)
    machine.hold_counters(7)
    values = daemon.wait_round(health("topdown", 0))
    assert values.family("metric")["coverage_topdown"] < 0.01
    assert not values.family("topdown") and "slots" not in values.family("events")
    assert "frontend_stalled_cpus" not in values.family("metric")
    assert daemon.messages("gets no counters")
    machine.hold_counters(0)
    assert daemon.wait_round(health("topdown", 1)).family("topdown") == near(DEFAULT_LEVEL_1, 0.5)
    assert_no_spike(daemon, "slots", 4 * 5 * CYCLES_PER_SECOND)


@pytest.mark.parametrize("model", ["spr", "icx"])
def test_perf_stat_counts_beside_the_defaults_and_both_agree(collectd, tmp_path, model):
    (tmp_path / "perf").mkdir()
    ours, theirs = Machine(tmp_path, model, cpus=1), Machine(tmp_path / "perf", model, cpus=1)
    daemon = collectd("", interval=INTERVAL, **ours.options())
    daemon.wait_round(lambda values: all(values.family("health").get(signal) == 1
                                         for signal in ["topdown", "memloads", "stacks"]))
    theirs.share_with([event for event in ours.open_events() if event.type != TYPE_SOFTWARE])
    parts = {"fe-bound": "frontend_bound", "bad-spec": "bad_speculation",
             "be-bound": "backend_bound", "retiring": "retiring"}
    topdown = ",".join(f"cpu/topdown-{part}/" for part in parts)
    stat = ["perf", "stat", "-x;", "-a", "-e", f"{{cycles,instructions}},{{cpu/slots/,{topdown}}}",
            "sleep", "0.1"]
    output = subprocess.run(theirs.command(stat, sanitized=False), capture_output=True, text=True,
                            check=True, timeout=60).stderr
    rows = [line.split(";") for line in output.splitlines() if line[:1].isdigit()]
    assert len(rows) == 7, output
    cycles, instructions, slots, *counts = (int(row[0]) for row in rows)
    assert 0 < float(rows[2][4]) < 100, "there is one slots counter"

    ours.share_with([call for call in theirs.calls("open") if call.result >= 0][-7:])
    daemon.wait_round(lambda values: values.family("metric")["coverage_topdown"] < 1)
    values = fresh(daemon)
    assert values.family("health")["topdown"] == 1
    assert values.family("metric")["ipc"] == near(instructions / cycles)
    assert values.family("topdown") == near(
        {name: 100 * part / slots for name, part in zip(parts.values(), counts)})


def test_a_pmu_that_lies_is_withheld_with_a_reason(collectd, tmp_path):
    machine = Machine(tmp_path, "icx", guest=True)
    machine.lie()
    daemon = count(collectd, machine, inner='Event "branches"')
    values = fresh(daemon)
    assert set(values.family("events")) == SOFTWARE_EVENTS
    assert not values.family("topdown") and "ipc" not in values.family("metric")
    assert (values.family("health")["counters"], values.family("health")["topdown"]) == (0, 0)
    assert values.family("drops")["implausible_counts"] > 0
    assert len(daemon.messages("a busy CPU counted under")) == 1


@pytest.mark.sanitized
def test_a_pmu_that_lied_is_not_believed_when_quiet_but_only_once_it_counts(collectd, cgroup,
                                                                            tmp_path):
    machine = Machine(tmp_path, "icx", cpus=2, guest=True)
    machine.lie()
    machine.set_busy(0.01, cpus=[1])
    daemon = count(collectd, machine, f'ReportByCpu true\nCgroup "{cgroup.path}"')
    caught = daemon.wait_round(health("counters", 0))
    machine.set_busy(0.01)
    values = fresh(daemon)
    assert (values.family("health")["counters"], values.family("health")["topdown"]) == (0, 0)
    # CPU 1 and the cgroup were never busy enough to be caught themselves.
    scopes = values.instances("metric")
    assert len(scopes) == 5
    assert not any("ipc" in later.family("metric", scope)
                   for later in daemon.rounds() if later.time >= caught.time for scope in scopes)
    machine.set_topdown(DEFAULT_TOPDOWN)
    daemon.wait_round(health("counters", 1))
    for scope in scopes:
        wait_metrics(daemon, scope, ipc=1.5)


def test_a_count_that_jumps_is_withheld(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    daemon = count(collectd, machine)
    for step, reason in [(-10**13, "went backwards"), (2**48, "GHz")]:
        daemon.wait_round(lambda values: "ipc" in values.family("metric"))
        machine.jump("cycles", step)
        daemon.wait_until(lambda: daemon.messages(reason), reason)
    assert fresh(daemon).family("health")["counters"] == 1
    assert history(daemon, "metric", "ipc") == near([1.5] * len(history(daemon, "metric", "ipc")))
    assert_no_spike(daemon, "unhalted_cycles", 4 * CYCLES_PER_SECOND)


def test_one_interval_of_false_metrics_does_not_cost_real_hardware_its_level_2(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    daemon = count(collectd, machine)
    counted(daemon)
    machine.jump("retiring", 10**11)
    daemon.wait_until(lambda: daemon.messages("do not add up"), "the withheld interval")
    assert fresh(daemon).family("topdown_l2") == near(DEFAULT_LEVEL_2)


@pytest.mark.parametrize("rates, reason", [
    ({"retired_slots": 1.5e10}, "do not add up"),
    ({"retired_slots": 0, "uops_issued": 0, "uops_undelivered": 0}, "stands still")],
    ids=["retiring 150%", "all backend bound"])
def test_an_impossible_breakdown_is_withheld(collectd, tmp_path, rates, reason):
    machine = Machine(tmp_path, "clx")
    machine.set_rates(rates)
    daemon = count(collectd, machine)
    values = counted(daemon)
    assert not values.family("topdown") and values.family("health")["topdown"] == 0
    assert values.family("metric")["ipc"] == near(1.5) and daemon.messages(reason)


@pytest.mark.parametrize("setting, cpus", [("", [0, 1, 3, 6, 7]), ('Cpus "1-4"', [1, 3, 4])])
def test_offline_and_isolated_cpus_are_left_alone(collectd, tmp_path, setting, cpus):
    machine = Machine(tmp_path, "spr", cpus=8, offline=[2], isolated=[4], nohz_full=[5])
    values = counted(count(collectd, machine, f"ReportByCpu true\n{setting}"))
    assert values.instances("topdown") == {"all", "socket-0", *(f"cpu-{cpu}" for cpu in cpus)}
    assert {call.cpu for call in machine.calls("open") if call.pid == -1} == set(cpus)


@pytest.mark.sanitized
@pytest.mark.parametrize("noticed", [True, False], ids=["for a while", "between two reads"])
def test_a_cpu_that_returns_is_counted_within_two_intervals(collectd, tmp_path, noticed):
    machine = Machine(tmp_path, "hybrid", cpus=4)
    daemon = count(collectd, machine, "ReportByCpu true", 'Event "cycles"')
    counted(daemon)
    descriptors = len(machine.open_events())
    machine.set_online([1, 3], False)
    if noticed:
        values = fresh(daemon)
        assert values.instances("metric") == {"all", "socket-0", "cpu-0", "cpu-2"}
        assert values.family("health")["counters"] == 1
    machine.set_online([1, 3], True)
    # One interval is not yet known to be complete, and the next may already have been read.
    due = len(daemon.rounds()) + 3
    daemon.wait_until(lambda: len(daemon.rounds()) > due, "the intervals after the return")
    assert daemon.rounds()[due].family("topdown", "cpu-1") == near(DEFAULT_LEVEL_1)
    assert daemon.rounds()[due].family("metric", "cpu-3")["ipc"] == near(1.5)
    assert len(machine.open_events()) == descriptors
    assert_no_spike(daemon, "cycles", CYCLES_PER_SECOND, "cpu-1")


def test_a_cpu_that_is_on_its_way_offline_does_not_read_as_multiplexing(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    daemon = count(collectd, machine)
    counted(daemon)
    machine.after_hotplug.append(lambda: fresh(daemon))  # Its events have gone; sysfs lists it.
    machine.set_online([1], False)
    fresh(daemon)
    assert min(history(daemon, "metric", "coverage_cycles")) == near(1, 0.001)
    assert not daemon.messages("multiplexed")


def test_each_kind_of_core_is_counted_by_its_own_pmu(collectd, tmp_path):
    machine = Machine(tmp_path, "hybrid", cpus=4)
    machine.set_topdown(DEFAULT_TOPDOWN, ipc=0.5, cpus=[2, 3])
    machine.set_rates({0x3f24: 7.5e6})
    daemon = count(collectd, machine, "ReportByCpu true",
                   'Metric "l2_mpki" "1000 * L2_RQSTS.MISS / instructions"')
    values = wait_metrics(daemon, l2_mpki=2, ipc=1, busy_cpus=4, frontend_stalled_cpus=0.4)
    assert values.family("metric")["ghz"] == near(2.5)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert values.instances("topdown") == {"all", "socket-0", "cpu-0", "cpu-1"}
    assert values.family("metric", "cpu-3")["ipc"] == near(0.5)
    assert all(call.result >= 0 for call in machine.calls("open"))


def test_a_process_is_not_scaled_up_for_time_on_the_other_kind_of_core(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "hybrid", cpus=4)
    machine.set_running(0.25, "cycles", cpus=[0, 1])
    machine.set_running(0.75, "cycles", cpus=[2, 3])
    daemon = count(collectd, machine, f'Target "pid" {spawn(["sleep", "600"]).pid}',
                   'Metric "rate" "cycles / seconds"')
    wait_metrics(daemon, rate=CYCLES_PER_SECOND)
    assert all(event.cpu == -1 and "inherit" in event.flags for event in machine.open_events())


def test_counting_starts_once_a_refusal_ends(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.refuse(errno.EACCES)
    daemon = count(collectd, machine)
    values = fresh(daemon)
    assert not values.family("events") and values.family("health")["counters"] == 0
    assert len(daemon.messages("perf_event_paranoid")) == 1
    machine.refuse(0)
    assert counted(daemon).family("topdown") == near(DEFAULT_LEVEL_1)


def start_large_host(collectd, tmp_path, limits):
    port = free_port()
    machine = Machine(tmp_path, "spr", cpus=224, sockets=2, smt=True)
    daemon = collectd("ReportByCpu true\nMaxSeries 600", interval=0.5, extra=f"""
        LoadPlugin load
        LoadPlugin write_prometheus
        <Plugin write_prometheus>
          Host "127.0.0.1"
          Port {port}
        </Plugin>""", **machine.options(wrapper=["prlimit", f"--nofile={limits}"]))
    values = daemon.wait_round()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        return daemon, values, response.read().decode()


def test_224_cpus_under_a_soft_limit_of_1024_descriptors(collectd, tmp_path):
    daemon, values, scrape = start_large_host(collectd, tmp_path, "1024:16384")
    assert values.family("topdown", "socket-1") == near(DEFAULT_LEVEL_1)
    assert values.family("health")["counters"] == 1
    assert "collectd_cpustall_topdown_percent" in scrape and "collectd_load" in scrape
    descriptors = [int(name) for name in os.listdir(f"/proc/{daemon.pid}/fd")]
    assert len(descriptors) > 224 * 18 and sum(fd < 1024 for fd in descriptors) < 40
    assert len(values) <= 600 and fresh(daemon).family("drops")["dropped_series"] > 0


def test_a_hard_limit_of_1024_descriptors_is_named_and_others_go_on(collectd, tmp_path):
    daemon, values, scrape = start_large_host(collectd, tmp_path, "1024:1024")
    assert "collectd_load" in scrape and values.family("health")["counters"] == 0
    assert not values.family("topdown") and "unhalted_cycles" not in values.family("events")
    assert values.family("health")["probe"] == 1
    assert daemon.messages(f"needs {224 * 18} descriptors, and the limit of 1024")


@pytest.mark.sanitized
def test_cgroup_scopes_count_level_1_and_ipc(collectd, cgroup, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    busy, idle, starved = (cgroup.child(name).path for name in ["busy", "idle", "starved"])
    machine.set_topdown(DEFAULT_TOPDOWN | {"fe_bound": 50, "retiring": 10}, ipc=0.5, cgroup=busy)
    machine.set_busy(0, cgroup=idle)
    machine.set_running(0, "slots", cgroup=starved)
    daemon = count(collectd, machine, f'Cgroup "{cgroup.path}/*"', 'Event "branches"')
    values = counted(daemon)
    busy, idle, starved = sorted(values.instances("metric") - {"all", "socket-0"})
    assert values.family("topdown", busy)["frontend_bound"] == near(50)
    assert values.family("metric", busy)["ipc"] == near(0.5)
    assert 0 < values.family("metric", busy)["coverage_topdown"] < 1, "there is one slots counter"
    assert not values.family("topdown_l2", busy)
    assert values.family("events", idle)["slots"] == 0 and not values.family("topdown", idle)
    wait_metrics(daemon, idle, frontend_stalled_cpus=0)
    assert "slots" not in values.family("events", starved) and not values.family("topdown", starved)
    assert values.family("metric", starved)["coverage_topdown"] == 0
    codes = {event.config for event in machine.open_events() if event.cgroup and event.type == 4}
    assert codes == {0x3c, 0xc0, 0x400, 0x8000, 0x8100, 0x8200, 0x8300, 0x10ad}
    # Each of a cgroup's events makes a context switch dearer; the manual gives these numbers.
    by_scope = Counter(event.cgroup for event in machine.open_events() if event.cpu == 0)
    assert sorted(by_scope.values()) == [9, 9, 9, 18 + 1], "one is the user's Event"


def test_cgroup_scopes_stop_short_of_the_descriptor_limit(collectd, cgroup, tmp_path):
    for number in range(16):
        cgroup.child(str(number))
    machine = Machine(tmp_path, "spr", cpus=16)
    daemon = collectd(f'Cgroup "{cgroup.path}/*"', interval=INTERVAL,
                      **machine.options(wrapper=["prlimit", "--nofile=2048:2048"]))
    values = fresh(daemon)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert 2 < len(values.instances("topdown")) < 2 + 16
    assert [values.family("health")[name] for name in ["counters", "stacks"]] == [0, 1]
    assert len(daemon.messages("LimitNOFILE")) == 1
