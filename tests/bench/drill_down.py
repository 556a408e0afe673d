#!/usr/bin/python3
"""What drilling down adds to a read on 224 simulated CPUs. Needs root and a finished build.

Both levels run at the same time, so that a shared machine slows them alike. Exits with 1 when
Level "auto" costs over 1.3 times what Level 2 does.
"""
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench.counters import raise_descriptor_limit, reader_seconds  # noqa: E402
from harness.collectd import Collectd  # noqa: E402
from harness.counting import counters_only  # noqa: E402
from harness.level_3 import MEMORY_BOUND  # noqa: E402
from harness.pmu_sim import Machine  # noqa: E402

CPUS, INTERVAL, INTERVALS, REPEATS, RATIO_MAX = 224, 0.5, 20, 5, 1.3
FLAGGED = {"memory_bound": MEMORY_BOUND, "core_bound": MEMORY_BOUND | {"mem_bound": 5}}
# With the samplers off, others stand in for them, so that two counters are spare as by default.
SAMPLERS_COUNTERS = 3


def start(folder, level, topdown):
    machine = Machine(folder, "spr", cpus=CPUS, sockets=2, smt=True)
    machine.set_topdown(topdown)
    machine.hold_counters(SAMPLERS_COUNTERS)
    settings = counters_only(inner=f"Level {level}")
    return Collectd(folder / "collectd", settings, interval=INTERVAL, **machine.options())


def progress(daemon):
    """Just after a read, so that no read is counted in part."""
    daemon.wait_round()
    return len(daemon.rounds()), reader_seconds(daemon.pid)


def ms_per_read(daemons):
    before = [progress(daemon) for daemon in daemons]
    daemons[0].wait_until(lambda: len(daemons[0].rounds()) >= before[0][0] + INTERVALS, "reads")
    after = [progress(daemon) for daemon in daemons]
    return [1e3 * (end[1] - begin[1]) / (end[0] - begin[0]) for begin, end in zip(before, after)]


def compare(folder, node):
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(start(folder / level.strip('"'), level, FLAGGED[node]))
                   for level in ["2", '"auto"']]
        values = daemons[1].wait_round(lambda values: values.family("topdown_l3"), "level 3")
        assert values.family("bottleneck")[node] and values.family("health")["spare_counters"] == 2
        runs = [ms_per_read(daemons) for _ in range(REPEATS)]
    plain, drilling = (statistics.median(column) for column in zip(*runs))
    ratios = sorted(with_drill / without for without, with_drill in runs)
    print(f"| `{node}` | {plain:.2f} | {drilling:.2f} | {statistics.median(ratios):.2f} | "
          f"{ratios[0]:.2f} to {ratios[-1]:.2f} |", flush=True)
    return statistics.median(ratios)


def main():
    raise_descriptor_limit()
    print('| Flagged | ms of CPU a read, `Level 2` | `Level "auto"` | Ratio | Range of ratios |')
    print("|---|---|---|---|---|")
    ratios = []
    for node in FLAGGED:
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(compare(Path(folder), node))
    return int(max(ratios) > RATIO_MAX)


if __name__ == "__main__":
    sys.exit(main())
