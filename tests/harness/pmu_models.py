"""The CPUs that the simulator can be: their counters, encodings and sysfs files.

Written from Intel's event lists and the kernel's tables, not from conf/models, so that a mistake
in one shows against the other.
"""
from dataclasses import dataclass, field, replace

Code = int | tuple[int, int]  # a raw config, or one with its config1
Constraint = tuple[int, int, int, int]  # mask, first, last, counters

METRICS = ["retiring", "bad_spec", "fe_bound", "be_bound",
           "heavy_ops", "br_mispredict", "fetch_lat", "mem_bound"]
SOFTWARE = {"page_faults": 2, "context_switches": 3, "cpu_migrations": 4}
# perf's generic events: name in sysfs, then type and config.
GENERIC = {
    "cycles": ("cpu-cycles", 0, 0), "instructions": ("instructions", 0, 1),
    "cache_references": ("cache-references", 0, 2), "cache_misses": ("cache-misses", 0, 3),
    "branches": ("branch-instructions", 0, 4), "branch_misses": ("branch-misses", 0, 5),
    "ref_cycles": ("ref-cycles", 0, 9), "l1d_loads": (None, 3, 0), "l1d_misses": (None, 3, 0x10000),
}
WHOLE = 2**64 - 1
FIXED_COUNTERS = WHOLE << 32


def fixed(code: int, counter: int, general: int = 0) -> Constraint:
    return WHOLE, code, code, 1 << 32 + counter | general


def events(first: int, last: int, counters: int) -> Constraint:
    return 0xff, first, last, counters


def umask(code: int, counters: int) -> Constraint:
    return 0xffff, code, code, counters


@dataclass(frozen=True)
class Guest:
    """What KVM passes on: by default every general counter, and no slots, metrics or PEBS."""
    counters: int | None = None
    # With fixed counter 3 but no PERF_METRICS, x86_assign_hw_event points each metric at slots.
    metrics_echo_slots: bool = False
    # Basic PEBS, so mem-loads is listed. Its threshold register is still out of reach.
    pebs: bool = False
    # The host keeps one counter, so the guest's last one stands still when it uses them all.
    host_watchdog: bool = False


@dataclass(frozen=True)
class Core:
    """One core design, which the kernel shows as one PMU."""
    name: str
    width: int
    counters: int
    codes: dict[str, Code]
    constraints: list[Constraint] = field(default_factory=list)
    intel: bool = True
    max_precise: int = 3
    metrics: int = 0
    has_loads: bool = True
    needs_auxiliary: bool = False
    two_weights: bool = False

    def all_constraints(self) -> list[Constraint]:
        if not self.intel:
            return self.constraints
        general = (1 << self.counters) - 1
        topdown = [fixed(0x400, 3)] if self.metrics else []
        topdown += [fixed(0x8000 + (i << 8), 16 + i) for i in range(self.metrics)]
        # Event 0 stands for the fixed counters and metrics; no general counter counts it.
        return [fixed(0xc0, 0, general), fixed(0x100, 0), fixed(0x3c, 1, general), fixed(0x300, 2),
                *topdown, events(0, 0, 0),
                *((mask, first, last, counters & (general | FIXED_COUNTERS))
                  for mask, first, last, counters in self.constraints)]

    def sysfs_events(self) -> dict[str, str]:
        named = {GENERIC[name][0]: code for name, code in self.codes.items()
                 if name in GENERIC and GENERIC[name][0]}
        if self.metrics:
            named["slots"] = 0x400
        for name in METRICS[:self.metrics]:
            named["topdown-" + name.replace("_", "-")] = self.codes[name]
        if self.needs_auxiliary:
            named["mem-loads-aux"] = 0x8203
        texts = {name: f"event={code & 0xff:#04x}" + (f",umask={code >> 8:#x}" if code >> 8 else "")
                 for name, code in named.items()}
        if self.has_loads:
            texts["mem-loads"] = "event=0xcd,umask=0x1,ldlat=3"
        return texts

    def sysfs_formats(self) -> dict[str, str]:
        formats = {"event": "config:0-7" if self.intel else "config:0-7,32-35",
                   "umask": "config:8-15", "edge": "config:18", "inv": "config:23",
                   "cmask": "config:24-31"}
        if self.intel:
            formats |= {"pc": "config:19", "offcore_rsp": "config1:0-63"}
        if self.has_loads:
            formats |= {"ldlat": "config1:0-15", "frontend": "config1:0-23"}
        if "cycles_any" in self.codes:
            formats["any"] = "config:21"
        return formats

    def in_guest(self, guest: Guest) -> "Core":
        core = replace(self, counters=guest.counters or self.counters)
        if not guest.metrics_echo_slots:
            core = replace(core, metrics=0)
        if not guest.pebs:
            core = replace(core, max_precise=0, has_loads=False, needs_auxiliary=False)
        return core


ARCHITECTURAL: dict[str, Code] = {
    "cycles": 0x3c, "instructions": 0xc0, "ref_cycles": 0x300, "cache_references": 0x4f2e,
    "cache_misses": 0x412e, "branches": 0xc4, "branch_misses": 0xc5, "l1d_loads": 0x81d0,
    "l1d_misses": 0x151,
}
BIG_CORE = ARCHITECTURAL | {
    "uops_undelivered": 0x19c, "retired_slots": 0x2c2, "icache_data_stalls": 0x480,
    "icache_tag_stalls": 0x483, "decode_lcp": 0x187, "frontend_retired": 0x1c6,
}
WITH_SLOTS = BIG_CORE | {name: 0x8000 + (i << 8) for i, name in enumerate(METRICS[:4])} | {
    "slots": 0x400, "slots_p": 0x1a4, "backend_bound_slots": 0x2a4, "cycles_distributed": 0x2ec,
}

SKYLAKE = Core("skylake", 4, 4, BIG_CORE | {
    "one_thread_active": 0x23c, "ref_xclk": 0x13c,
    "cycles_any": 0x20003c, "uops_issued": 0x10e, "recovery_cycles": 0x10d,
    "recovery_cycles_any": 0x20010d, "cycles_0_uops": 0x400019c, "dsb2mite_penalty_cycles": 0x2ab,
    "clear_resteer_cycles": 0x800d, "baclears": 0x1e6,
}, [(WHOLE, 0x20003c, 0x20003c, 1 << 33 | 0xf)])

ICELAKE = Core("icelake", 5, 8, WITH_SLOTS | {
    "uop_dropping": 0x100d, "clears_count": 0x104010d, "cycles_0_uops": 0x500019c,
    "dsb2mite_penalty_cycles": 0x2ab, "clear_resteer_cycles": 0x800d, "baclears": 0x1e6,
}, [
    umask(0x4a3, 0xff), umask(0x10a3, 0xff), umask(0x14a3, 0xff),
    *(events(first, last, 0xf) for first, last in [
        (0x03, 0x0a), (0x1f, 0x28), (0x32, 0x32), (0x48, 0x56), (0x60, 0x8b), (0xa3, 0xa3),
        (0xa8, 0xb0), (0xb7, 0xbd), (0xd0, 0xe6), (0xef, 0xf4)]),
], metrics=4)

GOLDEN_COVE = Core("sapphire_rapids", 6, 8, WITH_SLOTS | {
    name: 0x8400 + (i << 8) for i, name in enumerate(METRICS[4:])
} | {
    "uop_dropping": 0x10ad, "clears_count": 0x10401ad, "cycles_0_uops": 0x600019c,
    "dsb2mite_penalty_cycles": 0x261, "clear_resteer_cycles": 0x80ad, "baclears": 0x160,
    "unknown_branch_cycles": (0x40ad, 7), "mispredict_slots": 0x8a4, "memory_bound_slots": 0x10a4,
    "heavy_slots": 0x1c2, "uops_issued": 0x1ae, "stalls": 0x40004a3, "load_stalls": 0x50021a6,
}, [
    events(0x2e, 0x2e, 0xff), events(0x3c, 0x3c, 0xff), events(0x01, 0x8f, 0xf),
    umask(0x1a3, 0xf), umask(0x2a3, 0xf), umask(0x8a3, 0xf), umask(0x4a4, 1), umask(0x8a4, 1),
    umask(0x1cd, 0xfe), umask(0x2cd, 1), events(0xce, 0xce, 1), events(0xd0, 0xdf, 0xf),
], metrics=8, needs_auxiliary=True, two_weights=True)

REDWOOD_COVE = replace(GOLDEN_COVE, name="granite_rapids", needs_auxiliary=False,
                       codes=GOLDEN_COVE.codes | {"frontend_retired": 0x3c6})
GRACEMONT = Core("gracemont", 5, 6, ARCHITECTURAL, has_loads=False)
GENERIC_CORE = Core("generic", 4, 6, {"cycles": 0x11, "instructions": 0x8, "branches": 0x21,
                                      "branch_misses": 0x22, "cache_misses": 0x3},
                    intel=False, max_precise=0, has_loads=False)
ZEN3 = Core("amd", 6, 6, {
    "cycles": 0x76, "instructions": 0xc0, "cache_references": 0xff60, "cache_misses": 0x964,
    "branches": 0xc2, "branch_misses": 0xc3, "l1d_loads": 0x40,
}, intel=False, max_precise=0, has_loads=False)
ZEN4 = replace(ZEN3, codes=ZEN3.codes | {
    "frontend_slots": 0x1000001a0, "backend_bound_slots": 0x100001ea0,
    "smt_contention_slots": 0x1000060a0, "retired_slots": 0xc1, "ops_dispatched": 0x7aa,
    "cycles_0_uops": 0x1060001a0,
})
ZEN5 = replace(ZEN4, width=8, codes=ZEN4.codes | {"cycles_0_uops": 0x1080001a0})

# Six counters, and one for cycles alone.
NEOVERSE = Core("armv8_pmuv3_0", 8, 6, {"cycles": 0x11, "instructions": 0x8, "branches": 0x21},
                [fixed(0x11, 0, 0x3f)], intel=False, max_precise=0, has_loads=False)


@dataclass(frozen=True)
class Model:
    vendor: str
    family: int
    number: int
    stepping: int
    title: str
    cores: tuple[Core, ...]


def intel(number: int, title: str, *cores: Core, stepping: int = 1) -> Model:
    return Model("GenuineIntel", 6, number, stepping, f"Simulated Intel(R) {title}", cores)


def amd(family: int, number: int, title: str, core: Core) -> Model:
    return Model("AuthenticAMD", family, number, 1, f"Simulated AMD {title}", (core,))


def neoverse(part: int, variant: int, revision: int, implementer: int = 0x41) -> Model:
    """The family is the implementer, and the stepping holds both halves of rXpY."""
    return Model("ARM", implementer, part, variant << 4 | revision, "Simulated Arm", (NEOVERSE,))


MODELS = {
    "skx": intel(0x55, "Skylake-SP", SKYLAKE, stepping=4),
    "clx": intel(0x55, "Cascade Lake", SKYLAKE, stepping=7),
    "icl": intel(0x7e, "Ice Lake", ICELAKE),
    "tgl": intel(0x8c, "Tiger Lake", ICELAKE),
    "rkl": intel(0xa7, "Rocket Lake", ICELAKE),
    "icx": intel(0x6a, "Ice Lake-SP", ICELAKE),
    "icd": intel(0x6c, "Ice Lake-D", ICELAKE),
    "spr": intel(0x8f, "Sapphire Rapids", GOLDEN_COVE),
    "emr": intel(0xcf, "Emerald Rapids", GOLDEN_COVE),
    "gnr": intel(0xad, "Granite Rapids", REDWOOD_COVE),
    "hybrid": intel(0x97, "Alder Lake", replace(GOLDEN_COVE, name="alderlake_hybrid"), GRACEMONT),
    "future": intel(0xfe, "of a later year", replace(REDWOOD_COVE, name="future")),
    "zen3": amd(0x19, 0x01, "Zen 3", ZEN3),
    "zen4": amd(0x19, 0x11, "Zen 4", ZEN4),
    "zen5": amd(0x1a, 0x02, "Zen 5", ZEN5),
    "generic": Model("OtherVendor", 1, 1, 0, "Simulated CPU", (GENERIC_CORE,)),
    "none": intel(0x8f, "Sapphire Rapids without a PMU"),
}
