#!/usr/bin/python3
"""What the memory probe costs, and whether it notices a neighbour that hogs memory bandwidth."""
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.processes import cpu_seconds, running  # noqa: E402

SECONDS = 40
ALL_ELSE_OFF = 'ProfileDir ""\n' + "".join(
    f"<{block}>\nEnable false\n</{block}>\n" for block in ("Counters", "MemLoads", "Stacks"))
HOG = "a, b = bytearray(1 << 29), bytearray(b'x') * (1 << 29)\nwhile True: a[:] = b"


def start(stack, plugin, cpu, **options):
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    return stack.enter_context(Collectd(directory, ALL_ELSE_OFF + plugin,
                                        wrapper=["taskset", "-c", cpu], **options))


def cost_percent(cpu):
    """Two daemons side by side at the default Interval, one with the probe off."""
    with contextlib.ExitStack() as stack:
        daemons = [start(stack, f"<Probe>\nEnable {enable}\n</Probe>", cpu, interval=10,
                         capture=False) for enable in ("true", "false")]
        time.sleep(12)
        before = [cpu_seconds(daemon.pid) for daemon in daemons]
        time.sleep(SECONDS)
        on, off = [cpu_seconds(daemon.pid) - used for daemon, used in zip(daemons, before)]
    return 100 * (on - off) / SECONDS


def latency_row(daemon):
    daemon.wait_round()
    daemon.wait_round()
    intervals = [daemon.wait_round() for _ in range(5)]
    node = min(intervals[0].instances("probe"))
    return [statistics.median(interval.family("probe", node, "latency")[name]
                              for interval in intervals)
            for name in ("p50_ns", "p90_ns", "p99_ns")]


def main():
    own, *others = sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        daemon = start(stack, "", own, interval=3)
        if "probe" not in daemon.wait_round().family("health"):
            sys.exit(daemon.messages("probe")[0])
        quiet = latency_row(daemon)
        for cpu in others[:8]:
            stack.enter_context(running(["taskset", "-c", cpu, sys.executable, "-c", HOG]))
        hogged = latency_row(daemon)
    print("| | p50 ns | p90 ns | p99 ns |\n|---|---|---|---|")
    print("| Quiet |", " | ".join(f"{value:.0f}" for value in quiet), "|")
    print(f"| Beside {len(others[:8])} copying 512 MiB |",
          " | ".join(f"{value:.0f}" for value in hogged), "|")
    print("| Ratio |", " | ".join(f"{b / a:.2f}" for a, b in zip(quiet, hogged)), "|")
    print(f"\nCost for one node: {cost_percent(own):.3f}% of a CPU (target: under 0.05%)")


if __name__ == "__main__":
    main()
