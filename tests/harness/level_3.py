"""What the tests of top-down's level 3 share."""
from harness import intel
from harness.pmu_figures import DEFAULT_TOPDOWN
from harness.pmu_sim import Machine

CYCLES = 2.5e9
FAMILIES = ["topdown", "topdown_l2", "topdown_l3", "frontend"]
MEMORY_BOUND = DEFAULT_TOPDOWN | {"be_bound": 60, "mem_bound": 50, "retiring": 10}
# Sapphire Rapids' stalls on loads: all, and those past L1, L2 and L3.
STALLS = {"load_stalls": 0.55, 0x3000347: 0.5, 0x5000547: 0.47, 0x9000947: 0.4}
STALL_SHARES = {"l1_bound": 5, "l2_bound": 3, "l3_bound": 7, "l3_miss_bound": 40, "store_bound": 0}
L3_MISSES = 0x20d1
READING = "Mainly backend bound (60%) > memory bound (50%) > L3 miss bound (40%): loads miss every"


def shares(values, scope="all"):
    return {name: percent for family in FAMILIES
            for name, percent in values.family(family, scope).items()}


def play(machine, rates, cpus=None):
    machine.set_rates({code if code[1] else code[0]: rate for code, rate in rates.items()},
                      cpus=cpus)


def random_counts(events, width, generator, favoured=None):
    """By name. Level 1 adds up, and each part of level 2 is within its parent.

    `favoured` is Intel's name of a category of level 1, which then has over half of the slots.
    """
    counts = {name: generator.uniform(0.01, 0.3) * CYCLES for name in events}
    slots = width * CYCLES
    level_1 = [generator.uniform(1, 3) for _ in range(4)]
    if favoured:
        level_1[list(intel.METRICS).index(f"PERF_METRICS.{favoured.upper()}")] += 9
    level_1 = [slots * part / sum(level_1) for part in level_1]
    level_2 = [part * generator.uniform(0.2, 0.8) for part in level_1]
    return counts | dict(zip(intel.METRICS, level_1 + level_2)) | {
        "TOPDOWN.SLOTS:perf_metrics": slots, "CPU_CLK_UNHALTED.THREAD": CYCLES,
        "CPU_CLK_UNHALTED.DISTRIBUTED": generator.uniform(0.5, 0.9) * CYCLES,
        "CYCLE_ACTIVITY.STALLS_TOTAL": generator.uniform(0.3, 0.4) * CYCLES,
        "UOPS_RETIRED.SLOTS": level_1[0], "UOPS_ISSUED.ANY": level_1[0] + level_1[1],
        "INT_MISC.UOP_DROPPING": generator.uniform(0, 0.01) * slots,
        "INT_MISC.CLEARS_COUNT": generator.uniform(0, 0.001) * slots,
        "IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE": level_2[2] / width,
        "BACLEARS.ANY": generator.uniform(0, 0.02) * CYCLES}


def waiting_for_memory(directory, model="spr", **options):
    machine = Machine(directory, model, cpus=2, **options)
    machine.set_topdown(MEMORY_BOUND)
    machine.set_rates({code: share * CYCLES for code, share in STALLS.items()})
    return machine
