#!/usr/bin/python3
"""What an ITT task costs a program while collectd reads it, and what reading costs collectd."""
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import itt  # noqa: E402
from harness.collectd import Collectd  # noqa: E402
from harness.processes import cpu_seconds, running  # noqa: E402

RUNS = 15
REPETITIONS = 2_000_000
PROCESSES = 100
SECONDS = 10
# Two threads may differ from one by this much before it is more than noise.
NOISE_NS = 2
CASES = {"No collector": "absent", "Two clock reads": "clocks", "Task, one name": "name",
         "Task, 32 names in turn": "names", "Overlapped task": "overlapped"}


def pair_costs(socket: Path) -> dict[tuple[str, int], float]:
    program = itt.build("itt_pairs.c", intel=True)
    costs: dict[tuple[str, int], list[float]] = {}
    for _ in range(RUNS):
        for kind in CASES.values():
            for threads in (1, 2):
                command = [str(program), kind, str(threads), str(REPETITIONS)]
                output = subprocess.check_output(
                    command if kind == "absent" else itt.measured(socket, command))
                costs.setdefault((kind, threads), []).append(float(output))
    return {case: statistics.median(runs) for case, runs in costs.items()}


def cpu_percent(daemon: Collectd) -> float:
    daemon.wait_round()
    before = cpu_seconds(daemon.pid)
    time.sleep(SECONDS)
    return 100 * (cpu_seconds(daemon.pid) - before) / SECONDS


def reading_us(daemon: Collectd, socket: Path) -> float:
    """For each process and interval."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(itt.emitter(socket, 100)))
        alone = cpu_percent(daemon)
        for _ in range(PROCESSES):
            stack.enter_context(running(itt.emitter(socket, 100)))
        return (cpu_percent(daemon) - alone) * 1e4 / PROCESSES


def main() -> int:
    with tempfile.TemporaryDirectory() as directory, itt.socket_path() as socket:
        with Collectd(Path(directory) / "pairs", itt.tasks_only(socket)) as daemon:
            itt.wait_listening(daemon)
            costs = pair_costs(socket)
            made = RUNS * 3 * (REPETITIONS + 100_000)
            itt.expect_counts(daemon, {"bench.task0": 2 * made + made // 32})
        with Collectd(Path(directory) / "reading", itt.tasks_only(socket)) as daemon:
            reading = reading_us(itt.wait_listening(daemon), socket)

    print("| Begin and end | One thread, ns | Two threads, ns |\n|---|---|---|")
    for label, kind in CASES.items():
        print(f"| {label} | {costs[kind, 1]:.1f} | {costs[kind, 2]:.1f} |")
    limit = max(100, costs["clocks", 1] + 40)
    # Two threads of one core slow each other's clock reads, whatever the collector does.
    slowdown = costs["clocks", 2] / costs["clocks", 1]
    targets = {f"At most {limit:.0f} ns a pair": max(costs["name", 1], costs["names", 1]) <= limit,
               "No more with two threads": costs["name", 2] <= costs["name", 1] + NOISE_NS}
    print(f"\nTwo threads against one: {costs['name', 2] / costs['name', 1]:.2f} for a task, "
          f"{slowdown:.2f} for the clock reads alone.")
    print(f"Reading costs collectd {reading:.0f} us for each process and interval.")
    for target, met in targets.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    return not all(targets.values())


if __name__ == "__main__":
    sys.exit(main())
