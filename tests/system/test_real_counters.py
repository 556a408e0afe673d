"""The counters on this machine's real kernel, and on its PMU if it has one."""
import subprocess
from pathlib import Path

import pytest

from harness.counting import (INTERVAL, SOFTWARE_EVENTS, count, counted, counters_only, fresh,
                              history, wait_metrics)
from harness.paths import CLI
from harness.programs import compile_program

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
    script = 'read go; "$0" 600; echo; read end'
    process = spawn(["sh", "-c", script, compile_program("spin_for.c")],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    daemon = count(collectd, None, f'Target "pid" {process.pid}',
                   'Metric "seconds_long" "seconds"\nEvent "task-clock"')
    counted(daemon)
    touch(process)
    fresh(daemon)
    # An interval whose read was held up has neither figure, so the clock's total leaves it out too.
    busy_seconds = clock_seconds = before = 0
    for values in daemon.rounds():
        metrics, total = values.family("metric"), values.family("events").get("task_clock", before)
        if "busy_cpus" in metrics:
            busy_seconds += metrics["busy_cpus"] * metrics["seconds_long"]
            clock_seconds += (total - before) / 1e9
        before = total
    # The program's clock and perf's start and stop a few microseconds apart at each switch.
    assert 0.59 <= before / 1e9 < 0.9, "the program spins for 0.6 s of its own CPU time"
    assert busy_seconds == pytest.approx(clock_seconds, rel=0.05) and busy_seconds > 0


def test_kernel_events_are_not_sent_as_zero_when_only_user_mode_may_be_counted(collectd, toucher):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("needs kernel.perf_event_paranoid = 2")
    powerless = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
    process = toucher(lambda command: [*powerless, *command])
    daemon = collectd(counters_only(f'Target "pid" {process.pid}', MINOR_FAULTS), interval=INTERVAL,
                      wrapper=powerless)
    assert faults_of_one_touch(daemon, process) == FAULTS
    assert SOFTWARE_EVENTS & set(counted(daemon).family("events")) == {"page_faults"}


def test_a_real_pmu_agrees_with_perf_stat_on_a_steady_workload(collectd, spawn):
    workload = [CLI, "doctor", "--workload", "mispredict"]
    output = subprocess.run(["perf", "stat", "-x,", "-e", "cycles,instructions", "--", *workload],
                            capture_output=True, text=True)
    rows = [line.split(",") for line in output.stderr.splitlines()]
    cycles, instructions = (sum(int(row[0]) for row in rows if row[0].isdigit() and name in row[2])
                            for name in ["cycles", "instructions"])
    if cycles < 1e6:
        pytest.skip("this machine has no PMU")
    process = spawn(["sh", "-c", 'read go; "$@"; echo; read end', "sh", *workload],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    daemon = count(collectd, None, f'Target "pid" {process.pid}')
    counted(daemon)
    touch(process)
    totals = fresh(daemon).family("events")
    # Both runs last the same CPU time, so the counts themselves must agree, and not just a ratio.
    assert totals["unhalted_cycles"] == pytest.approx(cycles, rel=0.3)
    assert totals["instructions"] / totals["unhalted_cycles"] == pytest.approx(
        instructions / cycles, rel=0.3)
    if "slots" in totals:
        assert 1.9 < totals["slots"] / totals["unhalted_cycles"] < 10.5, "a core's width, or half"
        # An instruction of this loop takes one slot, but for a branch fused with its comparison.
        assert 0.6 < totals["slots_retiring"] / totals["instructions"] < 1.2
