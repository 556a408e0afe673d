"""What the samplers must not take from others: guests, context switches, descriptors, memory."""
import re
import resource
import subprocess
import sys

import pytest

from harness.paths import CLI, sanitizers
from harness.pmu_sim import Machine
from harness.processes import open_files, thread_files
from harness.programs import compile_program

HARD_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
AUXILIARY_EVENT = 0x8203
SAMPLE_TIME, SAMPLE_CALLCHAIN, SAMPLE_REGS_INTR = 1 << 2, 1 << 5, 1 << 18
PRECISE_STACKS = '<Stacks>\nEvent "frontend"\nEvent "memloads"\n</Stacks>'
THREADS = """
import sys, threading, time
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=time.sleep, args=[600]).start()
print(flush=True)
while True:
    time.sleep(0.01)
    sum(range(100000))
"""


def soft_limit(pid):
    return resource.prlimit(pid, resource.RLIMIT_NOFILE)[0]


@pytest.fixture
def precise_events(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    collectd(PRECISE_STACKS, interval=0.25, **machine.options()).wait_round()
    events = [event for event in machine.open_events()
              if event.precise_ip or event.config == AUXILIARY_EVENT]
    assert len(events) == 2 * 5
    return events


def test_precise_events_stay_out_of_guests_and_are_not_batched(precise_events):
    assert all("exclude_guest" in event.flags for event in precise_events)
    # As intel_pmu_large_pebs_flags has it, this rules out a callback at each context switch.
    assert all("use_clockid" in event.flags and event.sample_type & SAMPLE_TIME
               for event in precise_events if event.precise_ip)


def test_precise_stacks_get_registers_that_match_their_address(precise_events):
    assert {(event.precise_ip, bool(event.sample_type & SAMPLE_CALLCHAIN),
             bool(event.sample_type & SAMPLE_REGS_INTR))
            for event in precise_events if event.precise_ip} == {(1, True, True), (2, False, False)}


def test_precise_stacks_do_without_the_registers_that_lockdown_forbids(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    machine.lock_down()
    daemon = collectd(PRECISE_STACKS, interval=0.25, **machine.options())
    assert daemon.wait_round().family("health")["stacks"] == 1
    assert [event.precise_ip for event in machine.open_events()
            if event.sample_type & SAMPLE_CALLCHAIN] == [1] * 4


@pytest.mark.sanitized
@pytest.mark.parametrize("cpus", [2, 64])
def test_the_descriptor_limit_rises_only_as_far_as_needed(collectd, tmp_path, cpus):
    if HARD_LIMIT < 8192:
        pytest.skip("the hard limit on descriptors is too low to tell")
    machine = Machine(tmp_path, "spr", cpus=cpus)
    daemon = collectd("", interval=0.25, **machine.options(wrapper=["prlimit", "--nofile=1024:"]))
    health = daemon.wait_round().family("health")
    assert [health[signal] for signal in ("counters", "stacks", "memloads")] == [1, 1, 1]
    highest = max(open_files(daemon.pid))
    assert 1024 + 20 * cpus < highest < soft_limit(daemon.pid) <= highest + 300
    # Mapping the rings borrowed another real user.
    users = {tuple(re.search(r"^Uid:(.*)", status, re.M)[1].split())
             for status in thread_files(daemon.pid, "status")}
    assert users == {("0",) * 4}


def test_root_without_cap_setuid_is_told_whose_locked_memory_the_rings_take(collectd, spawn):
    target = f'Target "pid" {spawn(["sleep", "600"]).pid}'
    daemons = [collectd(target, interval=0.25, wrapper=wrapper)
               for wrapper in ([], ["setpriv", "--bounding-set=-setuid", "--inh-caps=-setuid"])]
    assert [daemon.wait_round().family("health")["stacks"] for daemon in daemons] == [1, 1]
    assert [len(daemon.messages("root's locked memory")) for daemon in daemons] == [0, 1]


def test_a_command_gets_the_descriptor_limit_that_it_came_with():
    output = subprocess.check_output(["prlimit", "--nofile=700:", CLI, "run", "sh", "-c",
                                      "ulimit -Sn"], text=True)
    assert output.startswith("700\n")


def start_threads(spawn, machine, count):
    workload = spawn(machine.confine([sys.executable, "-c", THREADS, count]),
                     stdout=subprocess.PIPE)
    workload.stdout.readline()
    return workload


@pytest.mark.sanitized
def test_a_process_with_too_many_threads_keeps_counters_and_what_else_fits(collectd, spawn,
                                                                           tmp_path):
    machine = Machine(tmp_path, "spr", cpus=16)
    target = f'Target "pid" {start_threads(spawn, machine, 35).pid}'
    daemon = collectd(target, interval=0.25,
                      **machine.options(wrapper=["prlimit", "--nofile=2048"]))
    values = daemon.wait_round(
        lambda values: values.family("stack", "cpu-all", "count").get("samples"), "samples")
    health = values.family("health")
    assert (health["counters"], health["topdown"], health["stacks"]) == (1, 1, 0)
    [complaint] = daemon.messages("not working")
    sampled = int(re.search(r"only (\d+) of the target's 35 threads", complaint)[1])
    assert values.family("topdown") and values.family("drops")["unsampled_threads"] == 35 - sampled

    advised = int(re.search(r"LimitNOFILE=(\d+)", complaint)[1])
    if advised <= HARD_LIMIT:
        daemon = collectd(target, interval=0.25,
                          **machine.options(wrapper=["prlimit", f"--nofile={advised}"]))
        assert daemon.wait_round().family("drops")["unsampled_threads"] == 0
        assert not daemon.messages("not working")


@pytest.mark.parametrize("limit", [1200, 3000], ids=["nothing fits", "some threads fit"])
def test_no_descriptor_limit_is_advised_where_none_would_be_enough(collectd, spawn, tmp_path,
                                                                   limit):
    machine = Machine(tmp_path, "none", cpus=224)
    daemon = collectd(f'Target "pid" {start_threads(spawn, machine, 300).pid}', interval=0.25,
                      **machine.options(wrapper=["prlimit", f"--nofile={limit}"]))
    assert daemon.wait_round().family("health")["stacks"] == 0
    [remedy] = {line.partition("Remedy: ")[2] for line in daemon.messages("not working")}
    assert 'Target "cgroup"' in remedy and "LimitNOFILE" not in remedy


def test_when_nothing_fits_there_is_one_remedy_and_no_futile_retry(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=128)
    daemon = collectd(f'Target "pid" {start_threads(spawn, machine, 60).pid}', interval=0.1,
                      **machine.options(wrapper=["prlimit", "--nofile=1200"]))
    daemon.wait_until(lambda: len(daemon.rounds()) > 10, "some intervals")
    complaints = daemon.messages("not working")
    assert {"topdown", "stacks", "memloads"} <= set(re.findall(r"\w+", " ".join(complaints)))
    assert len({complaint.partition("Remedy: ")[2] for complaint in complaints}) == 1, complaints
    assert not [event for event in machine.calls("open") if event.cpu >= 0]


def test_large_tables_do_not_stay_in_mallocs_arenas(collectd, cgroup):
    if sanitizers():
        pytest.skip("a sanitizer has an allocator of its own")
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"', interval=0.25,
                      preload=[compile_program("large_block.c", "-shared", "-fPIC")])
    daemon.wait_round()
    daemon.stop()
    assert "a large block is mapped" in daemon.output_file.read_text()
