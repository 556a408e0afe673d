"""Level 1 on Arm's Neoverse cores, against Arm's files and on the simulated PMU."""
import json
import random
from dataclasses import replace

import pytest

from harness.command import cpustall
from harness.counting import LEVEL_1, count, near
from harness.paths import recorded
from harness.pmu_figures import read_rows
from harness.pmu_models import NEOVERSE, neoverse
from harness.pmu_sim import Machine
from harness.programs import compile_program

CYCLES = 2.5e9
SOCKETS = 8


def arms_file(name):
    return json.loads(recorded(f"arm/neoverse-{name}.json").read_text())


def model_of(arm):
    product = arm["product_configuration"]
    return neoverse(int(product["part_num"], 16), int(product["major_revision"]),
                    int(product["minor_revision"]))


def arms_shares(arm, counts):
    return {name: eval(arm["metrics"][name]["formula"], {"__builtins__": {}}, counts)
            for name in LEVEL_1}


def play(machine, arm, counts, cpus=None):
    machine.set_rates({int(arm["events"][name]["code"], 16): rate for name, rate in counts.items()
                       if name in arm["events"]}, cpus=cpus)


def random_counts(arm, generator):
    """Each stalled slot is the frontend's or the backend's, but for a small error of measuring."""
    slots = arm["product_configuration"]["num_slots"] * CYCLES
    frontend, backend = (generator.uniform(0.3, 0.45) * slots for _ in range(2))
    speculated = generator.uniform(0.1, 0.4) * slots
    return {"CPU_CYCLES": CYCLES, "STALL_SLOT_FRONTEND": frontend, "STALL_SLOT_BACKEND": backend,
            "STALL_SLOT": frontend + backend + generator.uniform(-0.009, 0.009) * slots,
            "OP_SPEC": speculated, "OP_RETIRED": generator.uniform(0.6, 1) * speculated,
            "BR_MIS_PRED": generator.uniform(0, 0.02) * CYCLES,
            "STALL_FRONTEND_FLUSH": generator.uniform(0, 0.1) * CYCLES}


def with_level_1(daemon):
    return daemon.wait_round(lambda values: values.family("topdown"), "level 1")


@pytest.mark.parametrize("name", [
    "v1", "v2", "v3", pytest.param("n2", marks=pytest.mark.sanitized), "n2-r0p3", "n3"])
def test_level_1_equals_arms_formulas_on_random_counts(collectd, tmp_path, name):
    arm, generator = arms_file(name), random.Random(name)
    machine = Machine(tmp_path, model_of(arm), cpus=SOCKETS, sockets=SOCKETS)
    draws = [random_counts(arm, generator) for _ in range(SOCKETS)]
    for cpu, counts in enumerate(draws):
        play(machine, arm, counts, [cpu])
    values = with_level_1(count(collectd, machine))
    for socket, counts in enumerate(draws):
        assert values.family("topdown", f"socket-{socket}") == near(arms_shares(arm, counts), 0.01)
    assert values.family("health")["counters"] == values.family("health")["topdown"] == 1
    assert values.family("metric")["ipc"] == near(1.5)


def test_the_published_n2_run_comes_out_within_a_tenth_of_a_point(collectd, tmp_path):
    """It counted in three groups, each with its own cycles, and left out BR_MIS_PRED."""
    [row] = read_rows("neoverse-n2-published.csv")
    arm, machine = arms_file("n2"), Machine(tmp_path, neoverse(0xd49, 0, 0))
    groups = {"stall_slot": "a", "op_spec": "a", "op_retired": "a", "stall_slot_frontend": "b",
              "stall_slot_backend": "c"}
    play(machine, arm, {name.upper(): int(row[name]) / int(row[f"cycles_{group}"]) * CYCLES
                        for name, group in groups.items()})
    printed = {name: float(row["pct_" + name.removesuffix("_bound")]) for name in LEVEL_1}
    assert with_level_1(count(collectd, machine)).family("topdown") == near(printed, 0.1)


def test_shares_that_are_further_from_100_are_scaled_to_it(collectd, tmp_path):
    arm = arms_file("v2")
    machine, counts = Machine(tmp_path, model_of(arm)), random_counts(arm, random.Random(1))
    counts["STALL_SLOT"] *= 0.9
    play(machine, arm, counts)
    shares = arms_shares(arm, counts)
    assert sum(shares.values()) > 105
    assert with_level_1(count(collectd, machine)).family("topdown") == near(
        {name: 100 * share / sum(shares.values()) for name, share in shares.items()})


def test_run_gives_level_1_on_a_guests_four_counters(tmp_path):
    arm = arms_file("v1")
    model = replace(model_of(arm), cores=(replace(NEOVERSE, counters=4),))
    machine = Machine(tmp_path, model, cpus=2, watchdog=False)
    counts = random_counts(arm, random.Random(1))
    play(machine, arm, counts)
    report = json.loads(cpustall("run", "--format", "json",
                                 *machine.confine([compile_program("spin_for.c"), 200]),
                                 machine=machine).stdout)
    assert {name: row["percent"] for name, row in report["topdown"].items()} == near(
        arms_shares(arm, counts), 0.1)
