"""What is sampled, by which event and how often; and what still works when little is allowed."""
import errno
import math
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from harness.command import report_json
from harness.pmu_figures import Load
from harness.pmu_models import Guest
from harness.pmu_sim import Machine
from harness.processes import children, cpu_seconds, thread_cpu_seconds
from harness.programs import compile_program, sample_workload

FAST = "<Stacks>\nFrequency 499\n{}\n</Stacks>"
SOFTWARE = 1
FAULTING = """
import mmap
while True:
    with mmap.mmap(-1, 1 << 22) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[::4096] = bytes(1024)
"""
MAPPING = "import mmap\nwhile True: mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_EXEC).close()"


def share(interval, function, instance="cpu-all"):
    return sum(value for name, value in interval.family("function_self", instance).items()
               if f"-{function}-" in name)


def wait_for_function(daemon, function="parse_request", instance="cpu-all"):
    return daemon.wait_round(lambda interval: share(interval, function, instance) > 20, function)


def total(daemon, name, instance="cpu-all", since=0):
    return sum(interval.family("stack", instance, "count").get(name, 0)
               for interval in daemon.rounds()[since:])


def overall_share(daemon, function, instance="cpu-all"):
    return sum(share(interval, function, instance)
               * interval.family("stack", instance, "count").get("weight", 0)
               for interval in daemon.rounds()) / total(daemon, "weight", instance)


@pytest.mark.sanitized
@pytest.mark.threads
def test_without_a_pmu_the_probe_and_stacks_work_and_one_line_says_why(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "none")
    workload = spawn(machine.confine([sample_workload()]))
    daemon = collectd(f'Target "pid" {workload.pid}\n' + FAST.format(""), **machine.options())
    wait_for_function(daemon)
    interval = daemon.wait_round()

    plugins = {key[0] for seen in daemon.rounds() for key in seen}
    assert not plugins & {"cpustall_topdown", "cpustall_memload", "cpustall_memload_hist"}
    health = interval.family("health")
    assert not health.keys() & {"topdown", "memloads"}
    assert health["stacks"] == 1
    assert "context_switches" in interval.family("events")
    explanations = daemon.messages("topdown") + daemon.messages("memloads")
    assert len(set(explanations)) == 1 and len(explanations) == 2, explanations
    assert "PMU" in explanations[0]
    assert health.get("probe") == 1 or daemon.messages("probe not available")


@pytest.mark.sanitized
def test_when_every_event_is_refused_collectd_goes_on_and_recovers(collectd, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.refuse(errno.EPERM)
    daemon = collectd("", extra="LoadPlugin load", **machine.options())
    daemon.wait_until(lambda: len(daemon.rounds()) >= 3, "three intervals")
    interval = daemon.rounds()[-1]
    signals = ("counters", "topdown", "memloads", "stacks")
    assert [interval.family("health")[signal] for signal in signals] == [0, 0, 0, 0]
    assert not interval.family("events") and not interval.family("topdown")
    assert sum(value["plugin"] == "load" for value in daemon.other_values()) >= 3
    [complaint] = daemon.messages("not working")
    assert "perf_event_paranoid" in complaint and "Remedy" in complaint

    machine.refuse(0)
    daemon.wait_round(lambda later: all(later.family("health")[signal] for signal in signals))


def test_a_cgroup_without_the_perf_event_controller_is_explained(collectd, cgroup, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.refuse(errno.ENOENT)
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"', interval=0.25, **machine.options())
    health = daemon.wait_round().family("health")
    assert [health[signal] for signal in ("counters", "topdown", "memloads", "stacks")] == [0] * 4
    [complaint] = daemon.messages("not working")
    assert "perf_event controller" in complaint and "cgroup_no_v1=perf_event" in complaint


def without(capability):
    return ["setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}"]


def test_without_cap_sys_ptrace_one_line_says_what_it_costs(collectd, spawn):
    plugin = f'Target "pid" {spawn([sample_workload()]).pid}\n' + FAST.format("")
    daemons = [collectd(plugin, interval=0.25, wrapper=wrapper)
               for wrapper in ([], without("sys_ptrace"))]
    for daemon in daemons:
        daemon.wait_until(lambda: total(daemon, "samples") > 50, "samples")
    assert [len(daemon.messages("CAP_SYS_PTRACE, or other")) for daemon in daemons] == [0, 1]


def test_without_cap_syslog_one_line_says_why_kernel_names_are_missing(collectd, spawn):
    if int(subprocess.check_output([*without("syslog"), "grep", "-m1", " _stext$",
                                    "/proc/kallsyms"]).split()[0], 16):
        pytest.skip("this kernel shows its addresses to everyone")
    reader = spawn(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M"])
    daemon = collectd(f'Target "pid" {reader.pid}\n' + FAST.format(""), interval=0.25,
                      wrapper=without("syslog"))
    for _ in range(3):
        daemon.wait_round(lambda interval: share(interval, "_kernel_") > 50, "unnamed frames")
    assert len(daemon.messages("grant CAP_SYSLOG")) == 1


def test_the_probe_measures_memory_under_its_own_name(collectd, spawn):
    daemon = collectd(f'Target "pid" {spawn(["sleep", "600"]).pid}')
    daemon.wait_round()
    intervals = [daemon.wait_round(lambda interval: interval.instances("probe")
                                   or "probe" not in interval.family("health")) for _ in range(2)]
    if "probe" not in intervals[0].family("health"):
        pytest.skip(daemon.messages("probe not available")[0])
    for interval in intervals:
        node = min(interval.instances("probe"))
        latency = interval.family("probe", node, "latency")
        assert node.startswith("local-node-")
        assert 30 < latency["p50_ns"] <= latency["p90_ns"] <= latency["max_ns"] <= 16384
        count = interval.family("probe", node, "count")["samples"]
        assert count == sum(interval.family("probe", node, "bucket").values()) >= 100


@pytest.mark.sanitized
def test_a_pid_covers_the_children_it_had_and_those_it_starts(collectd, spawn, tmp_path):
    go = tmp_path / "go"
    os.mkfifo(go)
    parent = spawn(["sh", "-c", '"$0" & read _ <"$1"; kill $!; "$2" -c "while 1: pass" & wait',
                    sample_workload(), go, sys.executable])
    daemon = collectd(f'Target "pid" {parent.pid}\n' + FAST.format(""))
    wait_for_function(daemon)
    go.write_text("\n")
    daemon.wait_round(lambda interval: share(interval, "parse_request") == 0 and any(
        name.startswith("python") for name in interval.family("function_self", "cpu-all")))
    parent.kill()
    daemon.wait_round(lambda interval: interval.family("health")["stacks"] == 0)
    assert len(daemon.messages(f"{parent.pid} is not running")) == 1


@pytest.mark.sanitized
def test_a_cgroup_is_sampled_once_it_exists_and_again_after_a_restart(collectd, spawn, cgroup):
    daemon = collectd(f'Target "cgroup" "{cgroup.path}/service"\n' + FAST.format(""))
    assert daemon.wait_round().family("health")["stacks"] == 0
    assert len(daemon.messages(f"{cgroup.path}/service")) == 1
    for _ in range(2):
        with cgroup.child("service") as service:
            spawn(service.wrap([sample_workload()]))
            assert wait_for_function(daemon).family("health")["stacks"] == 1
        daemon.wait_round(lambda interval: not share(interval, "parse_request"))


def test_weights_are_seconds_of_cpu_whichever_event_drives_sampling(collectd, spawn, tmp_path):
    machine, liar = Machine(tmp_path / "honest", "spr"), Machine(tmp_path / "liar", "spr")
    liar.lie()
    workload = spawn(machine.confine([sample_workload()]))
    plugin = f'Target "pid" {workload.pid}\nMaxCpuPercent 100\n' + FAST.format("")
    daemons = [collectd(plugin, **each.options()) for each in (machine, liar)]
    for daemon, each, by_clock in zip(daemons, (machine, liar), (False, True)):
        interval = wait_for_function(daemon)
        counts = interval.family("stack", "cpu-all", "count")
        assert counts["weight"] == pytest.approx(counts["samples"] / 499, rel=0.05)
        assert interval.family("health")["frequency"] == pytest.approx(499, rel=0.05)
        samplers = [event for event in each.open_events()
                    if event.period > 1 and not event.precise_ip]
        assert samplers and all((event.type == SOFTWARE) == by_clock for event in samplers)


def test_when_counters_take_turns_cpu_time_is_sampled_by_the_clock(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "spr")
    workload = spawn(machine.confine([sample_workload()]))
    daemon = collectd(f'Target "pid" {workload.pid}\n' + FAST.format(""), **machine.options())

    def by_clock():
        return {event.type == SOFTWARE for event in machine.open_events()
                if event.period > 1 and not event.precise_ip}

    wait_for_function(daemon)
    assert by_clock() == {False}
    machine.set_running(0.5)
    daemon.wait_until(lambda: by_clock() == {True}, "the clock")
    daemon.wait_round()
    wait_for_function(daemon)


def stack_samplers(machine):
    return [event for event in machine.calls("open") if event.period > 1 and not event.precise_ip]


@pytest.mark.parametrize("where", ["guest", "scopes"])
def test_where_counters_are_taken_unseen_the_clock_is_used_from_the_start(collectd, cgroup,
                                                                          tmp_path, where):
    machine = Machine(tmp_path, "spr", guest=where == "guest")
    daemon = collectd(f'Cgroup "{cgroup.path}"' if where == "scopes" else "", interval=0.25,
                      **machine.options())
    assert daemon.wait_round().family("health")["stacks"] == 1
    assert {event.type for event in stack_samplers(machine)} == {SOFTWARE}


def test_a_guests_missing_register_is_no_fault(collectd, tmp_path):
    machine = Machine(tmp_path, "icx", guest=Guest(pebs=True))
    daemon = collectd("", interval=0.25, **machine.options())
    assert "memloads" not in daemon.wait_round().family("health")
    assert daemon.messages("memloads not available") and not daemon.messages("not working")


def test_a_users_metrics_do_not_steer_the_sampler(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "spr")
    workload = spawn(machine.confine([sample_workload()]))
    daemon = collectd(f"""Target "pid" {workload.pid}
        <Counters>
          Metric "ghz" "100 * instructions / unhalted_cycles"
          Metric "coverage_cycles" "0.1 * instructions / unhalted_cycles"
        </Counters>
        """ + FAST.format(""), interval=0.25, **machine.options())
    daemon.wait_until(lambda: len(daemon.rounds()) > 3 and total(daemon, "samples", since=3) > 50,
                      "samples")
    assert daemon.rounds()[-1].family("metric")["ghz"] == pytest.approx(150, rel=0.01)
    assert total(daemon, "weight") == pytest.approx(total(daemon, "samples") / 499, rel=0.03)
    assert SOFTWARE not in {event.type for event in stack_samplers(machine)}


def test_several_events_each_give_their_own_stacks(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.stream_loads([Load(400)], per_second=2e6, real_stacks=True)
    workload = spawn(machine.confine([sample_workload()]))
    events = 'Event "cpu"\nEvent "frontend"\nEvent "memloads"\nEvent "BR_MISP_RETIRED.ALL_BRANCHES"'
    machine.set_rates({0xc5: 1e8})
    daemon = collectd(f'Target "pid" {workload.pid}\n' + FAST.format(events), **machine.options())
    wait_for_function(daemon)
    instances = daemon.wait_round().instances("stack") - {"wait-all"}
    assert len(instances) == 4 and {"frontend-all", "memloads-all"} < instances
    for instance in instances:
        daemon.wait_until(lambda: any("accept_client__parse_request" in name
                                      for interval in daemon.rounds()
                                      for name in interval.family("stack", instance)), instance)
    frontend = [event for event in machine.open_events() if event.config == 0x1c6]
    assert frontend and all(event.precise_ip and event.config1 & 0xff == 6 for event in frontend)
    assert total(daemon, "weight", "memloads-all") % 400 == 0


def test_loads_name_the_function_that_waits_longest_not_most_often(collectd, spawn, tmp_path):
    program = compile_program("metronome.c", "-no-pie")
    symbols = subprocess.check_output(["nm", program], text=True)
    main, beat = (int(re.search(rf"^(\w+) \w {name}$", symbols, re.M)[1], 16)
                  for name in ("main", "beat"))
    machine = Machine(tmp_path, "spr")
    workload = spawn(machine.confine([program]))
    daemon = collectd(f'Target "pid" {workload.pid}\n<MemLoads>\nPeriod 10007\n</MemLoads>\n'
                      + FAST.format(""), **machine.options())
    wait_for_function(daemon, "beat")
    machine.play_loads([Load(40, ip=main)] * 90 + [Load(1440, ip=beat)] * 10)
    daemon.wait_until(lambda: total(daemon, "samples", "memloads-all") == 100, "the loads")
    assert total(daemon, "weight", "memloads-all") == 10007 * (90 * 40 + 10 * 1440)
    assert overall_share(daemon, "beat", "memloads-all") == pytest.approx(80, abs=0.1)


def test_a_storm_of_page_faults_is_sampled_sparingly_and_weighed_truly(collectd, spawn):
    workload = spawn([sys.executable, "-c", FAULTING])
    daemon = collectd(f'Target "pid" {workload.pid}\n<Stacks>\nEvent "page-faults"\n</Stacks>')
    daemon.wait_named()
    first = len(daemon.rounds()) - 1
    daemon.wait_until(lambda: len(daemon.rounds()) >= first + 5, "five intervals")
    intervals = daemon.rounds()[first:]
    faults = [interval.family("events")["page_faults"] for interval in intervals]
    counts = [interval.family("stack", "page_faults-all", "count") for interval in intervals[1:]]
    assert sum(count["weight"] for count in counts) == pytest.approx(faults[-1] - faults[0], rel=.2)
    assert sum(count["samples"] for count in counts) < 4 * 49 * os.cpu_count() * len(counts)


def test_an_event_that_this_cpu_lacks_is_reported_and_the_rest_runs(collectd, spawn, tmp_path):
    machine = Machine(tmp_path, "zen4")
    workload = spawn(machine.confine([sample_workload()]))
    daemon = collectd(f'Target "pid" {workload.pid}\n'
                      + FAST.format('Event "cpu"\nEvent "frontend"'), **machine.options())
    assert wait_for_function(daemon).family("health")["stacks"] == 0
    assert len(daemon.messages("stacks not working")) == 1


def own_cpu_seconds(daemon):
    """Of the plugin's threads and of what it started, by the kernel's account."""
    return sum(map(cpu_seconds, children(daemon.pid))) + thread_cpu_seconds(daemon.pid, "cpustall*")


def test_max_cpu_percent_is_kept_and_told_of_and_weights_stay_right(collectd, spawn, cgroup):
    percent = 0.2
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\nMaxCpuPercent {percent}\n'
                      "<Stacks>\nFrequency 9999\n</Stacks>", interval=2)
    daemon.wait_until(lambda: daemon.messages("sampling cpu-clock"), "the start")
    workload = spawn(cgroup.wrap([sample_workload()]))
    daemon.wait_until(lambda: daemon.messages(f"to keep MaxCpuPercent {percent}"), "the log")
    daemon.wait_round()
    began, spent = time.monotonic(), own_cpu_seconds(daemon)
    daemon.wait_until(lambda: time.monotonic() > began + 8, "some intervals")
    # It takes a second to see an excess, and another to be sure that it has ended.
    assert own_cpu_seconds(daemon) - spent < percent / 100 * (time.monotonic() - began + 2)

    workload.send_signal(signal.SIGSTOP)
    daemon.wait_named()
    lost = daemon.rounds()[-1].family("drops")["lost_samples"] / 9999
    assert total(daemon, "weight") + lost == pytest.approx(cpu_seconds(workload.pid), rel=0.15)
    assert total(daemon, "samples") < 9999 * total(daemon, "weight") / 1.5
    # Slowed samples weigh more, so the share is as noisy as that of fewer equal ones.
    counts = [interval.family("stack", "cpu-all", "count") for interval in daemon.rounds()]
    variance = sum(each["weight"] ** 2 / each["samples"] for each in counts if each.get("samples"))
    deviation = math.sqrt(60 * 40 * variance) / total(daemon, "weight")
    assert overall_share(daemon, "parse_request") == pytest.approx(60, abs=2 + 4 * deviation)
    assert len(daemon.messages("sampling slowed")) == 1
    daemon.stop()
    assert report_json(daemon.directory / "cpustall")["max_slowdown"] > 1.5


def test_costs_that_no_period_reduces_are_told_of_and_leave_sampling_alone(collectd, tmp_path):
    """Here they are reading counters, and checking that the CPUs are still there."""
    machine = Machine(tmp_path, "spr", cpus=224)
    daemon = collectd("MaxCpuPercent 1\n<Waits>\nEnable false\n</Waits>", interval=0.05,
                      **machine.options())
    daemon.wait_until(lambda: daemon.messages("MaxCpuPercent 1 cannot be kept"), "the log")
    assert {interval.family("health")["frequency"] for interval in daemon.rounds()} == {9}


def test_a_storm_of_mappings_is_shut_out_and_names_go_on(collectd, spawn, cgroup):
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\nMaxCpuPercent 1\n' + FAST.format(""))
    daemon.wait_round()
    storm = spawn(cgroup.wrap([sys.executable, "-c", MAPPING]))
    daemon.wait_round(lambda interval: interval.family("drops")["lost_process_records"])
    storm.kill()
    spawn(cgroup.wrap([sample_workload()]))
    wait_for_function(daemon)


def test_rings_stay_within_128_mib_on_a_large_host(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=224, sockets=2, smt=True, isolated=[7], nohz_full=[9])
    # The tests are a Python process, whose frames would get rings of their own.
    daemon = collectd("<Stacks>\nRuntimes false\n</Stacks>", **machine.options())
    health = daemon.wait_round().family("health")
    assert (health["stacks"], health["memloads"], health["frequency"]) == (1, 1, 10)
    rings = machine.calls("mmap")
    assert len(rings) == 3 * 222 and not {ring.cpu for ring in rings} & {7, 9}
    assert sum(ring.result for ring in rings) <= 128 << 20


def test_counters_for_too_many_cgroups_leave_sampling_its_descriptors(collectd, cgroup, tmp_path):
    for number in range(20):
        cgroup.child(str(number))
    machine = Machine(tmp_path, "spr", cpus=32)
    daemon = collectd(f'Cgroup "{cgroup.path}/*"\nMaxCgroups 20',
                      **machine.options(wrapper=["prlimit", "--nofile=2048"]))
    interval = daemon.wait_round()
    assert [interval.family("health")[signal] for signal in ("stacks", "memloads")] == [1, 1]
    assert interval.family("topdown")
    assert len(daemon.messages("LimitNOFILE")) == 1
