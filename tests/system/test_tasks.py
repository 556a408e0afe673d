"""ITT tasks under real collectd: the figures that they give, and the samples joined to them."""
import json
import math
import platform
import re
import shutil
import subprocess
from collections import Counter, defaultdict

import pytest

from harness import itt
from harness.itt import expect_counts, figures
from harness.paths import CLI
from harness.pmu_figures import Load
from harness.pmu_sim import Machine

QUANTILES = {"p50_ns": 0.5, "p90_ns": 0.9, "p99_ns": 0.99, "p999_ns": 0.999}


@pytest.fixture
def socket(cleanup):
    return cleanup.enter_context(itt.socket_path())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with itt.shared_daemon(tmp_path_factory, "", "SlowMs 50", interval=0.5) as shared:
        yield shared


def total(daemon, task, figure):
    """The latest value of a cumulative series."""
    return daemon.rounds()[-1].family("task_hist", itt.series_name(task))[figure]


def nearest_rank(values, quantile):
    return sorted(values)[math.ceil(round(quantile * len(values), 6)) - 1]


@pytest.mark.sanitized
def test_an_event_loop_gets_exact_counts_and_its_own_percentiles(daemon):
    socket = daemon.task_socket
    command = itt.measured(socket, [itt.build("itt_event_loop.c", intel=True)])
    # Percentiles are an interval's, so the whole run has to fall within one.
    with itt.stopped(daemon):
        lines = subprocess.check_output(command, text=True).splitlines()
    inner, outer = defaultdict(list), defaultdict(list)
    for name, inside, outside in map(str.split, lines):
        inner[f"loop.{name}"].append(int(inside))
        outer[f"loop.{name}"].append(int(outside))

    expect_counts(daemon, {"loop.start": 1, "loop.turn": 1000, "loop.poll": 1000,
                           "loop.request": 3000, "loop.parse": 3000})
    for task in inner:
        for figure, quantile in QUANTILES.items():
            [reported] = figures(daemon, task, figure)
            assert (0.98 * nearest_rank(inner[task], quantile) <= reported
                    <= 1.02 * nearest_rank(outer[task], quantile)), (task, figure)
        assert figures(daemon, task, "p50_ns") == [
            pytest.approx(nearest_rank(inner[task], .5), rel=0.05)]
        assert max(inner[task]) <= figures(daemon, task, "max_ns")[0] <= max(outer[task])
        assert sum(inner[task]) <= total(daemon, task, "sum") <= sum(outer[task])
        assert total(daemon, task, "inf") == len(inner[task])


@pytest.mark.sanitized
def test_every_form_of_task_and_frame(collectd, spawn, socket):
    program = itt.build("itt_forms.c", "-rdynamic", intel=True)
    daemon = itt.wait_listening(collectd(itt.tasks_only(socket, tasks="SlowMs 50"), interval=0.5))
    process = spawn(itt.measured(socket, [program]), stdin=subprocess.PIPE)
    expect_counts(daemon, {"forms.start": 1})
    process.communicate(b"\n")
    assert process.returncode == 0

    symbols = subprocess.check_output(["nm", program], text=True)
    offset = int(re.search(r"(\w+) t hidden_function", symbols).group(1), 16)
    hidden = f"forms.itt_forms+{offset:#x}"
    exact_ns = {hidden: 3000, "forms.edge": 150_000_000, "forms.day": 86400 * 10**9,
                "forms.reset": 3_000_000, "forms.stamped": 1234, "forms.overlapped_ex": 7_000_000,
                "submitted.frame": 5000}
    once = [*exact_ns, "forms.outer", "forms.exported_function", "forms.mixed", "forms.unnamed",
            "forms.short", "second.long", "open.frame"]
    expect_counts(daemon, {**dict.fromkeys(once, 1), "forms.edge": 3, "forms.overlapped": 1000,
                           "forms.frame": 3})
    assert {task: total(daemon, task, "sum") for task in exact_ns} == exact_ns
    for slept in ("forms.outer", "second.long", "forms.frame"):
        assert max(figures(daemon, slept, "max_ns")) >= 2_000_000
    # The three lie in one bin, a microsecond apart, around SlowMs.
    assert sum(figures(daemon, "forms.edge", "slow_samples")) == 1
    assert max(figures(daemon, "forms.edge", "max_ns")) == 50_001_000


def test_slow_tasks_are_counted_and_then_zero(daemon):
    socket = daemon.task_socket
    subprocess.run(itt.emitter(socket, 60, "slow", count=3), check=True)
    expect_counts(daemon, {"demo.slow": 3})
    slow = figures(daemon, "demo.slow", "slow_samples")
    assert (sum(slow), slow[-1]) == (3, 0)


def test_unmodified_mold_yields_its_tbb_tasks(daemon, tmp_path):
    socket = daemon.task_socket
    if not shutil.which("mold"):
        pytest.skip("needs mold")
    (tmp_path / "empty.c").write_text("int main(void) { return 0; }\n")
    subprocess.run(itt.measured(socket, ["gcc", "-fuse-ld=mold", "empty.c", "-o", "empty"]),
                   cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "empty"], check=True)
    for task in ("tbb.tbb_parallel_for", "tbb.tbb_parallel_for_each"):
        daemon.wait_until(lambda: sum(figures(daemon, task)) > 1, task)
        assert 0 < figures(daemon, task, "p50_ns")[0] <= figures(daemon, task, "max_ns")[0]


def test_the_collector_needs_libc_alone_and_exports_one_symbol():
    dynamic = subprocess.check_output(["readelf", "-d", itt.COLLECTOR], text=True)
    parts_of_libc = {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    needed = set(re.findall(r"Shared library: \[(.*)\]", dynamic))
    assert "libc.so.6" in needed
    assert {name for name in needed if not name.startswith("ld-linux")} <= parts_of_libc
    assert "NODELETE" in dynamic and "STATIC_TLS" not in dynamic
    exported = subprocess.check_output(["nm", "-Dj", "--defined-only", itt.COLLECTOR], text=True)
    assert exported.split() == ["__itt_api_init"]


@pytest.mark.sanitized
def test_cgroups_get_their_own_tasks_and_the_target_excludes_others(collectd, spawn, socket,
                                                                    cgroup):
    first, second = cgroup.child("first"), cgroup.child("second")
    daemon = itt.wait_listening(collectd(itt.tasks_only(
        socket, f'Target "cgroup" "{cgroup.path}"\nCgroup "{cgroup.path}/*"'), interval=0.3))
    command = itt.measured(socket, [itt.script_program()])
    outsider = itt.Script(spawn, command)
    nested = itt.Script(spawn, first.child("nested").wrap(command))
    mover = itt.Script(spawn, second.wrap(command))
    for script, count in ((outsider, 1), (nested, 20), (mover, 300)):
        script("tasks", count, "work")
    expect_counts(daemon, {"script.work": 320})
    (first.directory / "cgroup.procs").write_text(str(mover.process.pid))
    daemon.wait_round()
    daemon.wait_round()
    mover("tasks", 4000, "work")
    mover.finish()
    for scope, count in ((first, 4020), (second, 300)):
        expect_counts(daemon, {"script.work": count}, f"cgroup-{itt.series_name(scope.path, None)}")
    assert itt.dropped(daemon, "refused_task_clients") == 0


def test_a_process_gone_before_it_is_seen_is_placed_or_counted_as_refused(collectd, socket, cgroup):
    daemon = itt.wait_listening(collectd(itt.tasks_only(socket, f'Target "cgroup" "{cgroup.path}"'),
                                         interval=0.3))
    with itt.stopped(daemon):
        subprocess.run(cgroup.wrap(itt.emitter(socket, 0, "inside", count=5)), check=True)
        subprocess.run(itt.emitter(socket, 0, "outside", count=5), check=True)
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if kernel < (6, 16):
        daemon.wait_until(lambda: itt.dropped(daemon, "refused_task_clients") == 2, "refusals")
    expect_counts(daemon, {"demo.inside": 5 if kernel >= (6, 16) else 0, "demo.outside": 0})


def test_a_pid_target_takes_its_descendants_alone(collectd, spawn, socket):
    command = itt.measured(socket, [itt.script_program()])
    child = itt.Script(spawn, ["sh", "-c", '"$@"; exit', "sh", *command])
    target = f'Target "pid" {child.process.pid}'
    daemon = itt.wait_listening(collectd(itt.tasks_only(socket, target), interval=0.3))
    itt.Script(spawn, command)("tasks", 1, "work")
    child("tasks", 20, "work")
    expect_counts(daemon, {"script.work": 20})


def samples_by_function(profiles, task=None):
    selection = ["--task", task] if task else []
    folded = subprocess.check_output([CLI, "report", profiles, "--format", "folded", *selection],
                                     text=True)
    counts = Counter()
    for stack, count in (line.rsplit(" ", 1) for line in folded.splitlines()):
        counts.update({frame: int(count) for frame in stack.split(";") if frame.startswith("in_")})
    return counts


@pytest.mark.parametrize("contained", [pytest.param(False, marks=pytest.mark.sanitized), True])
def test_samples_go_to_the_task_that_was_running(collectd, spawn, socket, cgroup, contained):
    program = itt.build("itt_alternating.c")
    command = itt.measured(socket, [program])
    if contained:
        namespaces = ["unshare", "--pid", "--fork", "--time", "--monotonic=123456"]
        command = itt.unprivileged(socket, program, wrapper=namespaces)
        if subprocess.run([*namespaces, "true"]).returncode:
            pytest.skip("needs pid and time namespaces")
    daemon = itt.wait_listening(collectd(f"""
        Target "cgroup" "{cgroup.path}"
        MaxCpuPercent 100
        <Stacks>
          Frequency 997
        </Stacks>
        <Tasks>
          Socket "{socket}"
        </Tasks>""", interval=0.5, favoured=True))
    process = spawn(cgroup.wrap(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"done\n"
    daemon.wait_named()
    daemon.stop()

    profiles = daemon.directory / "cpustall"
    everywhere = samples_by_function(profiles)
    assert everywhere["in_first"] > 500 and everywhere["in_neither"] > 50
    for task in ("first", "second"):
        joined = samples_by_function(profiles, f"turns.{task}")
        assert joined[f"in_{task}"] >= 0.99 * everywhere[f"in_{task}"], (joined, everywhere)
        assert joined[f"in_{task}"] >= 0.99 * joined.total(), joined


def test_load_samples_give_each_task_its_memory_latency(collectd, spawn, socket, cgroup, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.stream_loads([Load(300, "dram")], 1_000_000, real_stacks=True)
    daemon = itt.wait_listening(collectd(f"""
        Target "cgroup" "{cgroup.path}"
        MaxCpuPercent 100
        <MemLoads>
          Period 1009
        </MemLoads>
        <Tasks>
          Socket "{socket}"
        </Tasks>""", interval=0.5, **machine.options()))
    command = machine.confine(itt.measured(socket, [itt.build("itt_alternating.c")]))
    spawn(cgroup.wrap(command), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    daemon.wait_until(lambda: sum(figures(daemon, "turns.first")) > 5000, "half a second of work")
    daemon.stop()
    report = json.loads(subprocess.check_output(
        [CLI, "report", daemon.directory / "cpustall", "--format", "json"]))
    first, second = (report["task_memloads"][f"turns.{task}"] for task in ("first", "second"))
    assert first["max"] == second["max"] == 300
    assert report["memloads"]["dram"]["samples"] > first["samples"] + second["samples"]
    assert first["samples"] > 1.5 * second["samples"] > 0
