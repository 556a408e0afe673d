"""`cpustall doctor`, on this machine and on simulated ones."""
import errno
import json
import platform

import pytest

from harness.command import cpustall
from harness.pmu_figures import Load
from harness.pmu_sim import Machine

SIGNALS = ["counters", "topdown", "memloads", "probe", "stacks", "tasks"]
CATEGORIES = ["retiring", "bad_spec", "fe_bound", "be_bound",
              "heavy_ops", "br_mispredict", "fetch_lat", "mem_bound"]
# Made up: what a sound PMU might count for each workload.
BOTTLENECKS = {"frontend": dict(zip(CATEGORIES, [5, 3, 90, 2, 1, 2, 85, 1])),
               "memory": dict(zip(CATEGORIES, [2, 1, 2, 95, 1, 1, 1, 90])),
               "mispredict": dict(zip(CATEGORIES, [15, 50, 25, 10, 1, 49, 15, 2]))}


def doctor(*arguments, **options):
    return json.loads(cpustall("doctor", "--json", *arguments, **options).stdout)


def states(findings):
    return {name: signal["state"] for name, signal in findings["signals"].items()}


def verify(machine, workload, status):
    found = doctor("--verify", workload, machine=machine, status=status)["verification"]
    assert found["verdict"] == ["passed", "failed"][status]
    return {check["check"]: check["outcome"] for check in found["checks"]}


@pytest.mark.sanitized
def test_text_and_json_say_the_same_of_this_machine(tmp_path, spawn):
    config = tmp_path / "collectd.conf"
    pid = spawn(["sleep", "600"]).pid
    config.write_text(f'LoadPlugin cpustall\n<Plugin cpustall>\nTarget "pid" {pid}\n</Plugin>\n')
    findings, text = doctor("--config", config), cpustall("doctor", "--config", config).stdout
    assert list(findings["signals"]) == SIGNALS
    assert (findings["target"], findings["kernel"]) == (f"pid {pid}", platform.release())
    assert states(findings)["stacks"] == states(findings)["tasks"] == "working"
    lines = [line.split(None, 2) for line in text.splitlines()]
    for name in set(SIGNALS) - {"probe"}:
        assert [name, states(findings)[name], findings["signals"][name]["reason"]] in lines


def test_everything_works_on_sapphire_rapids(tmp_path):
    found = states(doctor(machine=Machine(tmp_path, "spr")))
    assert {found[name] for name in SIGNALS if name != "probe"} == {"working"}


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
    machine.stream_loads([Load(350, "dram"), Load(420, "dram"), Load(70, "l3")], per_second=1e6)
    checks = ["level_1", "level_2", "perf_ipc", "perf_level_1"]
    checks += ["load_source", "load_latency"] * (workload == "memory")
    assert verify(machine, workload, 0) == dict.fromkeys(checks, "passed")


def test_verify_fails_when_it_names_another(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(BOTTLENECKS["frontend"] | {"mem_bound": 0})
    machine.stream_loads([Load(40, "dram"), *[Load(70, "l3")] * 9], per_second=1e6)
    outcomes = verify(machine, "memory", 1)
    assert {check for check in outcomes if outcomes[check] == "failed"} == {
        "level_1", "level_2", "load_source", "load_latency"}


def test_verify_fails_when_perf_disagrees_and_prints_all_figures(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.set_topdown(BOTTLENECKS["frontend"])
    perf = tmp_path / "perf"
    perf.write_text("#!/bin/sh\nprintf '%s;;%s;1;100.00;;\\n' 100 cycles 300 instructions 50 "
                    "topdown-retiring 0 topdown-bad-spec 50 topdown-fe-bound 0 topdown-be-bound\n")
    perf.chmod(0o755)
    text = cpustall("doctor", "--verify", "frontend", machine=machine, status=1,
                    env={"PATH": f"{tmp_path}:/usr/bin:/bin"}).stdout
    assert "frontend_bound 90.0%" in text and platform.release() in text
    assert "1.500 instructions a cycle, and perf has 3.000" in text
    assert text.endswith("Verification failed: 2 checks passed, 2 failed, 0 skipped.\n")


def test_verify_fails_on_a_pmu_that_gives_no_loads(tmp_path):
    machine = Machine(tmp_path, "icx")
    machine.set_topdown(BOTTLENECKS["memory"])
    outcomes = verify(machine, "memory", 1)
    assert (outcomes["level_1"], outcomes["load_source"]) == ("passed", "failed")


def test_verify_fails_on_a_pmu_that_lies(tmp_path):
    machine = Machine(tmp_path, "spr")
    machine.lie()
    text = cpustall("doctor", "--verify", "mispredict", machine=machine, status=1).stdout
    assert "implausible" in text and "Verification failed: 0 checks passed" in text


def test_verify_compares_the_performance_cores_of_a_hybrid_cpu(tmp_path):
    machine = Machine(tmp_path, "hybrid")
    machine.set_topdown(BOTTLENECKS["mispredict"])
    assert set(verify(machine, "mispredict", 0).values()) == {"passed"}


def test_verify_skips_what_the_cpu_lacks(tmp_path):
    assert verify(Machine(tmp_path, "generic"), "mispredict", 0) == {
        "level_1": "skipped", "perf_ipc": "passed", "perf_level_1": "skipped"}
