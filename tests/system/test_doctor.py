"""`cpustall doctor`, on this machine and on simulated ones."""
import errno
import json
import os
import platform
import re
import signal
import subprocess
import time

import pytest

from harness.collectd import COLLECTD, Collectd
from harness.command import cpustall
from harness.level_3 import CYCLES, STALLS
from harness.paths import CLI
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.pmu_uncore import Controllers
from harness.processes import wait_for
from harness.programs import compile_program

SIGNALS = ["counters", "topdown", "bandwidth", "memloads", "probe", "stacks", "symbolizer", "tasks",
           "waits"]
NO_PROBE = "<Probe>\nEnable false\n</Probe>"
CATEGORIES = ["retiring", "bad_spec", "fe_bound", "be_bound",
              "heavy_ops", "br_mispredict", "fetch_lat", "mem_bound"]
# Made up: what a sound PMU might count for each workload.
BOTTLENECKS = {"frontend": dict(zip(CATEGORIES, [5, 3, 90, 2, 1, 2, 85, 1])),
               "memory": dict(zip(CATEGORIES, [2, 1, 2, 95, 1, 1, 1, 90])),
               "mispredict": dict(zip(CATEGORIES, [15, 50, 25, 10, 1, 49, 15, 2]))}
CAUSES = {event: share * CYCLES for event, share in (STALLS | {"icache_data_stalls": 0.4}).items()}


def doctor(*arguments, **options):
    return json.loads(cpustall("doctor", "--json", *arguments, **options).stdout)


def write_config(path, block):
    path.write_text(f'BaseDir "{path.parent}"\nLoadPlugin cpustall\n'
                    f'<Plugin cpustall>\n{block}\n</Plugin>\n')
    return path


def states(findings):
    return {name: found["state"] for name, found in findings["signals"].items()}


def verify(machine, workload, status):
    found = doctor("--verify", workload, machine=machine, status=status)["verification"]
    assert found["verdict"] == ["passed", "failed"][status]
    return {check["check"]: check["outcome"] for check in found["checks"]}


@pytest.mark.sanitized
def test_text_and_json_say_the_same_of_this_machine(tmp_path, spawn):
    config = tmp_path / "collectd.conf"
    pid = spawn(["sleep", "600"]).pid
    write_config(config, f'Target "pid" {pid}\n<Tasks>\nEnable true\n</Tasks>')
    findings, text = doctor("--config", config), cpustall("doctor", "--config", config).stdout
    assert list(findings["signals"]) == SIGNALS
    assert (findings["target"], findings["kernel"]) == (f"pid {pid}", platform.release())
    assert states(findings)["stacks"] == states(findings)["tasks"] == "working"
    lines = [line.split(None, 2) for line in text.splitlines()]
    for name in set(SIGNALS) - {"probe"}:
        assert [name, states(findings)[name], findings["signals"][name]["reason"]] in lines
    assert len({len(start) for start in re.findall(r"^\w+ +(?=working )", text, re.M)}) == 1


def test_json_stays_valid_when_a_name_is_not_utf_8(tmp_path):
    config = tmp_path / "collectd.conf"
    config.write_bytes(b'LoadPlugin cpustall\n<Plugin cpustall>\nTarget "cgroup" "caf\xe9"\n'
                       b"<Probe>\nEnable false\n</Probe>\n</Plugin>\n")
    assert doctor("--config", config)["target"].endswith(r"caf\xe9")


def test_everything_works_on_sapphire_rapids(tmp_path):
    machine = Machine(tmp_path, "spr")
    Controllers(machine, "spr")
    found = states(doctor(machine=machine))
    assert {found[name] for name in SIGNALS if name not in ("probe", "tasks")} == {"working"}


def test_tasks_are_off_until_they_are_enabled(tmp_path):
    config = write_config(tmp_path / "collectd.conf", f'Target "pid" {os.getpid()}\n{NO_PROBE}')
    assert states(doctor("--config", config))["tasks"] == "off"


@pytest.mark.sanitized
def test_it_follows_the_daemon_and_its_snapshots(tmp_path, spawn):
    block = f'Target "pid" {spawn(["sleep", "600"]).pid}\n{NO_PROBE}'
    with Collectd(tmp_path / "ours", block) as daemon:
        daemon.wait_round()
        found = doctor("--config", daemon.config)
        assert (found["collectd"]["state"], found["collectd"]["pid"]) == ("working", daemon.pid)
        assert found["snapshots"]["last_stored"] is None
        other = doctor("--config", write_config(tmp_path / "collectd.conf", block))["collectd"]
        assert (other["state"], other["pid"]) == ("broken", None)

        flushed = time.time()
        os.kill(daemon.pid, signal.SIGUSR1)
        wait_for(lambda: any(daemon.directory.glob("cpustall/2*.zst")), "a snapshot")
        stored = doctor("--config", daemon.config)["snapshots"]
        assert stored["state"] == "working"
        assert daemon.rounds()[0].time - 1 <= stored["last_stored"] <= time.time() + 1
    text = cpustall("doctor", "--config", daemon.config).stdout
    assert re.search(r"^collectd +broken +not running", text, re.M)
    assert re.search(rf"^snapshots +off +last stored .* s ago, in {daemon.directory}/cpustall$",
                     text, re.M)
    assert doctor("--config", daemon.config)["snapshots"]["last_stored"] >= int(flushed)


def test_a_daemon_from_before_the_plugin_needs_a_restart(tmp_path, spawn):
    config, log = tmp_path / "collectd.conf", tmp_path / "log"
    config.write_text(f'BaseDir "{tmp_path}"\nFQDNLookup false\nLoadPlugin logfile\n'
                      f'<Plugin logfile>\nFile "{log}"\n</Plugin>\n')
    process = spawn([COLLECTD, f"-fC{config}"])
    wait_for(lambda: log.exists() and "read-loop" in log.read_text(), "collectd")
    write_config(config, f'Target "pid" {process.pid}\n{NO_PROBE}')
    found = doctor("--config", config)["collectd"]
    assert (found["state"], found["pid"]) == ("broken", process.pid)
    assert "without the plugin" in found["reason"] and "restart" in found["remedy"]


def test_a_daemon_that_may_open_no_event_is_broken_though_doctor_may(tmp_path, collectd, spawn):
    """As under a unit with an empty CapabilityBoundingSet."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to run a program as another user")
    sleeper = spawn(["sleep", "600"], user=65534)
    daemon = collectd(f'Target "pid" {sleeper.pid}\n{NO_PROBE}',
                      wrapper=["setpriv", "--bounding-set=-all"])
    daemon.wait_until(lambda: len(daemon.rounds()) > 6, "the end of its start-up")
    found = doctor("--config", daemon.config)
    assert (states(found)["stacks"], found["collectd"]["state"]) == ("working", "broken")
    assert "capabilities" in found["collectd"]["remedy"]


def test_doctor_and_plugin_give_one_diagnosis(tmp_path, collectd):
    machine = Machine(tmp_path, "spr")
    machine.refuse(errno.EACCES)
    stacks = doctor(machine=machine)["signals"]["stacks"]
    assert stacks["state"] == "broken" and "perf_event_paranoid" in stacks["reason"]
    assert stacks["remedy"] in cpustall("doctor", machine=machine).stdout
    daemon = collectd("", **machine.options())
    daemon.wait_until(lambda: any(stacks["remedy"] in line
                                  for line in daemon.messages(stacks["reason"])), "that diagnosis")


def test_with_no_pmu_nothing_can_be_verified(tmp_path):
    machine = Machine(tmp_path, "none")
    findings = doctor("--verify", machine=machine, status=1)
    assert states(findings)["topdown"] == states(findings)["memloads"] == "unsupported"
    assert (findings["verification"]["verdict"], findings["verification"]["checks"]) == (
        "unverified", [])
    text = cpustall("doctor", "--verify", machine=machine, status=1).stdout
    assert "PMU" in text.partition("Could verify nothing: ")[2] and "passed" not in text


@pytest.mark.parametrize("workload", [
    "frontend", pytest.param("memory", marks=pytest.mark.sanitized), "mispredict"])
def test_verify_passes_when_the_pmu_names_the_bottleneck(tmp_path, workload):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(BOTTLENECKS[workload])
    machine.set_rates(CAUSES)
    machine.stream_loads([Load(350, "dram"), Load(420, "dram"), Load(70, "l3")], per_second=1e6)
    checks = ["level_1", "level_2", "perf_ipc", "perf_level_1"]
    checks += ["load_source", "load_latency", "beside_loads"] * (workload == "memory")
    checks += ["level_3"] * (workload != "mispredict")
    assert verify(machine, workload, 0) == dict.fromkeys(checks, "passed")


def test_verify_fails_when_it_names_another(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(BOTTLENECKS["frontend"] | {"mem_bound": 0})
    machine.stream_loads([Load(40, "dram"), *[Load(70, "l3")] * 9], per_second=1e6)
    outcomes = verify(machine, "memory", 1)
    assert {check for check in outcomes if outcomes[check] == "failed"} == {
        "level_1", "level_2", "level_3", "load_source", "load_latency"}


def test_verify_fails_when_perf_disagrees_and_prints_all_figures(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(BOTTLENECKS["frontend"])
    machine.set_rates(CAUSES)
    perf = tmp_path / "perf"
    perf.write_text("#!/bin/sh\nprintf '%s;;%s;1;100.00;;\\n' 100 cycles 300 instructions 50 "
                    "topdown-retiring 0 topdown-bad-spec 50 topdown-fe-bound 0 topdown-be-bound\n")
    perf.chmod(0o755)
    text = cpustall("doctor", "--verify", "frontend", machine=machine, status=1,
                    env={"PATH": f"{tmp_path}:/usr/bin:/bin"}).stdout
    assert "frontend_bound 90.0%" in text and platform.release() in text
    assert "1.500 instructions a cycle, and perf has 3.000" in text
    assert "icache 40.0%" in text
    assert text.endswith("Verification failed: 3 checks passed, 2 failed, 0 skipped.\n")


def test_verify_fails_on_a_pmu_that_gives_no_loads(tmp_path):
    machine = Machine(tmp_path, "icx")
    machine.set_topdown(BOTTLENECKS["memory"])
    outcomes = verify(machine, "memory", 1)
    assert (outcomes["level_1"], outcomes["load_source"]) == ("passed", "failed")


def test_verify_reaches_level_3_where_no_counter_is_spare(tmp_path):
    machine = Machine(tmp_path, "spr", guest=True)
    machine.set_topdown(BOTTLENECKS["frontend"])
    machine.set_rates(CAUSES)
    checks = doctor("--verify", "frontend", machine=machine)["verification"]["checks"]
    [check] = [check for check in checks if check["check"] == "level_3"]
    assert check["outcome"] == "passed" and "by multiplexing" in check["detail"]


def test_verify_fails_on_a_pmu_that_lies(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.lie()
    text = cpustall("doctor", "--verify", "mispredict", machine=machine, status=1).stdout
    assert "implausible" in text and "Verification failed: 0 checks passed" in text


@pytest.mark.parametrize("workload, guest, rerun", [("frontend", True, "level_3"),
                                                    ("memory", False, "beside_loads")])
def test_verify_fails_on_a_pmu_that_lies_only_in_a_rerun(spawn, tmp_path, workload, guest, rerun):
    machine = Machine(tmp_path, "spr", guest=guest)
    machine.set_topdown(BOTTLENECKS[workload])
    machine.set_rates(CAUSES)
    machine.stream_loads([Load(350)], per_second=1e6)
    gate = compile_program("workload_gate.c", "-shared", "-fPIC", name="workload_gate.so")
    process = spawn(machine.command(["sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"', gate, CLI,
                                     "doctor", "--json", "--verify", workload]),
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                    bufsize=0)
    arrivals = (line for line in process.stderr if line == b"at the gate\n")
    next(arrivals)
    process.stdin.write(b"\n")
    next(arrivals)
    machine.set_rates({"cycles": 1e13})
    found = json.loads(process.communicate(timeout=120)[0])["verification"]
    [check] = [check for check in found["checks"] if check["check"] == rerun]
    assert check["outcome"] == "failed" and "implausible" in check["detail"]


def test_verify_compares_the_performance_cores_of_a_hybrid_cpu(tmp_path):
    machine = Machine(tmp_path, "hybrid")
    machine.set_topdown(BOTTLENECKS["mispredict"])
    assert set(verify(machine, "mispredict", 0).values()) == {"passed"}


def test_verify_skips_what_the_cpu_lacks(tmp_path):
    assert verify(Machine(tmp_path, "generic"), "mispredict", 0) == {
        "level_1": "skipped", "perf_ipc": "passed", "perf_level_1": "skipped"}
