"""Level "auto" and the event "bottleneck", on the simulated PMU with the kernel's scheduling."""
import errno
import json
import random

import pytest

from harness import intel
from harness.collectd import Collectd
from harness.command import cpustall, report_json
from harness.counting import counters_only, near
from harness.level_3 import (CYCLES, L3_MISSES, MEMORY_BOUND, READING, STALL_SHARES, STALLS, play,
                             random_counts, shares, waiting_for_memory)
from harness.pmu_figures import DEFAULT_TOPDOWN
from harness.pmu_sim import Machine
from harness.processes import Cgroup
from harness.programs import compile_program

INTERVAL = 0.1
QUIET = 'ProfileDir ""\n<Probe>\nEnable false\n</Probe>\n<Waits>\nEnable false\n</Waits>\n'
LOCATE = '<Stacks>\nEvent "cpu" "bottleneck"\n</Stacks>\n'
TO_MEMORY = ["backend_bound", "memory_bound", "l3_miss_bound"]
FRONTEND_BOUND = DEFAULT_TOPDOWN | {"fe_bound": 60, "be_bound": 15, "mem_bound": 5, "retiring": 15}
# What puts each parent of level 3 on the path.
FLAGGING = {"Memory_Bound": MEMORY_BOUND, "Core_Bound": MEMORY_BOUND | {"mem_bound": 5},
            "Fetch_Latency": FRONTEND_BOUND | {"fetch_lat": 50},
            "Fetch_Bandwidth": FRONTEND_BOUND | {"fetch_lat": 5}}
# Sapphire Rapids' events.
L2_CODE_MISSES, UNKNOWN_BRANCHES = (0x1c6, 0x13), "unknown_branch_cycles"
ONE_PORT, L3_MISSES_OUTSTANDING, L3_MISS_REQUESTS = 0x2a6, 0x1020, 0x1021


def start(collectd, machine, settings=""):
    return collectd(QUIET + settings, interval=INTERVAL, **machine.options())


def path(values):
    levels = values.family("bottleneck")
    return sorted(filter(levels.get, levels), key=levels.get)


def wait_path(daemon, expected):
    return daemon.wait_round(lambda values: path(values) == expected, " > ".join(expected))


def wait_shares(daemon, names, scope="all"):
    """The latest of each, once all have had a turn that began after this call."""
    seen = len(daemon.rounds()) + 2

    def latest():
        found = {name: percent for values in daemon.rounds()[seen:]
                 for name, percent in shares(values, scope).items() if name in names}
        return set(found) == set(names) and found
    return daemon.wait_until(latest, f"a turn for each of {names}")


def assert_never_multiplexed(daemon, beside_another=False):
    """The samplers rotate with the counting groups, so these speak for them.

    Another program's counters show only when a turn is tried, once in 60 intervals. The simulator
    rotates at once in that moment, where the kernel would wait for its timer.
    """
    coverages = [min(value for name, value in values.family("metric").items()
                     if name.startswith("coverage_")) for values in daemon.rounds()]
    trials = 1 + len(coverages) // 60 if beside_another else 0
    assert sorted(coverages)[trials] == pytest.approx(1)
    assert all(values.family("health")[name] == 1 for values in daemon.rounds()
               for name in ["counters", "topdown", "memloads", "stacks"])


def set_cycles(machine, shares_of_cycles):
    machine.set_rates({event: share * CYCLES for event, share in shares_of_cycles.items()})


def samplers(machine):
    return {(event.config, event.config1) for event in machine.open_events() if event.period}


@pytest.mark.sanitized
def test_the_defaults_follow_a_bottleneck_that_moves(collectd, tmp_path):
    machine = waiting_for_memory(tmp_path)
    machine.set_busy(0.5)
    machine.set_rates({L3_MISSES_OUTSTANDING: 250e7, L3_MISS_REQUESTS: 1e7})
    daemon = start(collectd, machine)
    assert wait_path(daemon, TO_MEMORY).family("health")["spare_counters"] == 2
    assert wait_shares(daemon, STALL_SHARES) == near(STALL_SHARES)
    so_far = daemon.rounds()
    assert {name for values in so_far for name in values.family("topdown_l3")} == set(STALL_SHARES)
    for values in so_far:
        sent = values.family("topdown_l3")
        assert len(sent) < len(STALL_SHARES), "what had no turn is a gap"
        assert sent == near({name: STALL_SHARES[name] for name in sent})
    assert {round(values.family("metric").get("l3_miss_latency_ns", 0))
            for values in so_far} == {0, 100}

    set_cycles(machine, {"icache_data_stalls": 0.3, UNKNOWN_BRANCHES: 0.08})
    machine.set_topdown(FLAGGING["Fetch_Latency"])
    machine.set_online([1], False)
    moved = daemon.wait_round(lambda values: "frontend_bound" in path(values), "the move")
    assert [moved.family("bottleneck")[name] for name in TO_MEMORY] == [0, 0, 0]
    assert set(wait_path(daemon, ["frontend_bound", "fetch_latency", "icache"]).family(
        "bottleneck")) == {"frontend_bound", "fetch_latency", "icache"}

    machine.set_online([1], True)
    set_cycles(machine, {ONE_PORT: 0.35, "stalls": 0.6})
    machine.set_topdown(FLAGGING["Core_Bound"])
    wait_path(daemon, ["backend_bound", "core_bound", "ports_utilization"])
    assert wait_shares(daemon, ["ports_utilization"]) == near({"ports_utilization": 35})

    busiest = len(machine.open_events())
    machine.set_topdown(DEFAULT_TOPDOWN | {"fe_bound": 10, "be_bound": 10, "retiring": 70,
                                           "fetch_lat": 5, "mem_bound": 5, "heavy_ops": 20})
    assert "spare_counters" not in wait_path(daemon, ["retiring", "heavy_operations"]).family(
        "health")
    assert len(machine.open_events()) < busiest
    assert_never_multiplexed(daemon)
    assert (0x3c, 0) in samplers(machine), "cpu stacks stay on cycles"
    assert not daemon.messages("cannot drill down")


@pytest.mark.parametrize("model, smt", [("icx", True), ("spr", True), ("gnr", False)])
def test_each_child_in_turns_equals_intels_formula_on_random_counts(tmp_path, model, smt):
    nodes, codes = intel.nodes(model), intel.codes(model)
    events = sorted({event["Name"] for node in nodes.values() for event in node["Events"]})
    machine, generator = Machine(tmp_path, model, cpus=4, sockets=2, smt=smt), random.Random(3)
    width = machine.model.cores[0].width
    with Collectd(tmp_path / "collectd", counters_only(), interval=INTERVAL,
                  **machine.options()) as daemon:
        for parent in FLAGGING:
            draws = [draw_flagging(parent, nodes, events, width, smt, generator) for _ in range(2)]
            for socket, counts in enumerate(draws):
                play(machine, {intel.code_in_formula(name, codes): counts[name] for name in events},
                     [cpu.number for cpu in machine.cpus if cpu.socket == socket])
            daemon.wait_round(lambda values: intel.our_name(parent) in path(values), parent)
            names = [name for name, node in nodes.items() if node.get("ParentCategory") == parent]
            names.append(intel.our_name(parent))
            wait_shares(daemon, names)
            for socket, counts in enumerate(draws):
                found = {name: percent for values in daemon.rounds()
                         for name, percent in shares(values, f"socket-{socket}").items()}
                assert {name: found[name] for name in names} == near(
                    {name: min(max(intel.percent(nodes[name], counts.get, smt), 0), 100)
                     for name in names}, 0.01)


def draw_flagging(parent, nodes, events, width, smt, generator):
    """Random counts in which that node of level 2 stands out."""
    own = nodes[intel.our_name(parent)]
    while True:
        counts = random_counts(events, width, generator, favoured=own["ParentCategory"])
        whole = intel.percent(nodes[intel.our_name(own["ParentCategory"])], counts.get, smt)
        if intel.percent(own, counts.get, smt) > 0.65 * whole:
            return counts


@pytest.mark.parametrize("outstanding, settings, sent", [
    (0, "", None), (250e7, '<Counters>\nMetric "l3_miss_latency_ns" "7"\n</Counters>\n', 7)],
    ids=["filtered", "replaced"])
def test_a_turn_sends_no_false_or_second_miss_latency(collectd, tmp_path, outstanding, settings,
                                                      sent):
    machine = waiting_for_memory(tmp_path)
    machine.set_rates({L3_MISSES_OUTSTANDING: outstanding, L3_MISS_REQUESTS: 1e7})
    daemon = start(collectd, machine, settings)
    wait_path(daemon, TO_MEMORY)
    wait_shares(daemon, STALL_SHARES)
    assert {values.family("metric").get("l3_miss_latency_ns") for values in daemon.rounds()
            if path(values)} == {sent}


def ice_lake_waiting_for_memory(directory, **options):
    machine = Machine(directory, "icx", cpus=2, **options)
    machine.set_topdown(MEMORY_BOUND)
    # Stalls: all, on memory, and past each cache. Then the loads that hit L2 and that missed L1.
    set_cycles(machine, {0x40004a3: 0.6, 0x140014a3: 0.55, 0xc000ca3: 0.5, 0x50005a3: 0.47,
                         0x60006a3: 0.4, 0x2d1: 0.01, 0x8d1: 0.02})
    return machine


def test_a_guest_that_refuses_slots_still_drills_down(collectd, tmp_path):
    machine = ice_lake_waiting_for_memory(tmp_path, watchdog=False)
    machine.refuse(errno.EINVAL, "slots")
    daemon = start(collectd, machine, "<MemLoads>\nEnable false\n</MemLoads>\n"
                   "<Stacks>\nEnable false\n</Stacks>\n")
    wait_path(daemon, TO_MEMORY)
    assert wait_shares(daemon, STALL_SHARES) == near(STALL_SHARES)


def test_on_ice_lake_one_spare_counter_reaches_level_3(collectd, tmp_path):
    daemon = start(collectd, ice_lake_waiting_for_memory(tmp_path))
    assert wait_path(daemon, TO_MEMORY).family("health")["spare_counters"] == 1
    found = dict(item for values in daemon.rounds() for item in shares(values).items())
    assert {name: found[name] for name in STALL_SHARES} == near(STALL_SHARES)
    assert found["memory_bound"] == near(found["backend_bound"] * 0.55 / 0.6)
    assert found["memory_bound"] + found["core_bound"] == near(found["backend_bound"])
    assert_never_multiplexed(daemon)


def test_turns_that_saw_different_work_are_not_combined(collectd, tmp_path):
    machine = waiting_for_memory(tmp_path)
    machine.hold_counters(1)
    daemon = start(collectd, machine)
    assert wait_path(daemon, TO_MEMORY).family("health")["spare_counters"] == 1
    # L2 bound is 3% in both kinds of work, but its two events from one of each are far from that.
    for flip in range(8):
        lower = 0.3 * (flip % 2 == 0)
        set_cycles(machine, {event: share - lower for event, share in STALLS.items()}
                   | {"instructions": 5 if lower else 1.5})
        for _ in range(3):
            daemon.wait_round()
    wait_shares(daemon, ["l2_bound"])
    # An interval with a flip in it can still pass for either kind.
    assert all(abs(values.family("topdown_l3").get(name, truth) - truth) < 6
               for values in daemon.rounds() for name, truth in [("l2_bound", 3), ("l3_bound", 7)])
    assert_never_multiplexed(daemon, beside_another=True)


def test_with_no_counter_spare_it_says_so_and_displaces_nothing(collectd, tmp_path):
    machine = waiting_for_memory(tmp_path)
    machine.hold_counters(2)
    daemon = start(collectd, machine)
    wait_path(daemon, TO_MEMORY[:2])
    for _ in range(3):
        values = daemon.wait_round()
    assert values.family("health")["spare_counters"] == 0
    assert not any(values.family("topdown_l3") for values in daemon.rounds())
    [message] = daemon.messages("cannot drill down below memory_bound")
    assert "no counter spare" in message and "Level 3" in message
    assert_never_multiplexed(daemon, beside_another=True)


def test_it_gives_way_to_a_program_that_comes_later(collectd, tmp_path):
    machine = waiting_for_memory(tmp_path)
    daemon = start(collectd, machine)
    wait_path(daemon, TO_MEMORY)
    machine.hold_counters(1)
    daemon.wait_round(lambda values: values.family("health")["spare_counters"] == 1, "one less")
    assert wait_shares(daemon, STALL_SHARES) == near(STALL_SHARES)
    assert 1 <= sum(values.family("metric")["coverage_topdown"] < 0.999
                    for values in daemon.rounds()) <= 2


def test_cgroup_scopes_leave_no_counter_spare(collectd, tmp_path):
    machine = waiting_for_memory(tmp_path / "machine")
    with Cgroup() as cgroup:
        daemon = start(collectd, machine, f'Cgroup "{cgroup.path}"')
        daemon.wait_until(lambda: daemon.messages("Cgroup scopes leave no counter"), "the notice")
        daemon.stop()
        doctor = cpustall("doctor", "--config", daemon.config, machine=machine).stdout
    assert "no counter is spare to drill down" in doctor
    assert "drills down on 2 spare counters" in cpustall("doctor", machine=machine).stdout


@pytest.mark.parametrize("model, settings", [("spr", "<Counters>\nLevel 2\n</Counters>"),
                                             ("zen4", "")])
def test_without_level_3_the_path_ends_at_level_2(collectd, tmp_path, model, settings):
    machine = Machine(tmp_path, model, cpus=2)
    machine.set_topdown(FLAGGING["Fetch_Latency"])
    daemon = start(collectd, machine, settings)
    wait_path(daemon, ["frontend_bound", "fetch_latency"])
    opened = len(machine.calls("open"))
    values = daemon.wait_round()
    assert len(machine.calls("open")) == opened and "spare_counters" not in values.family("health")
    assert not values.family("frontend") and not daemon.messages("drill down")


@pytest.mark.sanitized
def test_stacks_follow_the_node_and_say_which(collectd, tmp_path, spawn):
    machine = waiting_for_memory(tmp_path / "machine")
    machine.set_rates({L3_MISSES: 2e7, L2_CODE_MISSES: 2e7})
    pid = spawn(machine.confine([compile_program("spin_for.c"), 60000])).pid
    daemon = start(collectd, machine,
                   f'Target "pid" {pid}\n{LOCATE}ProfileDir "{tmp_path}/profiles"')

    def wait_stacks(node):
        return daemon.wait_round(
            lambda values: values.family("bottleneck_stacks").get(node) == 1 and any(
                "major_part" in name for name in values.family("function_self", "bottleneck-all")),
            f"stacks on {node}")
    wait_stacks("l3_miss_bound")
    assert (L3_MISSES, 0) in samplers(machine)

    # The event that locates icache misses holds the register that branch resteers need.
    set_cycles(machine, {"icache_data_stalls": 0.3})
    machine.set_topdown(FLAGGING["Fetch_Latency"])
    wait_stacks("icache")
    assert L2_CODE_MISSES in samplers(machine) and (L3_MISSES, 0) not in samplers(machine)
    assert any("branch_resteers" in values.family("frontend") for values in daemon.rounds())
    said = [item for values in daemon.rounds()
            for item in values.family("bottleneck_stacks").items()]
    assert ("l3_miss_bound", 0) in said
    assert {node for node, _ in said} == {"l3_miss_bound", "icache"}
    assert_never_multiplexed(daemon)
    daemon.stop()

    report = report_json(tmp_path / "profiles")
    located = {name: event["samples"] for name, event in report["events"].items() if ":" in name}
    assert set(located) == {"bottleneck:l3_miss_bound", "bottleneck:icache"}
    [busiest] = report_json(tmp_path / "profiles", "--event", "bottleneck")["events"]
    assert located[busiest] == max(located.values()) > 0
    assert 0 < report["topdown"]["l1_bound"]["measured_percent"] < 50
    assert report["topdown"]["memory_bound"]["measured_percent"] == near(100)


def test_a_child_that_the_locating_event_crowds_out_is_still_found(tmp_path):
    machine = Machine(tmp_path, "spr", cpus=2)
    machine.set_topdown(FLAGGING["Fetch_Latency"])
    set_cycles(machine, {"icache_data_stalls": 0.1})
    settings = QUIET + LOCATE + "ReportBySocket false\n<MemLoads>\nEnable false\n</MemLoads>"
    with Collectd(tmp_path / "collectd", settings, interval=0.05, **machine.options()) as daemon:
        daemon.wait_round(lambda values: values.family("bottleneck_stacks").get("icache"), "icache")
        set_cycles(machine, {UNKNOWN_BRANCHES: 0.4})
        daemon.wait_round(lambda values: values.family("bottleneck_stacks").get("branch_resteers"),
                          "branch_resteers")


@pytest.mark.parametrize("model, settings, reason", [
    ("zen4", "", "model Zen 4 has none"), ("none", "", "no PMU"),
    ("spr", "<Counters>\nEnable false\n</Counters>", "needs top-down")])
def test_the_event_says_why_it_cannot_be_had(tmp_path, model, settings, reason):
    config = tmp_path / "collectd.conf"
    config.write_text(f"<Plugin cpustall>\n{settings}\n</Plugin>\n")
    assert reason in cpustall("run", "--config", config, "--event", "bottleneck", "true", status=1,
                              machine=Machine(tmp_path / "machine", model)).stderr


@pytest.mark.sanitized
def test_run_drills_down_and_locates_beside_a_daemon(collectd, tmp_path):
    ours, theirs = Machine(tmp_path / "daemon", "spr", cpus=2), waiting_for_memory(tmp_path / "run")
    theirs.set_rates({L3_MISSES: 5e7})
    daemon = start(collectd, ours, "<Counters>\nLevel 2\n</Counters>")
    daemon.wait_round(path)
    theirs.share_with([event for event in ours.open_events() if event.type != 1])
    daemon.stop()
    saved = tmp_path / "run.snapshot"
    result = cpustall("run", "--save", saved, "--format", "json",
                      *theirs.confine([compile_program("spin_for.c"), 900]), machine=theirs)
    report = json.loads(result.stdout)
    assert report["reading"].startswith(READING) and "NUMA" in report["advice"]
    assert {name: report["topdown"][name]["percent"] for name in STALL_SHARES} == near(STALL_SHARES)
    assert set(report["events"]) == {"cpu", "memloads", "bottleneck:l3_miss_bound"}
    assert "not working" not in result.stderr and "cannot drill" not in result.stderr
    text = cpustall("report", saved, "--event", "bottleneck").stdout
    assert report["advice"] in text and "major_part" in text and "% of the work" in text
