"""Every sample has its own cgroup and its thread's name, whether or not a scope asks for them."""
import json
import sys

import pytest

from harness import captures as c
from harness.command import cpustall, report_json
from harness.scenes import Stage

# Three threads name themselves and spin in turn. The first waits for a line of input.
THREADS = """
import sys, threading, time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
def work(name, gate):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(name)
    if gate:
        print("ready", flush=True)
        sys.stdin.readline()
    spin(0.15)
for name, gate in (sys.argv[1] + "-1", True), ("late-7", False), ("late-12", False):
    thread = threading.Thread(target=work, args=(name, gate))
    thread.start()
    thread.join()
print("done", flush=True)
sys.stdin.readline()
"""
WITHOUT_HANDLES = ["setpriv", "--bounding-set=-dac_read_search", "--inh-caps=-dac_read_search"]


def start_service(stage, unit, thread):
    cgroup = stage.cgroup.child(unit).child("inner")
    return stage.start(*cgroup.wrap([sys.executable, "-c", THREADS, thread]), gated=True)


def threads_of(event):
    """Those that spun: 0.15 s is about 150 samples."""
    return {bar["thread"] for bar in event["threads"] if bar["samples"] > 75}


@pytest.mark.sanitized
@pytest.mark.parametrize("wrapper", [[], WITHOUT_HANDLES], ids=["by id", "by scanning"])
def test_samples_have_their_cgroup_and_thread_without_any_scope(wrapper):
    with Stage() as stage:
        start_service(stage, "web.service", "accept")
        stage.watch(wrapper=wrapper)
        start_service(stage, "db.service", "flush")
        stage.settle()
        stage.daemon.stop()
        directory = stage.daemon.directory / "cpustall"
        cpu = report_json(directory)["events"]["cpu"]
        services = {bar["service"]: bar["cgroup"] for bar in cpu["services"]}
        for unit, thread in ("web.service", "accept"), ("db.service", "flush"):
            assert services[unit] == f"{stage.cgroup.path}/{unit}"
            narrowed = report_json(directory, "--cgroup", f"{unit}/inner")["events"]["cpu"]
            assert threads_of(narrowed) == {thread, "late"}
        if not wrapper:
            assert sum(bar["samples"] for bar in cpu["services"]) == cpu["samples"]


def test_stack_finds_a_scope_that_lies_above_its_samples():
    with Stage() as stage:
        start_service(stage, "web.service", "accept")
        stage.watch(plugin=f'Cgroup "{stage.cgroup.path}/*"')
        scope, = (name for name in stage.settle().instances("stack")
                  if name.startswith("cpu-cgroup-"))
        stage.daemon.stop()
        found = cpustall("stack", scope, stage.daemon.directory / "cpustall").stdout
        assert found == f"cgroup {stage.cgroup.path}/web.service\n"


def test_a_command_has_threads_and_a_timeline():
    program = THREADS.replace("spin(0.15)", "spin(0.15); time.sleep(0.6)")
    output = cpustall("run", "--format", "json", "--thread", "late", "--", sys.executable, "-c",
                      program, "first").stdout
    cpu = json.loads(output)["events"]["cpu"]
    assert [bar["thread"] for bar in cpu["threads"]] == ["late"]
    timeline = cpu["timeline"]
    assert sum(timeline["rates"]) * timeline["step_ns"] == pytest.approx(cpu["weight"], rel=0.01)


def test_a_capture_names_threads_by_its_own_records_alone(tmp_path):
    clock = c.Event()
    records = [clock.sample(1, 0x1000), clock.exec(2, "pool-3"), clock.sample(3, 0x1000)]
    (tmp_path / "perf.data").write_bytes(c.file_form([clock], records))
    threads = report_json(tmp_path / "perf.data")["events"]["cpu"]["threads"]
    assert [(bar["thread"], bar["samples"]) for bar in threads] == [("pool", 1)]
