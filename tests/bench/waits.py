#!/usr/bin/python3
"""How true wait stacks are and what waits cost. Needs root, takes about three minutes, and
prints Markdown. Every cost is CPU time."""
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.processes import Cgroup, cpu_seconds, running  # noqa: E402
from harness.programs import compile_program  # noqa: E402
from harness.waits import scene, start_scene, watch_mixed_waits  # noqa: E402

SETTLING_SECONDS, SECONDS = 15, 50
THREADS = [100, 1000, 10_000]
SWITCH_ROUNDS = 15
BUSY_LOOP = ["sh", "-c", "while :; do :; done"]
NO_WAITS = "<Waits>\nEnable false\n</Waits>\n"
ALL_ELSE_OFF = 'ProfileDir ""\n' + "".join(
    f"<{block}>\nEnable false\n</{block}>\n" for block in ("Counters", "MemLoads", "Probe"))


def start(stack, cgroup, plugin=""):
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    return stack.enter_context(Collectd(directory, f'Target "cgroup" "{cgroup.path}"\n{plugin}',
                                        interval=10, capture=False))


def print_shares():
    ours, other = sorted(os.sched_getaffinity(0))[:2]
    print("| Looked at from | Busy loops on each CPU | 100 µs | 5 ms | 300 ms | Largest error |\n"
          "|---|---|---|---|---|---|")
    for (place, its_cpu), loops in product([("Another CPU", other), ("Its own CPU", ours)], [0, 3]):
        with contextlib.ExitStack() as stack:
            for cpu in [ours, other] * loops:
                stack.enter_context(running(["taskset", "-c", cpu, *BUSY_LOOP]))
            event, slept = watch_mixed_waits(30, 199, ours, its_cpu)
        found = {row["function"]: row["percent"] for row in event["self"]}
        truth = {name: 100 * seconds / sum(slept.values()) for name, seconds in slept.items()}
        error = max(abs(found[name] - truth[name]) for name in truth)
        print(f"| {place} | {loops} |", *(f"{found[name]:.1f} ({truth[name]:.1f}) |"
                                          for name in truth), f"{error:.1f} |")
    print("\nThe target for the error is 5 points.\n")


def print_switch_cost():
    """Rounds alternate between cgroups that differ only in whether their waits are watched."""
    program = compile_program("ping_pong.c")
    settings = {"off": NO_WAITS, "off again": NO_WAITS, "on": "<Waits>\nFrequency 100\n</Waits>"}
    costs = {name: [] for name in settings}
    with contextlib.ExitStack() as stack:
        cgroups = {name: stack.enter_context(Cgroup()) for name in settings}
        for name, cgroup in cgroups.items():
            start(stack, cgroup, ALL_ELSE_OFF + settings[name])
        time.sleep(1)
        for _ in range(SWITCH_ROUNDS):
            for name, cgroup in cgroups.items():
                procs = cgroup.directory / "cgroup.procs"
                costs[name].append(float(subprocess.check_output([program, "50000", procs, procs])))

    def ratio(name):
        return statistics.median(a / b for a, b in zip(costs[name], costs["off"]))
    print(f"A context switch takes {statistics.median(costs['off']):.0f} ns. With 100 looks a "
          f"second it takes {ratio('on'):.3f} times that; a second run without, "
          f"{ratio('off again'):.3f} times.\n")


def our_threads_seconds(daemon, name):
    tasks = [task for task in Path(f"/proc/{daemon.pid}/task").iterdir()
             if (task / "comm").read_text() == f"{name}\n"]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def print_costs():
    """All the daemons run side by side, with every setting at its default."""
    with contextlib.ExitStack() as stack:
        def spawn(command, **options):
            return stack.enter_context(running(command, **options))
        services = stack.enter_context(Cgroup())
        for _ in range(8):
            start_scene(spawn, services.wrap(scene("service", 4, 500)))
        daemons = [start(stack, services), start(stack, services, NO_WAITS),
                   start(stack, services, ALL_ELSE_OFF + NO_WAITS +
                         "<Stacks>\nEnable false\n</Stacks>")]
        pools = []
        for count in THREADS:
            cgroup = stack.enter_context(Cgroup())
            # Every thread wakes within ten seconds, so that no census can pass one over.
            start_scene(spawn, cgroup.wrap(scene("pool", count, max(count // 500, 1))))
            pools.append(start(stack, cgroup))

        def spent():
            return ([cpu_seconds(daemon.pid) for daemon in daemons + pools] +
                    [our_threads_seconds(daemon, "cpustall-waits") for daemon in pools])
        time.sleep(SETTLING_SECONDS)
        before = spent()
        time.sleep(SECONDS)
        everything, without, bare, *by_pool = [
            100 * (now - then) / SECONDS for now, then in zip(spent(), before)]
    cpus = os.cpu_count()
    print(f"All defaults, on 8 services of 4 threads: {(everything - bare) / cpus:.3f}% of the "
          f"{cpus} CPUs monitored (target: 0.1%), of which waits are "
          f"{(everything - without) / cpus:.3f}%.\n")
    print("| Threads | collectd, in percent of one CPU (limit: 5) | The waits thread | "
          "That, for each 1,000 |\n|---|---|---|---|")
    for count, whole, thread in zip(THREADS, by_pool, by_pool[len(THREADS):]):
        print(f"| {count:,} | {whole:.3f} | {thread:.3f} | {1000 * thread / count:.3f} |")


if __name__ == "__main__":
    parts = {"shares": print_shares, "switch": print_switch_cost, "cost": print_costs}
    for part in sys.argv[1:] or parts:
        parts[part]()
