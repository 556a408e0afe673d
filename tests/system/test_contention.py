"""Counts stay true, or are withheld, when others want the same simulated PMU."""
import json
import os
import statistics
import subprocess
from dataclasses import replace

import pytest

from harness.command import cpustall
from harness.counting import DEFAULT_LEVEL_1, INTERVAL, count, counted, fresh, near
from harness.level_3 import CYCLES, STALLS
from harness.pmu_figures import DEFAULT_TOPDOWN, Load
from harness.pmu_sim import Machine
from harness.programs import compile_program

CYCLES_PER_SECOND = 2.5e9
SWITCHES_PER_SECOND = 1000
TYPE_SOFTWARE = 1
SAMPLE_STACK_USER = 1 << 13


def hardware(events):
    return [event for event in events if event.type != TYPE_SOFTWARE]


def next_rounds(daemon, number):
    """That many intervals, all of which began after this call."""
    first = len(daemon.rounds()) + 2
    daemon.wait_until(lambda: len(daemon.rounds()) > first + number, "more intervals")
    return daemon.rounds()[first:first + number + 1]


def per_busy_second(rounds, name, family=("events", "all")):
    """The simulator's context switches need no counter, and so time its busy CPUs."""
    totals = [values.family("events") | values.family(*family) for values in rounds]
    return statistics.median(
        SWITCHES_PER_SECOND * (now[name] - before[name])
        / (now["context_switches"] - before["context_switches"])
        for before, now in zip(totals, totals[1:]))


def median_metric(rounds, name):
    return statistics.median(values.family("metric")[name] for values in rounds
                             if name in values.family("metric"))


def fifth_busy_host(tmp_path, cgroup, model, **options):
    """All its work is in two services."""
    machine = Machine(tmp_path, model, **options)
    machine.set_busy(0.2)
    for name in ["a", "b"]:
        machine.set_busy(0.1, cgroup=cgroup.child(name).path)
    return machine


@pytest.mark.parametrize("model, width", [("spr", 6), ("icx", 5)])
def test_cgroup_scopes_leave_the_counts_of_a_mostly_idle_host_true(collectd, cgroup, tmp_path,
                                                                   model, width):
    machine = fifth_busy_host(tmp_path, cgroup, model)
    machine.stream_loads([Load(300)], per_second=4e6)
    daemon = collectd(f'Cgroup "{cgroup.path}/*"\nMaxCpuPercent 100\n'
                      "<MemLoads>\nPeriod 1009\n</MemLoads>", interval=INTERVAL,
                      **machine.options())
    counted(daemon)
    rounds = next_rounds(daemon, 10)
    assert median_metric(rounds, "busy_cpus") == pytest.approx(0.8, rel=0.03)
    assert median_metric(rounds, "frontend_stalled_cpus") == pytest.approx(0.16, rel=0.03)
    for name, per_cycle in [("unhalted_cycles", 1), ("instructions", 1.5), ("slots", width),
                            ("slots_retiring", 0.4 * width)]:
        assert per_busy_second(rounds, name) == pytest.approx(per_cycle * CYCLES_PER_SECOND,
                                                              rel=0.03), name
    # Samples reach an interval a little late, so they are counted over longer spans.
    loads = [per_busy_second(span, "inf", ("memload_hist", "all-all"))
             for span in zip(rounds, rounds[6:])]
    assert statistics.median(loads) == pytest.approx(4e6, rel=0.03)
    assert median_metric(rounds, "coverage_topdown") < 0.8, "it runs for over 0.9 of the time"
    assert all(values.family("health")["topdown"] == 1 for values in rounds)


def test_with_cgroup_scopes_the_hosts_stacks_need_no_counter(collectd, cgroup, tmp_path):
    """On cycles they would miss a third of the busy time, though they ran for 0.93 of all time."""
    machine = fifth_busy_host(tmp_path, cgroup, "spr")
    daemon = collectd(f'Cgroup "{cgroup.path}/*"', interval=INTERVAL, **machine.options())
    next_rounds(daemon, 2)
    assert {event.type for event in machine.open_events()
            if event.sample_type & SAMPLE_STACK_USER} == {TYPE_SOFTWARE}


def test_cgroup_scopes_leave_the_seconds_of_stacks_true(collectd, spawn, cgroup, tmp_path):
    """The simulator takes no stacks of a host, so the services' parent stands in for it."""
    machine = fifth_busy_host(tmp_path, cgroup, "spr", cpus=1)
    service = cgroup.child("c")
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\nCgroup "{cgroup.path}/*"\n'
                      'MaxCpuPercent 100\n<Stacks>\nFrequency 499\n</Stacks>\n'
                      '<Counters>\nEvent "cpu-clock"\n</Counters>', interval=INTERVAL,
                      **machine.options())
    counted(daemon)
    assert {event.type for event in machine.calls("open")
            if event.sample_type & SAMPLE_STACK_USER} == {TYPE_SOFTWARE}, "it never needs a counter"
    workload = spawn(service.wrap(machine.confine([compile_program("spin_for.c"), "800"])))
    usage = os.wait4(workload.pid, 0)[2]
    clock_seconds = daemon.wait_named().family("events")["cpu_clock"] / 1e9
    weight = sum(values.family("stack", "cpu-all").get("weight", 0) for values in daemon.rounds())
    # The two differ by the time that a hypervisor took, which the clock may or may not sample.
    assert 0.97 * (usage.ru_utime + usage.ru_stime) < weight < 1.03 * clock_seconds


@pytest.mark.parametrize("model, width, setting", [
    ("skx", 4, ""), ("zen4", 6, ""), ("spr", 6, "ReportFrontendCauses true"),
    ("icx", 5, "Level 3"), ("spr", 6, "Level 3")])
def test_counts_are_true_with_scopes_where_groups_rotate_even_when_idle(collectd, cgroup, tmp_path,
                                                                        model, width, setting):
    machine = fifth_busy_host(tmp_path, cgroup, model)
    # The busy time comes from /proc/stat here, whose steps of 10 ms only a long span evens out.
    daemon = collectd(f'Cgroup "{cgroup.path}/*"\n<Counters>\n{setting}\n</Counters>', interval=1.5,
                      **machine.options())
    first = counted(daemon)
    span = [first, next_rounds(daemon, 0)[-1]]
    assert per_busy_second(span, "unhalted_cycles") == pytest.approx(CYCLES_PER_SECOND, rel=0.03)
    assert per_busy_second(span, "slots") == pytest.approx(width * CYCLES_PER_SECOND, rel=0.03)


def test_a_busy_service_that_ends_costs_the_host_no_interval(collectd, cgroup, tmp_path):
    machine, service = Machine(tmp_path, "spr"), cgroup.child("service")
    machine.set_busy(0.2)
    daemon = count(collectd, machine, f'Cgroup "{cgroup.path}/*"')
    counted(daemon)
    service.remove()
    assert len(fresh(daemon).instances("metric")) == 2
    assert not daemon.messages("not working")


def test_plain_multiplexing_on_an_idle_host_is_scaled_evenly_and_logged(collectd, tmp_path):
    machine = Machine(tmp_path, "skx")
    machine.set_busy(0.2)
    daemon = count(collectd, machine)
    rounds = next_rounds(daemon, 5)
    assert median_metric(rounds, "coverage_cycles") < 0.9
    assert median_metric(rounds, "busy_cpus") == pytest.approx(0.8, rel=0.001)
    assert all(values.family("health")["topdown"] == 1 for values in rounds)
    assert len(daemon.messages("wakes each CPU every 4 ms")) == 1


def beside_a_daemon(collectd, tmp_path, model):
    """A daemon with the defaults on a half busy host, and a machine that has its events open."""
    ours, theirs = (Machine(tmp_path / name, model, cpus=2) for name in ["daemon", "command"])
    ours.set_busy(0.5)
    daemon = collectd("", interval=INTERVAL, **ours.options())
    daemon.wait_round(lambda values: values.family("health").get("topdown") == 1)
    theirs.share_with(hardware(ours.open_events()))
    return daemon, ours, theirs


@pytest.mark.parametrize("model", ["spr", "icx"])
def test_run_measures_beside_the_daemon_which_withholds_what_it_misses(collectd, tmp_path, model):
    daemon, ours, theirs = beside_a_daemon(collectd, tmp_path, model)
    report = json.loads(cpustall("run", "--format", "json",
                                 *theirs.confine([compile_program("spin_for.c"), 100]),
                                 machine=theirs).stdout)
    assert report["ipc"] == near(1.5) and report["samples"] > 50
    assert {name: report["topdown"][name]["percent"]
            for name in DEFAULT_LEVEL_1} == near(DEFAULT_LEVEL_1)

    # The command's thread now takes half of the busy time of each CPU.
    opened = [call for call in hardware(theirs.calls("open")) if call.result >= 0 and call.cpu < 0
              and call.pid > 0 and "pinned" in call.flags]
    leaders = {call.id for call in opened if call.pid == opened[-1].pid}
    ours.share_with([call for call in theirs.calls("open") if call.leader in leaders])
    rounds = next_rounds(daemon, 5)
    assert median_metric(rounds, "busy_cpus") == pytest.approx(1, rel=0.05)
    assert median_metric(rounds, "coverage_topdown") == near(0.5)
    for values in rounds:
        assert not values.family("topdown") and "ipc" not in values.family("metric")
        assert not {"unhalted_cycles", "slots"} & set(values.family("events"))
    ours.set_busy(1)
    assert not fresh(daemon).family("topdown"), "with no idle time it looks like multiplexing"
    assert len(daemon.messages("events displace ours")) == 1
    ours.stop_sharing()
    assert fresh(daemon).family("topdown") == near(DEFAULT_LEVEL_1)


@pytest.mark.parametrize("model", ["skx", "zen4"])
def test_run_measures_beside_the_daemon_in_turns_on_a_small_pmu(collectd, tmp_path, model):
    daemon, ours, theirs = beside_a_daemon(collectd, tmp_path, model)
    report = json.loads(cpustall("run", "--format", "json",
                                 *theirs.confine([compile_program("spin_for.c"), 200]),
                                 machine=theirs).stdout)
    assert report["ipc"] == near(1.5)
    assert {name: report["topdown"][name]["percent"]
            for name in DEFAULT_LEVEL_1} == near(DEFAULT_LEVEL_1)

    # The command's largest group now fills the PMU of one CPU for half of the time.
    opened = [call for call in theirs.calls("open") if call.result >= 0 and call.cpu < 0]
    pinned = {call.id for call in opened if "pinned" in call.flags}
    leader = statistics.mode(call.leader for call in opened if call.leader in pinned)
    ours.set_busy(1, cpus=[1])
    ours.share_with([replace(call, cpu=1) for call in opened if call.leader == leader])
    assert not any(values.family("topdown") for values in next_rounds(daemon, 2))
    assert daemon.messages("events displace ours")


def test_verify_passes_beside_the_daemon(collectd, tmp_path):
    _, _, machine = beside_a_daemon(collectd, tmp_path, "spr")
    machine.set_topdown(DEFAULT_TOPDOWN | {"bad_spec": 40, "br_mispredict": 38, "retiring": 10})
    found = json.loads(cpustall("doctor", "--json", "--verify", "mispredict",
                                machine=machine).stdout)["verification"]
    assert {check["check"]: check["outcome"] for check in found["checks"]} == dict.fromkeys(
        ["level_1", "level_2", "perf_ipc", "perf_level_1"], "passed")


def test_verify_fails_where_sampling_loads_stops_the_other_counters(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(DEFAULT_TOPDOWN | {"be_bound": 60, "mem_bound": 50, "retiring": 10})
    machine.stream_loads([Load(350)], per_second=1e6)
    machine.set_rates({event: share * CYCLES for event, share in STALLS.items()})
    machine.take_loads_alone()
    found = json.loads(cpustall("doctor", "--json", "--verify", "memory", machine=machine,
                                status=1).stdout)["verification"]
    assert [check["check"] for check in found["checks"] if check["outcome"] == "failed"] == [
        "level_3", "beside_loads"]


def test_a_process_that_a_daemon_starves_is_told_of_it(collectd, spawn, tmp_path):
    _, _, machine = beside_a_daemon(collectd, tmp_path, "spr")
    daemon = count(collectd, machine, f'Target "pid" {spawn(["sleep", "600"]).pid}')
    daemon.wait_until(lambda: daemon.messages("counts on whole CPUs"), "the remedy")


def test_a_cpu_that_polls_when_idle_is_not_busy(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_busy(0.2)
    machine.set_idle_polling()
    rounds = next_rounds(count(collectd, machine), 5)
    # One step of /proc/stat is a fifth of the busy time of so short an interval.
    assert median_metric(rounds, "busy_cpus") == pytest.approx(0.8, rel=0.2)
    assert median_metric(rounds, "frontend_stalled_cpus") == pytest.approx(0.16, rel=0.2)


@pytest.mark.parametrize("asked", [True, False], ids=["by ExcludeGuest", "by the kernel"])
def test_guests_can_be_left_out(collectd, tmp_path, asked):
    machine = Machine(tmp_path, "spr")
    if not asked:
        machine.require_exclude_guest()
    daemon = collectd(f"<Counters>\nExcludeGuest {str(asked).lower()}\n</Counters>",
                      interval=INTERVAL, **machine.options())
    values = fresh(daemon)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert all(values.family("health")[name] == 1 for name in ["counters", "memloads", "stacks"])
    assert all("exclude_guest" in event.flags for event in hardware(machine.open_events()))


def test_a_process_of_many_threads_keeps_the_groups_that_fit(collectd, spawn, tmp_path):
    threads = 150
    process = spawn(["/usr/bin/python3", "-c", f"""import threading, time
for _ in range({threads - 1}):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print(flush=True)
time.sleep(600)"""], stdout=subprocess.PIPE)
    process.stdout.readline()
    machine = Machine(tmp_path, "spr", cpus=8)
    daemon = collectd(f'Target "pid" {process.pid}', interval=INTERVAL,
                      **machine.options(wrapper=["prlimit", "--nofile=2600:2600"]))
    values = counted(daemon)
    assert values.family("metric")["ipc"] == near(1.5) and not values.family("topdown")
    assert "page_faults" in values.family("events")
    next_rounds(daemon, 4)
    cycles = [call for call in machine.calls("open") if call.config == 0xc0]
    assert len(cycles) == threads, "what fits was opened again for the sake of what cannot"
    remedies = {message.partition("LimitNOFILE")[2] for message in daemon.messages("LimitNOFILE")}
    assert len(remedies) == 1, remedies
