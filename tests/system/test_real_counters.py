"""The counters on this machine's real kernel, and on its PMU if it has one."""
import subprocess
from pathlib import Path

import pytest

from harness.counting import (INTERVAL, SOFTWARE_EVENTS, count, counted, counters_only, fresh,
                              history, near, wait_metrics)
from harness.programs import compile_program, sample_workload

FAULTS = pytest.approx(3 * 5000, abs=300)  # Starting a thread and a process takes a few more.
MINOR_FAULTS = 'Event "minor-faults"'


@pytest.fixture
def toucher(spawn):
    def start(wrap=lambda command: command):
        process = spawn(wrap([compile_program("touch_pages.c")]), stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, bufsize=0)
        process.stdout.readline()
        return process
    return start


def touch(process):
    process.stdin.write(b"\n")
    process.stdout.readline()


def faults_of_one_touch(daemon, process):
    before = counted(daemon).family("events")["minor_faults"]
    touch(process)
    return fresh(daemon).family("events")["minor_faults"] - before


@pytest.mark.sanitized
def test_a_pid_is_counted_once_with_its_threads_and_children_to_its_end(collectd, toucher):
    process = toucher()
    daemon = count(collectd, None, f'Target "pid" {process.pid}\nReportByCpu true', MINOR_FAULTS)
    assert faults_of_one_touch(daemon, process) == FAULTS
    values = counted(daemon)
    assert values.instances("events") == {"all"} and values.family("events")["context_switches"] > 0
    wait_metrics(daemon, busy_cpus=0)
    process.stdin.write(b"\n")
    process.stdin.close()
    process.wait()
    assert fresh(daemon).family("health")["counters"] == 0
    assert history(daemon, "events", "page_faults")[-1] / 2 == FAULTS


def test_a_target_cgroup_is_found_late_and_again_after_a_restart(collectd, cgroup, toucher):
    daemon = count(collectd, None, f'Target "cgroup" "{cgroup.path}/db"', MINOR_FAULTS)
    assert daemon.wait_round().family("health")["counters"] == 0
    for _ in range(2):
        with cgroup.child("db") as service:
            process = toucher(service.wrap)
            fresh(daemon)
            assert faults_of_one_touch(daemon, process) == FAULTS
    totals = history(daemon, "events", "minor_faults")
    assert totals == sorted(totals)


@pytest.mark.sanitized
def test_cgroup_scopes_come_and_go_under_their_cap(collectd, cgroup):
    def scopes(values):
        return [name.removeprefix(f"cgroup-{cgroup.path}_")[0]
                for name in sorted(values.instances("metric")) if name.startswith("cgroup-")]

    first = cgroup.child("a")
    daemon = count(collectd, None,
                   f'Target "cgroup" "{cgroup.path}"\nCgroup "{cgroup.path}/*"\nMaxCgroups 2')
    daemon.wait_round(lambda values: scopes(values) == ["a"])
    cgroup.child("b")
    daemon.wait_round(lambda values: scopes(values) == ["a", "b"])
    cgroup.child("c")
    values = daemon.wait_round(lambda values: values.family("drops")["dropped_cgroups"] > 0)
    assert scopes(values) == ["a", "b"]
    first.remove()
    daemon.wait_round(lambda values: scopes(values) == ["b", "c"])


def test_busy_cpus_is_the_targets_cpu_time(collectd, spawn):
    process = spawn([sample_workload()])
    daemon = count(collectd, None, f'Target "pid" {process.pid}',
                   'Metric "clock" "task-clock / seconds / 1e9"')

    def agrees(values):
        metrics = values.family("metric")
        clock = metrics.get("clock")
        return clock and metrics["busy_cpus"] == pytest.approx(clock, rel=0.05)
    assert daemon.wait_round(agrees).family("metric")["busy_cpus"] < 1.3


def test_kernel_events_are_not_sent_as_zero_when_only_user_mode_may_be_counted(collectd, toucher):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("needs kernel.perf_event_paranoid = 2")
    powerless = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
    process = toucher(lambda command: [*powerless, *command])
    daemon = collectd(counters_only(f'Target "pid" {process.pid}', MINOR_FAULTS), interval=INTERVAL,
                      wrapper=powerless)
    assert faults_of_one_touch(daemon, process) == FAULTS
    assert SOFTWARE_EVENTS & set(counted(daemon).family("events")) == {"page_faults"}


def test_a_real_pmu_agrees_with_perf_stat(collectd, spawn):
    workload = spawn([sample_workload()])
    output = subprocess.run(["perf", "stat", "-x,", "-e", "cycles,instructions", "-p",
                             str(workload.pid), "--", "sleep", "1"], capture_output=True, text=True)
    rows = [line.split(",") for line in output.stderr.splitlines()]
    cycles, instructions = (sum(int(row[0]) for row in rows if row[0].isdigit() and name in row[2])
                            for name in ["cycles", "instructions"])
    if cycles < 1e6:
        pytest.skip("this machine has no PMU")
    daemon = count(collectd, None, f'Target "pid" {workload.pid}')
    values = daemon.wait_round(lambda values: values.family("metric").get("ipc") ==
                               pytest.approx(instructions / cycles, rel=0.3))
    if values.family("health").get("topdown") == 1:
        shares = daemon.wait_round(lambda values: values.family("topdown")).family("topdown")
        assert sum(shares.values()) == near(100) and shares["retiring"] > 5
