"""The top-down tree down to level 3, against Intel's files and on the simulated PMU."""
import json
import random

import pytest

from harness import intel
from harness.command import cpustall
from harness.counting import DEFAULT_LEVEL_1, INTERVAL, count, counted, counters_only, near
from harness.level_3 import (FAMILIES, L3_MISSES, READING, STALL_SHARES, play, random_counts,
                             shares, waiting_for_memory)
from harness.paths import recorded
from harness.pmu_figures import DEFAULT_TOPDOWN, read_rows
from harness.pmu_sim import Machine
from harness.programs import compile_program
from harness.snapshots import Snapshot

NOT_ON_ICE_LAKE = {"branch_mispredicts", "machine_clears", "heavy_operations", "light_operations"}


@pytest.mark.parametrize("model, smt", [
    ("icx", True), ("icx", False), pytest.param("spr", True, marks=pytest.mark.sanitized),
    ("emr", False), ("gnr", True)])
def test_every_node_equals_intels_formula_on_random_counts(collectd, tmp_path, model, smt):
    nodes, codes = intel.nodes(model), intel.codes(model)
    if model == "icx":
        nodes = {name: node for name, node in nodes.items() if name not in NOT_ON_ICE_LAKE}
    events = sorted({event["Name"] for node in nodes.values() for event in node["Events"]})
    machine, generator = Machine(tmp_path, model, cpus=24, sockets=12, smt=smt), random.Random(1)
    draws = [random_counts(events, machine.model.cores[0].width, generator) for _ in range(12)]
    for socket, counts in enumerate(draws):
        play(machine, {intel.code_in_formula(name, codes): counts[name] for name in events},
             [cpu.number for cpu in machine.cpus if cpu.socket == socket])
    values = counted(count(collectd, machine, inner="Level 3"))
    unclamped = set()
    for socket, counts in enumerate(draws):
        expected = {name: min(max(intel.percent(node, counts.get, smt), 0), 100)
                    for name, node in nodes.items()}
        assert shares(values, f"socket-{socket}") == near(expected, 0.01)
        unclamped |= {name for name, percent in expected.items() if 1 < percent < 99}
    assert unclamped == set(nodes)
    assert values.family("health")["counters"] == 1


@pytest.mark.parametrize("run", ["icl-l2", "icl-l3"])
def test_published_runs_come_out_within_a_tenth_of_a_point(collectd, tmp_path, run):
    rows = [row for row in read_rows("topdown-deep-published.csv") if row["run"] == run]
    codes, machine = intel.codes("icx"), Machine(tmp_path, "icx", smt=True)
    # The runs are short, and did not record these two corrections.
    machine.set_rates({"uop_dropping": 0, "clears_count": 0})
    play(machine, {intel.code_in_formula(row["name"], codes): 100 * int(row["value"])
                   for row in rows if row["kind"] == "count"})
    printed = {intel.our_name(row["name"]): float(row["value"])
               for row in rows if row["kind"] == "percent"}
    found = shares(counted(count(collectd, machine, inner="Level 3")))
    assert printed and {name: found[name] for name in printed} == near(printed, 0.1)


def test_reports_flag_the_nodes_that_intel_flags(tmp_path):
    nodes, generator, outcomes = intel.nodes("spr"), random.Random(2), set()
    for draw in range(12):
        percents = {name: generator.uniform(0, 90) for name in nodes}
        snapshot = Snapshot()
        for name, node in nodes.items():
            is_cause = name in ["icache", "itlb", "branch_resteers", "dsb_switches", "lcp"]
            snapshot.count(FAMILIES[3 if is_cause else node["Level"] - 1], **{name: percents[name]})
        rows = json.loads(cpustall("report", snapshot.save(tmp_path / str(draw)), "--format",
                                   "json").stdout)["topdown"]
        assert {name: (row["level"], row["flagged"]) for name, row in rows.items()} == {
            name: (node["Level"], intel.is_flagged(node, nodes, percents))
            for name, node in nodes.items()}
        outcomes |= {(row["level"], row["flagged"]) for row in rows.values()}
    assert len(outcomes) == 6
    ancestors = []
    for name, row in rows.items():
        assert f"a > {row['threshold']:g} " in nodes[name]["Threshold"]["Formula"] + " ", name
        ancestors[row["level"] - 1:] = [name]
        assert ancestors[-2:-1] == [intel.our_name(parent) for parent in
                                    filter(None, [nodes[name].get("ParentCategory")])]


@pytest.mark.parametrize("guest", [False, True])
def test_level_3_takes_turns_with_the_defaults_and_reaches_the_report(collectd, tmp_path, guest):
    machine = waiting_for_memory(tmp_path / "machine", guest=guest)
    machine.set_busy(0.5)
    daemon = collectd(f'ProfileDir "{tmp_path}/profiles"\n<Counters>\nLevel 3\n</Counters>',
                      interval=INTERVAL, **machine.options())
    values = counted(daemon)
    level_3 = values.family("topdown_l3")
    assert {name: level_3[name] for name in STALL_SHARES} == near(STALL_SHARES)
    assert ("ms" in level_3) != guest, "its event needs a register that guests lack"
    assert values.family("metric")["coverage_topdown"] < 1
    assert all(values.family("health")[name] == 1 for name in ["counters", "topdown", "stacks"])
    assert not daemon.messages("stands still")
    daemon.stop()
    text = cpustall("report", tmp_path / "profiles").stdout
    assert READING in text
    assert len({line.index("%") for line in text.splitlines() if "(of cycles)" in line}) == 1


def test_run_reaches_level_3_beside_a_daemon(collectd, tmp_path):
    ours, theirs = Machine(tmp_path / "daemon", "spr", cpus=2), waiting_for_memory(tmp_path / "run")
    counted(collectd("", interval=INTERVAL, **ours.options()))
    theirs.share_with([event for event in ours.open_events() if event.type != 1])
    config = tmp_path / "level-3.conf"
    config.write_text(f"<Plugin cpustall>\n{counters_only(inner='Level 3')}\n</Plugin>\n")
    report = json.loads(cpustall("run", "--config", config, "--format", "json",
                                 *theirs.confine([compile_program("spin_for.c"), 300]),
                                 machine=theirs).stdout)
    assert report["reading"].startswith(READING)


def test_stacks_can_be_taken_on_a_node(tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    machine.set_rates({L3_MISSES: 5e7})
    report = json.loads(cpustall("run", "--event", "l3_miss_bound", "--format", "json",
                                 *machine.confine([compile_program("spin_for.c"), 200]),
                                 machine=machine).stdout)
    assert report["events"]["l3_miss_bound"]["samples"] > 20
    assert [call for call in machine.calls("open") if call.config == L3_MISSES and call.precise_ip]


@pytest.mark.parametrize("model", ["hybrid", "zen4", "icl"])
def test_a_cpu_without_level_3_says_so_and_keeps_the_rest(collectd, tmp_path, model):
    daemon = count(collectd, Machine(tmp_path, model), inner="Level 3")
    values = counted(daemon)
    assert {name: values.family("topdown")[name]
            for name in DEFAULT_LEVEL_1} == near(DEFAULT_LEVEL_1)
    assert not values.family("topdown_l3") and values.family("health")["counters"] == 1
    assert len(daemon.messages("has no formulas for Level 3")) == 1


@pytest.mark.parametrize("model", ["spr", "emr", "gnr"])
def test_the_latency_of_an_l3_miss_is_intels_metric_in_nanoseconds(collectd, tmp_path, model):
    metrics = json.loads(recorded(f"intel/{intel.FILES[model]}_metrics.json").read_text())
    [metric] = [metric for metric in metrics["Metrics"]
                if metric["MetricName"] == "Info_Memory_Latency_Load_L3_Miss_Latency"]
    names, codes = [event["Name"] for event in metric["Events"]], intel.codes(model)
    machine = Machine(tmp_path, model, cpus=4, sockets=4)
    machine.set_topdown(DEFAULT_TOPDOWN, ghz=3)
    # The third socket has no misses, and on the fourth a hypervisor filters the first event.
    draws = [dict(zip(names, rates)) for rates in [(3e9, 1e7), (6e8, 1e6), (0, 0), (0, 1e3)]]
    for cpu, counts in enumerate(draws):
        play(machine, {codes[name]: counts[name] for name in names}, [cpu])
    values = counted(count(collectd, machine, inner="Level 3"))
    draws[2] = {name: sum(counts[name] for counts in draws) for name in names}
    found = [values.family("metric", scope).get("l3_miss_latency_ns")
             for scope in ["socket-0", "socket-1", "all", "socket-2", "socket-3"]]
    assert found[:3] == near([intel.percent(metric, counts.get, False) / 3 for counts in draws[:3]])
    assert found[3:] == [None, None]
