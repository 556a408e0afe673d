"""Which series go out: exactly the documented ones, and no more than the caps allow."""
import re
from itertools import product
from pathlib import Path

import pytest

from harness import itt
from harness.collectd import TYPES_DB
from harness.counting import counters_only
from harness.paths import SOURCE
from harness.level_3 import waiting_for_memory
from harness.pmu_figures import SOURCES, Load
from harness.pmu_sim import Machine
from harness.pmu_uncore import Controllers
from harness.programs import compile_program, sample_workload
from harness.waits import CpuCgroup

PLACEHOLDERS = {
    "SCOPE": r"(all|socket-\d+|cpu-\d+|cgroup-\w+)", "NODE": r"local-node-\d+",
    "PATH": r"[-\w.,@:%\\]*",
    "SOURCE": "(all|l1|lfb|l2|l3|hitm|dram|remote_cache|remote_hitm|remote_dram|pmem|cxl|other)",
    "CATEGORY": "(frontend_bound|bad_speculation|backend_bound|retiring|smt_contention)",
    "FLAGGED": "(backend_bound|memory_bound|core_bound|l3_miss_bound|retiring)",
    "BOUND": r"(\d{6}|\d{12})", "HASH8": "[0-9a-f]{8}", "TASK": "demo_request_[0-9a-f]{8}",
    "EVENT": "(cpu|wait|memloads|bottleneck|L2_RQSTS_MISS)", "METRIC": "l2_mpki",
    "GROUP": r"\w+", "PROCESS": r"\w+", "FUNCTION": r"\w+", "FRAMES": r"\w+",
}


def documented_series():
    """Patterns of (plugin, instance, type, name), from the tables of docs/values.md."""
    def quoted(cell):
        return re.findall("`(.*?)`", cell)

    def pattern(text):
        return re.sub(r"[A-Z]{2,}8?", lambda word: PLACEHOLDERS[word[0]], text)

    def rows(heading):
        section = (SOURCE / "docs/values.md").read_text().split(f"\n## {heading}\n")[1]
        return [line.split("|")[1:] for line in section.split("\n## ")[0].splitlines()
                if line.startswith("| `")]

    series, instances = set(), {}
    for plugins, instance, kind, names, *_ in rows("Every series"):
        link = re.search(r"See \[(.*)\]", names)
        names = quoted(" ".join(row[0] for row in rows(link[1])) if link else names)
        for plugin, name in product(quoted(plugins), names):
            family = plugin.removesuffix("_hist")
            assert instances.setdefault(family, instance) == instance or "as above" in instance
            series.add((plugin, pattern(instances[family].strip()), *quoted(kind), pattern(name)))
    return series


def matches(pattern, key):
    return pattern[0] == key[0] and all(map(re.fullmatch, pattern[1:], key[1:]))


@pytest.mark.sanitized
def test_the_manual_lists_exactly_the_series_that_are_sent(collectd, spawn, cleanup,
                                                           tmp_path_factory):
    cgroup = cleanup.enter_context(CpuCgroup())
    cgroup.set_quota(64)
    intel = Machine(tmp_path_factory.mktemp("intel"), "spr", cpus=2)
    intel.stream_loads([Load(100, source) for source in SOURCES], 1e7)
    intel.set_rates({0x1020: 3e9, 0x1021: 1e7})  # L3 misses: their cycles, and their number
    socket = cleanup.enter_context(itt.socket_path())
    inner = cgroup.child("inner")
    cgroup.child("long" * 32)
    daemon = collectd(f"""
        Target "cgroup" "{cgroup.path}"
        Cgroup "{cgroup.path}/*"
        MaxCpuPercent 100
        ReportByCpu true
        <Counters>
          Level 3
          Event "L2_RQSTS.MISS"
          Metric "l2_mpki" "1000 * L2_RQSTS.MISS / instructions"
        </Counters>
        <MemLoads>
          Period 5003
        </MemLoads>
        <Tasks>
          Socket "{socket}"
        </Tasks>""", **intel.options())
    spawn(inner.wrap(intel.confine([sample_workload()])))
    spawn(inner.wrap(itt.emitter(socket, 0)))
    zen = Machine(tmp_path_factory.mktemp("amd"), "zen4", cpus=2)
    Controllers(zen, "zen4").set_rates(1e6, 1e6)
    amd = collectd(counters_only(), **zen.options())
    drilled = waiting_for_memory(tmp_path_factory.mktemp("drilled"))
    drilling = collectd('<Stacks>\nEvent "bottleneck"\n</Stacks>\n<Waits>\nEnable false\n</Waits>',
                        interval=0.25, **drilled.options())
    documented, sent = documented_series(), set()
    if "probe" not in daemon.wait_round().family("health"):
        documented = {series for series in documented if "probe" not in series[0] + series[3]}
    unseen = set(documented)

    def all_were_seen():
        fresh = {key for each in (daemon, amd, drilling) for values in each.rounds()
                 for key in values} - sent
        sent.update(fresh)
        unseen.difference_update([series for series in unseen
                                  if any(matches(series, key) for key in fresh)])
        return not unseen
    try:
        daemon.wait_until(all_were_seen, "every documented series")
    finally:
        print("never sent:", *sorted(unseen), sep="\n")
    assert not [key for key in sent if not any(matches(series, key) for series in documented)]

    stock = dict(re.findall(r"^(\w+)\s+value:(\w+):[^,\s]*$", Path(TYPES_DB).read_text(), re.M))
    kinds = {(plugin, stock[kind]) for plugin, _, kind, _ in sent}
    assert len(kinds) == len(dict(kinds)), "no plugin name mixes gauges and derives"


def listed(values, plugin="function_self"):
    return {name: share for name, share in values.family(plugin, "cpu-all", "percent").items()
            if name != "other"}


@pytest.mark.sanitized
def test_lists_are_short_add_up_and_take_few_new_names(collectd, spawn):
    workload = spawn([compile_program("many_functions.c")])
    stacks = f'Target "pid" {workload.pid}\n<Stacks>\nFrequency 499\nTop 3\n%s\n</Stacks>'
    free = collectd(stacks % "", interval=0.3)
    capped = collectd(stacks % "MaxNewNamesPerDay 8", interval=0.3)
    capped.wait_round(lambda values: values.family("drops")["dropped_names"] > 10, "refusals")
    free.wait_until(lambda: len({name for values in free.rounds() for name in listed(values)}) > 8,
                    "the list to change")
    workload.kill()

    rounds = [values for values in free.rounds() if "samples" in values.family("stack", "cpu-all")]
    for before, after in zip(rounds, rounds[1:]):
        members = {name for name, share in listed(before).items() if share}
        assert len(members) <= 3
        assert members <= listed(after).keys(), "a member leaves with a last 0"
        assert {name for name, share in listed(after).items() if not share} <= members
    assert any("-steady-" in name for values in rounds for name in listed(values))
    for values, plugin in product(rounds + capped.rounds(), ("function_self", "stack")):
        if values.family("stack", "cpu-all").get("samples"):
            assert sum(values.family(plugin, "cpu-all", "percent").values()) == pytest.approx(100)
    names = {name for values in capped.rounds()
             for plugin in ("function_self", "function_total", "stack")
             for name in listed(values, plugin)}
    assert 4 <= len(names) <= 8


@pytest.mark.parametrize("cpus, cgroups", [(8, 4), (12, 40)])
def test_series_stay_under_the_cap_as_cpus_and_cgroups_grow(collectd, spawn, cgroup, tmp_path,
                                                            cpus, cgroups):
    machine = Machine(tmp_path, "spr", cpus=cpus, sockets=2)
    children = [cgroup.child(f"c{number}") for number in range(cgroups)]
    spawn(children[0].wrap(machine.confine([compile_program("many_functions.c")])))
    daemon = collectd(f"""
        Target "cgroup" "{cgroup.path}"
        Cgroup "{cgroup.path}/*"
        MaxCgroups 100
        MaxCpuPercent 100
        ReportByCpu true
        MaxSeries 600""", interval=0.5, **machine.options())
    values = daemon.wait_round(lambda values: listed(values) and values.family("topdown"))
    assert all(len(each) == each.family("health")["series"] <= 600 for each in daemon.rounds())
    assert sum(values.family("function_self", "cpu-all").values()) == pytest.approx(100)
    scopes = [name.split("-")[0] for name in values.instances("topdown")]
    assert (scopes.count("all"), scopes.count("socket")) == (1, 2)
    if cgroups == 4:
        assert (scopes.count("cpu"), scopes.count("cgroup")) == (cpus, cgroups)
        assert values.family("drops")["dropped_series"] == 0
    else:
        assert scopes.count("cpu") == 0 < scopes.count("cgroup") < cgroups
        assert values.family("drops")["dropped_series"] > 0
        assert len(daemon.messages("MaxSeries 600")) == 1
