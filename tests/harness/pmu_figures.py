"""What the simulator plays: event rates and load samples, made up or from published runs."""
import csv
from dataclasses import dataclass
from typing import Mapping

from harness.paths import recorded
from harness.pmu_models import METRICS, Core

BASE_GHZ = 2.5
CRYSTAL_HZ = 25e6
# Made up, in slots; what a simulated machine does until it is told otherwise.
DEFAULT_TOPDOWN = {"retiring": 40, "bad_spec": 10, "fe_bound": 20, "be_bound": 30,
                   "heavy_ops": 5, "br_mispredict": 8, "fetch_lat": 12, "mem_bound": 18}
FRONTEND_CAUSES = ["icache_data_stalls", "icache_tag_stalls", "clear_resteer_cycles",
                   "unknown_branch_cycles", "dsb2mite_penalty_cycles", "decode_lcp"]
# The data_src words of Ice Lake and Sapphire Rapids, in the order of the hardware's source codes.
SOURCES = {
    "l3_miss": 0x10668080082, "l1": 0x10268100142, "lfb": 0x11868100242, "l2": 0x10468100442,
    "l3": 0x10668100842, "l3_snoop_miss": 0x10668400842, "l3_snoop_hit": 0x10668200842,
    "hitm": 0x10668800842, "pmem": 0x11c68200042, "remote_pmem": 0x13c68200042,
    "dram": 0x11a68201042, "remote_dram": 0x13a68100042, "remote_cache": 0x17668000042,
    "remote_hitm": 0x13668800042, "io": 0x11e68120042, "uncached": 0x11e68140042,
}
Row = Mapping[str, str | float]


@dataclass(frozen=True)
class Load:
    """One sampled load. What is left out comes from the sampler that gets it."""
    latency: int
    source: str | int = "dram"  # a key of SOURCES, or a data_src word
    cache_latency: int | None = None  # Sapphire Rapids' other weight; by default the latency
    cpu: int | None = None
    pid: int = 0
    ip: int = 0x1000
    cgroup_id: int = 0
    period: int = 0


def read_rows(name: str) -> list[dict[str, str]]:
    with open(recorded(name), newline="") as file:
        return list(csv.DictReader(file))


def published_topdown(name: str) -> dict[str, str]:
    return next(row for row in read_rows("topdown-published.csv") if row["id"] == name)


def lulesh_loads() -> list[Load]:
    words = list(SOURCES.values())
    return [Load(int(row["latency"]), words[int(row["hw_source"]) & 15])
            for row in read_rows("lulesh-pebs-latency.csv")]


def golden_cove_loads() -> list[Load]:
    return [Load(int(row["var2_w"]), int(row["data_src"], 16), int(row["var1_dw"]),
                 ip=int(row["ip"], 16)) for row in read_rows("pebs-goldencove-published.csv")]


def topdown_rates(row: Row, core: Core, smt: bool, ghz: float, ipc: float) -> dict[str, float]:
    """Rates for a busy CPU whose events stand in the ratios of `row`.

    The general-counter events of each design are derived so that its formulas give the same shares.
    """
    def given(name: str) -> float:
        return float(row.get(name) or 0)

    cycles = ghz * 1e9
    total = sum(given(name) for name in [*METRICS[:4], "smt_contention"])
    row_slots = given("slots") or total
    # Intel shares a core's slots between its busy threads; AMD counts the sibling's as contention.
    slots = cycles * core.width / (2 if smt and core.intel else 1)
    if given("cycles") and "slots" in core.codes:
        slots = cycles * row_slots / given("cycles")
    part = {name: given(name) / total * slots for name in [*METRICS, "smt_contention"]}
    recovery_cycles = part["bad_spec"] / 4 / core.width
    return {
        **{name: given(name) / row_slots * slots
           for name in [*METRICS, "uop_dropping", "clears_count"]},
        "cycles": cycles, "ref_cycles": BASE_GHZ * 1e9, "instructions": cycles * ipc,
        "slots": slots, "slots_p": slots, "cycles_distributed": slots / core.width,
        "uops_undelivered": part["fe_bound"], "frontend_slots": part["fe_bound"],
        "retired_slots": part["retiring"], "backend_bound_slots": part["be_bound"],
        "smt_contention_slots": part["smt_contention"], "heavy_slots": part["heavy_ops"],
        "mispredict_slots": part["br_mispredict"], "memory_bound_slots": part["mem_bound"],
        "cycles_0_uops": part["fetch_lat"] / core.width,
        "ops_dispatched": part["retiring"] + part["bad_spec"],
        "uops_issued": part["retiring"] + part["bad_spec"] * 3 / 4,
        "ref_xclk": CRYSTAL_HZ, "one_thread_active": 0 if smt else CRYSTAL_HZ,
        "cycles_any": cycles, "recovery_cycles": recovery_cycles,
        "recovery_cycles_any": recovery_cycles * (2 if smt else 1),
    }


def frontend_rates(row: Row, ghz: float) -> dict[str, float]:
    rates = {name: float(row[name]) / float(row["cycles"]) * ghz * 1e9 for name in FRONTEND_CAUSES}
    # Ice Lake has no count of unknown-branch cycles, and charges ten for each BACLEAR.
    return rates | {"baclears": rates["unknown_branch_cycles"] / 10}


def background_rates() -> dict[str, float]:
    """Made up, for the events that top-down does not set."""
    causes = dict(zip(FRONTEND_CAUSES, [4, 1, 2, 1, 0.5, 0.1]), cycles=100)
    return frontend_rates(causes, BASE_GHZ) | {
        "branches": 5e8, "branch_misses": 5e6, "cache_references": 2e7, "cache_misses": 2e6,
        "l1d_loads": 1e9, "l1d_misses": 3e7, "frontend_retired": 2e7,
        "stalls": 8e8, "load_stalls": 5e8,
        "context_switches": 1000, "cpu_migrations": 10, "page_faults": 100,
    }
