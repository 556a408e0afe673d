"""Pressure, waiting threads and wait stacks, of real programs on the real kernel."""
import json
import os
import subprocess

import pytest

from harness import itt
from harness.command import cpustall
from harness.java import java
from harness.paths import CLI
from harness.processes import thread_files
from harness.profiles import CUT, parse_folded
from harness.waits import (CpuCgroup, mean, needs_psi, needs_whole_stacks, next_rounds, scene,
                           start_scene, watch_mixed_waits)

REASONS = ["lock", "mutex", "disk", "network", "sleep", "other"]
WITHOUT_PTRACE = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]


def watching(target, frequency=200, more=""):
    return f"""Target {target}
        MaxCpuPercent 100
        <Probe>
          Enable false
        </Probe>
        <Waits>
          Frequency {frequency}
        </Waits>
        {more}"""


def waiting(rounds, scope="all"):
    return {reason: mean(rounds, "wait", reason, scope) for reason in REASONS}


@pytest.mark.sanitized
@pytest.mark.threads
def test_threads_are_counted_by_what_they_wait_for_in_their_own_scope(collectd, spawn, cgroup):
    busy, other, empty = (cgroup.child(name) for name in ("busy", "other", "empty"))
    start_scene(spawn, busy.wrap(scene("reasons")))
    start_scene(spawn, other.wrap(scene("pool", 0, 0)))
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"', more=f'Cgroup "{cgroup.path}/*"'),
                      interval=0.5)
    busy, other, empty = (f"cgroup-{itt.series_name(each.path, None)}"
                          for each in (busy, other, empty))
    daemon.wait_round(lambda values: values.family("wait", busy).get("network", 0) > 1.5)
    daemon.wait_named()
    rounds = next_rounds(daemon, 6)
    # On a busy machine, some of their time goes to the run queue.
    slack = 0.3 + mean(rounds, "wait", "run_queue")
    assert waiting(rounds, busy) == pytest.approx(
        {"lock": 3, "mutex": 3, "disk": 0, "network": 2, "sleep": 1, "other": 1}, abs=slack)
    assert waiting(rounds, other) == pytest.approx(
        {**dict.fromkeys(REASONS, 0), "sleep": 1}, abs=slack)
    assert mean(rounds, "wait", "sleep") == pytest.approx(2, abs=slack)
    assert not rounds[-1].family("wait", empty)
    assert rounds[-1].family("health")["waits"] == 1

    seconds = sum(values.family("stack", f"wait-{busy}")["weight"] for values in rounds[1:])
    assert seconds / (rounds[-1].time - rounds[0].time) == pytest.approx(7, abs=1 + slack)


@needs_whole_stacks
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_waits_weigh_their_length_however_short_or_rare():
    """From another CPU: on the thread's own, its short sleeps would decide when looks can come."""
    event, truth = watch_mixed_waits(6, 499, *sorted(os.sched_getaffinity(0))[:2])
    found = {row["function"]: row["percent"] for row in event["self"]}
    assert {name: found[name] for name in truth} == pytest.approx(
        {name: 100 * seconds / sum(truth.values()) for name, seconds in truth.items()}, abs=10)
    assert event["weight"] / 1e9 == pytest.approx(sum(truth.values()), rel=0.2)


def wait_stacks(tmp_path, command, *options):
    output = tmp_path / "folded"
    cpustall("run", "--event", "wait", "--format", "folded", "-o", output, *options, "--", *command)
    return parse_folded(output.read_text())


@needs_whole_stacks
@pytest.mark.sanitized
def test_a_stack_ends_with_the_reason_and_the_kernel_function(tmp_path):
    stacks = wait_stacks(tmp_path, ["sh", "-c", 'timeout 1 "$@"; true', "sh", *scene("reasons")])
    for function, reason in [("deadlocked", "[lock]"), ("read_socket", "[network]"),
                             ("await_signal", "[other]"), ("reasons", "[sleep]")]:
        found = stacks.through(function).through(reason).whole()
        assert found.total() > 0.9 * stacks.through(function).total(), stacks
        assert all(reason in stack[-2:] for stack in found), found
    if os.path.exists("/proc/self/wchan"):
        assert "futex" in stacks.through("deadlocked").leaves().most_common(1)[0][0]


def test_a_task_has_the_waits_that_fell_within_it(tmp_path):
    emitter = itt.build("itt_emitter.c", intel=False)
    result = cpustall("run", "--event", "cpu", "--event", "wait", "--task", "demo.slow", "--format",
                      "json", "--", "sh", "-c", 'sleep 0.5; "$0" other 50 5; "$0" slow 100 8',
                      emitter)
    events = json.loads(result.stdout)["events"]
    assert events["wait"]["weight"] / 1e9 == pytest.approx(0.8, abs=0.2)
    assert events["cpu"]["weight"] / 1e9 < 0.1


@needs_whole_stacks
@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-O0"]), ("gcc", []), ("gcc", ["-fstack-clash-protection"]),
    ("clang", ["-fstack-clash-protection"])], ids=["-O0", "gcc", "gcc probes", "clang probes"])
def test_a_frame_pointer_is_found_and_never_taken_from_an_old_frame(tmp_path, compiler, flags):
    command = scene("frames", 5, flags=["-fno-omit-frame-pointer", *flags], compiler=compiler)
    stacks = wait_stacks(tmp_path, command, "--stack-size", 60000)
    assert "litter" not in stacks.frames(), stacks
    for function in ["small_frame", "medium_frame", "two_page_frame", "ten_page_frame",
                     "pushes_arguments"]:
        found = stacks.through(function)
        assert found and found == found.through("main", "frames", function).whole(), stacks
    growing = stacks.through("growing_frame")
    assert growing and growing == growing.through(CUT, "growing_frame"), stacks


@needs_whole_stacks
def test_a_java_lock_counts_as_a_mutex_and_a_wait_for_work_does_not(collectd, spawn, cgroup):
    service, other = cgroup.child("service"), cgroup.child("other")
    process = start_scene(spawn, service.wrap(java(17, "Contention")), stdin=subprocess.PIPE)
    start_scene(spawn, other.wrap(scene("pool", 4, 2)))
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"', more=f'Cgroup "{cgroup.path}/*"'),
                      interval=0.5)
    service, other = (f"cgroup-{itt.series_name(each.path, None)}" for each in (service, other))

    def has_function(name):
        return lambda values: any(name in each for each in values.family("function_self",
                                                                         "wait-all"))
    daemon.wait_round(has_function("Contention_serve"))
    calm = waiting(next_rounds(daemon, 2), service)
    assert calm["lock"] > 4 and calm["mutex"] < 0.3

    process.stdin.close()
    daemon.wait_round(has_function("takeMonitor"))
    rounds = next_rounds(daemon, 4)
    assert mean(rounds, "wait", "mutex", service) == pytest.approx(4, abs=1)
    assert mean(rounds, "wait", "mutex", other) < 0.3


@pytest.mark.parametrize("wakes", [0, 2], ids=["asleep", "taking turns"])
def test_a_pool_of_500_idle_threads_counts_as_one(collectd, spawn, wakes):
    pool = start_scene(spawn, scene("pool", 500, wakes))
    daemon = collectd(watching(f'"pid" {pool.pid}'), interval=0.5)
    daemon.wait_round(lambda values: values.family("wait").get("sleep", 0) > 0.5)
    rounds = next_rounds(daemon, 3)
    assert mean(rounds, "wait", "lock") < 1.3
    assert mean(rounds, "wait", "sleep") > 0.7 - mean(rounds, "wait", "run_queue")


def test_a_thousand_stuck_threads_leave_looks_for_the_others(collectd, spawn, cgroup):
    start_scene(spawn, cgroup.wrap(scene("deadlock", 1000)))
    start_scene(spawn, cgroup.wrap(scene("pool", 0, 0)))
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"', 400), interval=0.5)
    daemon.wait_round(lambda values: values.family("wait").get("sleep"))
    rounds = next_rounds(daemon, 4)
    assert mean(rounds, "wait", "mutex") == pytest.approx(1000, rel=0.1)
    # With an equal chance for each thread, most intervals would have no look at this one.
    assert sum(values.family("wait").get("sleep") == 0 for values in rounds) <= 1


def test_idle_threads_fade_but_one_stuck_on_a_disk_or_a_mutex_stays(collectd, spawn, cgroup,
                                                                    tmp_path):
    (tmp_path / "mount").mkdir()
    start_scene(spawn, cgroup.wrap(scene("stuck")), cwd=tmp_path)
    start_scene(spawn, cgroup.wrap(scene("reasons")))
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"'), interval=0.5)
    daemon.wait_round(lambda values: values.family("wait").get("lock", 0) >
                      values.family("wait").get("mutex", 0), "the idle thread")
    daemon.wait_round(lambda values: values.family("wait").get("lock", 0) ==
                      values.family("wait").get("mutex"), "the idle thread to fade")
    rounds = next_rounds(daemon, 3)
    found = waiting(rounds)
    assert (found["disk"], found["lock"]) == pytest.approx((1, 3), abs=0.4)


def queued_ns(pid):
    """In the run queue so far, and the time slices that ended those waits."""
    totals = [text.split() for text in thread_files(pid, "schedstat")]
    return sum(int(total[1]) for total in totals), sum(int(total[2]) for total in totals)


@needs_psi
def test_a_quota_above_a_cgroup_shows_as_throttling_and_in_the_run_queue(collectd, spawn, cleanup):
    slice_ = cleanup.enter_context(CpuCgroup())
    service = slice_.child("service")
    free = cleanup.enter_context(CpuCgroup())
    start_scene(spawn, free.wrap(scene("pool", 0, 0)))
    slice_.set_quota(0.02)
    # It needs a quarter of a CPU. The kernel averages pressure over the CPUs that a cgroup uses, so
    # a thread that moves between two shows half of its waiting.
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    process = start_scene(spawn, service.wrap([*pinned, *scene("service", 1, 7000)]))
    daemon = collectd(watching(f'"pid" {process.pid}', 50, f'Cgroup "{free.path}"'),
                      interval=0.5)
    rounds = next_rounds(daemon, 4)
    assert mean(rounds, "pressure", "throttled") > 60
    assert mean(rounds, "pressure", "cpu_some") > 60
    assert mean(rounds, "wait", "run_queue") == pytest.approx(0.9, abs=0.3)
    queued, slices = queued_ns(process.pid)
    assert 0.3 < mean(rounds, "wait", "run_queue_mean_ns") / (queued / slices) < 3
    assert 0 <= mean(rounds, "pressure", "steal") <= 100
    assert set(rounds[-1].family("pressure", f"cgroup-{free.path}")) == {
        "cpu_some", "memory_some", "memory_full", "io_some", "io_full"}, "it has no quota"

    slice_.set_quota(None)
    assert mean(next_rounds(daemon, 1), "pressure", "throttled") == 0


@needs_psi
def test_absent_pressure_files_give_no_series(collectd, cgroup):
    if not (cgroup.directory / "cgroup.pressure").exists():
        pytest.skip("needs Linux 6.1, to hide the files")
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"'), interval=0.25)
    assert daemon.wait_round().family("pressure")["io_full"] == 0
    (cgroup.directory / "cgroup.pressure").write_text("0")
    assert set(next_rounds(daemon, 1)[0].family("pressure")) == {"steal"}


@pytest.mark.parametrize("more, frequency, counted", [
    ("<Stacks>\nRuntimes false\n</Stacks>", 200, True),
    ("<Stacks>\nEnable false\n</Stacks>", 200, True),
    ("", 0, False),
], ids=["no runtimes", "no stacks", "no looks"])
def test_memory_is_not_read_when_turned_off(collectd, spawn, more, frequency, counted):
    process = start_scene(spawn, scene("tar_pit"))  # which would hang whoever read it
    daemon = collectd(watching(f'"pid" {process.pid}', frequency, more), interval=0.25)
    values = next_rounds(daemon, 4)[-1]
    assert "run_queue" in values.family("wait") and values.family("health")["waits"] == 1
    assert (values.family("wait").get("sleep", 0) > 0) == counted
    assert not values.family("stack", "wait-all")


def test_run_refuses_wait_stacks_that_its_configuration_forbids(tmp_path):
    config = tmp_path / "collectd.conf"
    config.write_text("LoadPlugin cpustall\n<Plugin cpustall>\n<Stacks>\nRuntimes false\n"
                      "</Stacks>\n</Plugin>\n")
    result = cpustall("run", "--event", "wait", "--config", config, "--", "touch", tmp_path / "ran",
                      status=1)
    assert "needs Enable and Runtimes" in result.stderr and not (tmp_path / "ran").exists()


def test_turned_off_there_is_no_series_and_no_thread(collectd, cgroup):
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\n<Waits>\nEnable false\n</Waits>',
                      interval=0.25)
    values = daemon.wait_round()
    assert not values.instances("pressure") | values.instances("wait")
    assert "waits" not in values.family("health")
    assert "cpustall-waits\n" not in thread_files(daemon.pid, "comm")


@pytest.mark.sanitized
@pytest.mark.threads
def test_a_stack_that_hangs_its_reader_costs_only_that_process_its_stacks(collectd, spawn, cgroup):
    start_scene(spawn, cgroup.wrap(scene("tar_pit", name="pit")))
    start_scene(spawn, cgroup.wrap(scene("pool", 0, 0)))
    daemon = collectd(watching(f'"cgroup" "{cgroup.path}"'), interval=0.5)
    daemon.wait_round(lambda values: values.family("pressure") and
                      "sleep" not in values.family("wait"), "pressure beside a hung reader")
    daemon.wait_until(lambda: daemon.messages("has hung, so its waits have no stacks"), "the news")
    daemon.wait_round(lambda values: values.family("wait").get("sleep", 0) > 2 and
                      any(name.startswith("scene-") and percent for name, percent
                          in values.family("stack", "wait-all").items()), "looks to go on")
    assert len(daemon.messages("has hung")) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_refused_looks_are_unknown_and_the_remedy_is_given(collectd, spawn):
    process = start_scene(spawn, scene("reasons"))
    daemon = collectd(watching(f'"pid" {process.pid}'), interval=0.25, wrapper=WITHOUT_PTRACE)
    values = daemon.wait_round(lambda values: values.family("drops")["refused_looks"])
    assert values.family("health")["waits"] == 0
    assert "run_queue" in values.family("wait")
    assert not any(set(REASONS) & set(values.family("wait")) for values in daemon.rounds())
    line, = daemon.messages("waits not working")
    assert "grant CAP_SYS_PTRACE" in line

    output = subprocess.check_output([*WITHOUT_PTRACE, CLI, "doctor", "--json", "--config",
                                      daemon.config])
    found = json.loads(output)["signals"]["waits"]
    assert found["state"] == "broken" and found["remedy"] in line
