"""What the tests of the counters share."""
import pytest

INTERVAL = 0.25
LEVEL_1 = {"frontend_bound", "bad_speculation", "backend_bound", "retiring"}
SOFTWARE_EVENTS = {"context_switches", "cpu_migrations", "page_faults"}
# The shares of pmu_figures.DEFAULT_TOPDOWN.
DEFAULT_LEVEL_1 = {"frontend_bound": 20, "bad_speculation": 10, "backend_bound": 30, "retiring": 40}
DEFAULT_LEVEL_2 = {"fetch_latency": 12, "fetch_bandwidth": 8, "branch_mispredicts": 8,
                   "machine_clears": 2, "memory_bound": 18, "core_bound": 12,
                   "heavy_operations": 5, "light_operations": 35}


def counters_only(outer="", inner=""):
    """A configuration with `inner` in the Counters block and every other signal off."""
    off = "".join(f"<{block}>\nEnable false\n</{block}>\n"
                  for block in ["MemLoads", "Probe", "Stacks", "Waits"])
    return f'{outer}\nProfileDir ""\n{off}<Counters>\nEnable true\n{inner}\n</Counters>'


def count(collectd, machine, outer="", inner=""):
    """Starts the counters alone on a simulated machine, or with None on this one."""
    options = machine.options() if machine else {}
    return collectd(counters_only(outer, inner), interval=INTERVAL, **options)


def near(expected, points=0.05):
    return pytest.approx(expected, abs=points)


def counted(daemon, scope="all"):
    """The next interval that has counts for the scope."""
    return daemon.wait_round(lambda values: values.family("events", scope), f"counts for {scope}")


def fresh(daemon):
    """An interval that began after this call."""
    for _ in range(2):
        daemon.wait_round()
    return daemon.wait_round()


def wait_metrics(daemon, scope="all", **expected):
    """An interval with these metrics, to 2%. Those across groups stray if a read is held up."""
    def matches(values):
        metrics = values.family("metric", scope)
        return {name: metrics.get(name) for name in expected} == pytest.approx(expected, rel=0.02)
    return daemon.wait_round(matches, f"{expected} in {scope}")


def history(daemon, plugin, name, scope="all"):
    return [values.family(plugin, scope)[name] for values in daemon.rounds()
            if name in values.family(plugin, scope)]


def assert_no_spike(daemon, name, per_second, scope="all"):
    """The total never falls, nor gets ahead of what the time since the start allows."""
    rounds = daemon.rounds()
    totals = history(daemon, "events", name, scope)
    assert totals and totals == sorted(totals)
    slack = 3  # seconds, for the first interval and for stalls of a loaded machine
    assert totals[-1] <= per_second * (rounds[-1].time - rounds[0].time + slack)
