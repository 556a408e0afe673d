"""Failed calls, hung files, lost records, a stopped daemon and reused pids under real collectd."""
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.faults import Faults, describe, leaks, reported, stop_and_time
from harness.paths import CLI
from harness.pmu_figures import DEFAULT_TOPDOWN, Load
from harness.pmu_sim import Machine
from harness.pmu_uncore import Controllers
from harness.processes import cpu_seconds, wait_for
from harness.programs import compile_program, reuse_pid, sample_workload
from harness.scenes import library, move_symbols_out, scenes_program

# Longer runs, by hand: more callers tell two calls apart, and the daemon stays stopped longer.
FAULT_DEPTH = int(os.environ.get("CPUSTALL_FAULT_DEPTH", 2))
STOP_SECONDS = float(os.environ.get("CPUSTALL_STOP_SECONDS", 0))

LATENCY = 320
TRUE_TOPDOWN = {"frontend_bound": DEFAULT_TOPDOWN["fe_bound"],
                "backend_bound": DEFAULT_TOPDOWN["be_bound"],
                "bad_speculation": DEFAULT_TOPDOWN["bad_spec"],
                "retiring": DEFAULT_TOPDOWN["retiring"]}
SIGNALS = ["counters", "topdown", "memloads", "probe", "stacks", "symbolizer", "tasks", "waits"]


def loaded_machine(directory):
    machine = Machine(directory, "spr", cpus=2)
    machine.stream_loads([Load(LATENCY)], per_second=1e6)
    return machine


def assert_true_values(values):
    for scope in values.instances("topdown"):
        assert values.family("topdown", scope) == pytest.approx(TRUE_TOPDOWN, abs=0.1)
    for scope in values.instances("metric"):
        assert values.family("metric", scope).get("ipc", 1.5) == pytest.approx(1.5, abs=0.01)
    for scope in values.instances("memload"):
        for latency in values.family("memload", scope, "latency").values():
            assert latency == pytest.approx(LATENCY, rel=0.02)


def share_of(values, prefix):
    return sum(share for name, share in values.family("function_self", "cpu-all").items()
               if name.startswith(f"{prefix}-"))


def samples_in(values):
    return values.family("stack", "cpu-all", "count").get("samples", 0)


def failures(daemon):
    return [line[1:] for line in reported(daemon) if line[0] == "failed"]


def all_well(values):
    health = values.family("health")
    return all(health.get(name) == 1 for name in SIGNALS) and values.family("topdown")


def live_through_faults(daemon):
    """Runs it until the faults have stopped coming, and requires that it carried on or said why."""
    def gave_up():
        return daemon.messages("cannot start, so nothing is measured")

    def settled():
        """Reads the log only when it must, since a starved reader falls ever further behind."""
        kinds = [line[0] for line in reported(daemon)]
        if "interval" not in kinds:
            return gave_up()
        calm = len([*itertools.takewhile(lambda kind: kind == "interval", reversed(kinds))])
        rounds = daemon.rounds() if calm >= 4 else []
        if not rounds:
            return False
        last = rounds[-1]
        named = not samples_in(last) or share_of(last, "metronome-beat")
        if all_well(last):
            return calm >= (4 if named else 20)
        # Only a failure in start-up may leave a signal off for good.
        return calm >= 20 and kinds[0] == "failed"

    with daemon:
        daemon.wait_until(daemon.other_values, "another plugin's values")
        daemon.wait_until(settled, "the faults to end")
        if gave_up():  # collectd goes on, and owns up with status 1 when it is stopped.
            daemon.process.terminate()
            assert daemon.process.wait(60) in (0, 1), daemon.report()
            daemon.pid = None
    for values in daemon.rounds():
        assert_true_values(values)
    complaints = " ".join(daemon.messages("not working") + daemon.messages("not available"))
    for name in [] if gave_up() else SIGNALS:
        states = [values.family("health").get(name) for values in daemon.rounds()[-5:]]
        assert 1 in states or name in complaints, f"{name} is off, and the log does not say so"
    assert not leaks(daemon), "\n".join(leaks(daemon))


def everything_on(target, cgroup, socket):
    return f"""
        Target {target}
        Cgroup "{cgroup.path}"
        MaxCpuPercent 100
        <Counters>
          Event "branch-misses" "r1c4"
          Metric "misses" "1000 * r1c4 / instructions"
        </Counters>
        <Stacks>
          Frequency 499
        </Stacks>
        <Tasks>
          Socket "{socket}"
        </Tasks>"""


@pytest.mark.parametrize("kind", ["cgroup", "pid", "host"])
def test_each_call_may_fail(tmp_path, faults_by_path, cgroup, spawn, cleanup, kind):
    machine = loaded_machine(tmp_path / "machine")
    Controllers(machine, "spr", 2).set_rates(1e6, 1e6)
    program = Path(shutil.copy(compile_program("metronome.c"), tmp_path))
    move_symbols_out(program).chmod(0o600)  # so that its user has to be confirmed
    workload = spawn(cgroup.wrap(machine.confine([program])))
    target = {"cgroup": f'"cgroup" "{cgroup.path}"', "pid": f'"pid" {workload.pid}',
              "host": '"host"'}[kind]
    numbers, problems, failed = itertools.count(), [], []

    def run_daemons(socket):
        """Starts one after another, until one finds no call that has not failed yet."""
        while True:
            directory = tmp_path / f"daemon{next(numbers)}"
            daemon = Collectd(directory, everything_on(target, cgroup, socket), interval=0.05,
                              extra="LoadPlugin load",
                              **machine.options(**faults_by_path.options(directory, True)))
            try:
                live_through_faults(daemon)
            except AssertionError as problem:
                calls = [f"{name} in {describe(path[:3])}" for name, *path in failures(daemon)]
                problems.append(f"{directory}: {problem}\nexit status {daemon.process.returncode} "
                                f"after the failure of\n{''.join(calls)}")
            if not failures(daemon):
                return
            failed.extend(failures(daemon))

    sockets = [cleanup.enter_context(itt.socket_path()) for _ in range(3)]
    for socket in sockets:
        spawn(cgroup.wrap(itt.emitter(socket, 5)))
    with ThreadPoolExecutor(len(sockets)) as pool:
        list(pool.map(run_daemons, sockets))
    print(f"{len(failed)} calls failed, in {next(numbers)} daemons")
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)
    assert len(failed) > 100 or kind != "cgroup"


def test_leaks_would_be_seen(tmp_path, cgroup):
    faults = Faults(tmp_path)
    faults.make_leaky()
    with Collectd(tmp_path, f'Target "cgroup" "{cgroup.path}"\nProfileDir ""', interval=0.05,
                  **faults.options(tmp_path, True)) as daemon:
        daemon.wait_round()
    assert {leak.split()[0] for leak in leaks(daemon)} == {"Direct", "descriptor", "mapped"}


@pytest.fixture(scope="module")
def faults_by_path(tmp_path_factory):
    """Shared, so that a later Target fails only the calls that the earlier ones did not reach."""
    return Faults(tmp_path_factory.mktemp("faults"), FAULT_DEPTH)


@pytest.mark.sanitized
@pytest.mark.threads
@pytest.mark.parametrize("threads, count",
                         [("cpustall-files", 1), ("cpustall-disk", 1), ("cpustall-[fd]*", 2)])
def test_a_thread_stuck_in_a_file_holds_up_nothing_else(tmp_path, cgroup, spawn, threads, count):
    machine, faults = loaded_machine(tmp_path / "machine"), Faults(tmp_path)
    faults.hang(threads)
    spawn(cgroup.wrap(machine.confine([compile_program("metronome.c")])))
    with Collectd(tmp_path, f'Target "cgroup" "{cgroup.path}"', interval=0.25,
                  **machine.options(**faults.options(tmp_path))) as daemon:
        daemon.wait_until(lambda: sum(line[0] == "stuck" for line in reported(daemon)) == count,
                          "the hang")
        values = daemon.wait_round(
            lambda values: values.family("health").get("file_wait_seconds", 0) > 1 and
            values.family("topdown") and values.family("memload", "all-all", "latency"),
            "counters and latency beside a long wait for a file")
        assert_true_values(values)
        assert stop_and_time(daemon) < 2


def test_shutdown_is_prompt_in_a_storm_of_dlopen_and_malloc(tmp_path, cgroup, spawn):
    storm = spawn(cgroup.wrap(["env", "STACK_SCENES_BURN_MS=600000", scenes_program(), "storm",
                               library("first"), library("second")]))
    with Collectd(tmp_path, f'Target "cgroup" "{cgroup.path}"\n<Stacks>\nFrequency 999\n</Stacks>',
                  interval=0.25, **Faults(tmp_path).options(tmp_path)) as daemon:
        daemon.wait_round(lambda values: samples_in(values) > 10, "samples of the storm")
        assert stop_and_time(daemon) < 2
    assert storm.poll() is None


@pytest.mark.threads
def test_counters_reach_the_snapshot_when_samples_come_late(tmp_path, cgroup):
    machine, faults = Machine(tmp_path / "machine", "spr", cpus=2), Faults(tmp_path)
    with Collectd(tmp_path, f'Target "cgroup" "{cgroup.path}"', interval=0.25,
                  **machine.options(**faults.options(tmp_path))) as daemon:
        daemon.wait_round()
        faults.hang("cpustall")
        daemon.wait_round(lambda values: values.family("health")["read_ms"] >= 1000, "no answer")
        faults.hang("")
        cycles = daemon.wait_round().family("events")["unhalted_cycles"]
    report = json.loads(subprocess.check_output([CLI, "report", tmp_path / "cpustall",
                                                 "--format", "json"]))
    assert report["counts"]["unhalted_cycles"] >= cycles


def test_names_return_when_a_stuck_file_answers(tmp_path, cgroup, spawn):
    faults = Faults(tmp_path)
    faults.hang("cpustall-files")
    spawn(cgroup.wrap([compile_program("metronome.c")]))
    with Collectd(tmp_path, f'Target "cgroup" "{cgroup.path}"', interval=0.25,
                  **faults.options(tmp_path)) as daemon:
        daemon.wait_round(lambda values: values.family("health").get("file_wait_seconds", 0) > 1)
        assert not any(share_of(values, "metronome-beat") for values in daemon.rounds())
        faults.hang("")
        daemon.wait_round(lambda values: share_of(values, "metronome-beat") > 50 and
                          values.family("health")["file_wait_seconds"] < 1, "names")


@pytest.mark.sanitized
def test_lost_and_throttled_samples_are_counted_and_the_rest_are_kept(tmp_path, collectd):
    machine = Machine(tmp_path, "spr", cpus=2)
    daemon = collectd("", interval=0.25, **machine.options())
    for _ in range(3):
        machine.play_loads([Load(LATENCY)] * 100)
        machine.play_lost(1000)
        machine.play_throttle()
        machine.play_lost(5, by_hardware=True)

    def totals():
        rounds = daemon.rounds()
        drops = rounds[-1].family("drops") if rounds else {}
        return (sum(values.family("memload", "all-all", "count").get("samples", 0)
                    for values in rounds), drops.get("lost_samples"), drops.get("throttles"))
    daemon.wait_until(lambda: totals() == (300, 3015, 3), "every record to be accounted for")
    for values in daemon.rounds():
        assert_true_values(values)


@pytest.mark.sanitized
def test_a_stopped_daemon_loses_samples_and_counts_them(tmp_path, collectd, cgroup, spawn):
    machine, frequency = Machine(tmp_path, "spr", cpus=2), 999
    daemon = collectd(f"""Target "cgroup" "{cgroup.path}"
        MaxCpuPercent 100
        <Stacks>
          Frequency {frequency}
        </Stacks>""", interval=0.5, **machine.options())
    daemon.wait_round()
    # On one CPU: the kernel reports a ring's losses only with its next sample.
    workload = spawn(cgroup.wrap(["taskset", "-c", machine.real_cpus[0], sample_workload()]))
    daemon.wait_round(lambda values: share_of(values, "sample_workload-parse_request"), "names")

    os.kill(daemon.pid, signal.SIGSTOP)
    stopped_at, spent = time.monotonic(), cpu_seconds(workload.pid)
    # A ring holds about 500 samples.
    wait_for(lambda: cpu_seconds(workload.pid) > spent + 1.5 and
             time.monotonic() > stopped_at + STOP_SECONDS, "the rings to overflow", 600)
    os.kill(daemon.pid, signal.SIGCONT)
    for _ in range(2):
        daemon.wait_round(lambda values: values.family("drops")["lost_samples"] and
                          samples_in(values), "samples after the loss")
    os.kill(workload.pid, signal.SIGSTOP)
    daemon.wait_named()

    rounds = daemon.rounds()
    taken = sum(map(samples_in, rounds))
    lost = rounds[-1].family("drops")["lost_samples"]
    assert lost > 500
    assert taken + lost == pytest.approx(frequency * cpu_seconds(workload.pid), rel=0.2)
    assert sum(values.family("stack", "cpu-all", "count").get("weight", 0)
               for values in rounds) < 1.1 * cpu_seconds(workload.pid)
    hottest = sum(samples_in(values) * share_of(values, "sample_workload-parse_request")
                  for values in rounds)
    assert hottest / taken == pytest.approx(60, abs=9)
    for values in rounds:
        assert_true_values(values)
        assert values.family("metric").get("busy_cpus", 2) == pytest.approx(2, rel=0.25)
    cycles = [(values.time, values.family("events")["unhalted_cycles"]) for values in rounds]
    assert (cycles[-1][1] - cycles[0][1]) / (cycles[-1][0] - cycles[0][0]) == pytest.approx(
        2 * 2.5e9, rel=0.25)


def twin(name):
    """Programs that differ only in their names, so that each address is right for just one."""
    return compile_program("metronome.c", "-no-pie", f"-Dbeat={name}_beat", name=name)


@pytest.mark.sanitized
def test_a_reused_pid_gets_the_new_programs_names(collectd, cgroup, spawn):
    first, second = twin("old"), twin("new")
    old = spawn(cgroup.wrap([first]))
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\n<Stacks>\nFrequency 499\n</Stacks>',
                      interval=0.25)
    daemon.wait_round(lambda values: share_of(values, "old-old_beat"), "the first program")
    os.kill(daemon.pid, signal.SIGSTOP)
    reuse_pid(spawn, old, [second], cgroup.wrap)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.wait_round(lambda values: share_of(values, "new-new_beat") > 50, "the second program")
    daemon.wait_named()
    assert not share_of(daemon.wait_round(samples_in), "old")
    for values in daemon.rounds():
        assert not share_of(values, "new-old_beat") and not share_of(values, "old-new_beat")


def test_a_target_whose_pid_is_reused_stays_ended(collectd, spawn):
    first, second = twin("old"), twin("new")
    old = spawn([first])
    daemon = collectd(f'Target "pid" {old.pid}', interval=0.25)
    daemon.wait_round(lambda values: share_of(values, "old-old_beat"), "the target")
    os.kill(daemon.pid, signal.SIGSTOP)
    reuse_pid(spawn, old, [second])
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.wait_until(lambda: cpu_seconds(old.pid) > 0.5, "the other program to work")
    health = daemon.wait_round().family("health")
    assert (health["counters"], health["stacks"]) == (0, 0)
    assert not any(share_of(values, "new") for values in daemon.rounds())
