#!/usr/bin/python3
"""Whether memory, descriptors and series level off under churn, and how cost grows with variety.

Run it as root after a build. It samples only a cgroup of its own.
"""
import argparse
import collections
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd, Round  # noqa: E402
from harness.processes import Cgroup, cpu_seconds, running  # noqa: E402
from harness.programs import compile_program  # noqa: E402

BUILD_ID = b"soak-XXXXXXXX-worker"
PROCESSES_PER_CGROUP = 250
LIVE_CGROUPS = 24
LIFE_MICROSECONDS = 400
MEMORY_CAP_MIB, SERIES_CAP = 128, 2000
STACKS_PER_PROGRAM = 8
WARM_UP_SAMPLES = 8000


def make_programs(directory: Path, count: int) -> list[Path]:
    """Each has a build-id, a file and function names of its own."""
    template = compile_program(Path(__file__).resolve().with_name("soak_worker.c"),
                               f"-Wl,--build-id=0x{BUILD_ID.hex()}").read_bytes()
    programs = [directory / f"worker{number}" for number in range(count)]
    for number, program in enumerate(programs):
        program.write_bytes(template.replace(b"XXXXXXXX", b"%08d" % number))
        program.chmod(0o755)
    return programs


def plugin_block(cgroup: Cgroup) -> str:
    return f"""Target "cgroup" "{cgroup.path}"
        Cgroup "{cgroup.path}/*"
        MaxCpuPercent 100
        <Stacks>
          Frequency 999
        </Stacks>"""


def samples_in(values: Round) -> int:
    return int(values.family("stack", "cpu-all", "count").get("samples", 0))


def churn(parent: Cgroup, programs: list[Path], processes: int) -> Iterator[int]:
    """Runs two batches at a time, each in a new cgroup, and yields how many processes have run."""
    cgroups: collections.deque[Cgroup] = collections.deque()
    for done in range(0, processes, 2 * PROCESSES_PER_CGROUP):
        with contextlib.ExitStack() as stack:
            runners = []
            for first in [done, done + PROCESSES_PER_CGROUP]:
                cgroups.append(parent.child(f"job{first}"))
                batch = [programs[(first + i) % len(programs)] for i in range(PROCESSES_PER_CGROUP)]
                runners.append(stack.enter_context(
                    running(cgroups[-1].wrap([programs[0], LIFE_MICROSECONDS, *batch]))))
            assert all(runner.wait() == 0 for runner in runners)
        while len(cgroups) > LIVE_CGROUPS:
            cgroups.popleft().remove()
        yield done + 2 * PROCESSES_PER_CGROUP


def measure(daemon: Collectd) -> dict[str, float]:
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    rounds = daemon.rounds()
    return {
        "Heap, MiB": int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024,
        "Resident, MiB": int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024,
        "`memory_bytes`, MiB": rounds[-1].family("health")["memory_bytes"] / 2**20,
        "Descriptors": len(os.listdir(f"/proc/{daemon.pid}/fd")),
        "Series": len(rounds[-1]),
        "Series ever": len(set().union(*rounds)),
    }


def print_table(rows: list[dict[str, float]]) -> None:
    print("| " + " | ".join(rows[0]) + " |\n" + "|---:" * len(rows[0]) + "|")
    for row in rows:
        print("| " + " | ".join(f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
                                for value in row.values()) + " |")
    print(flush=True)


def soak(directory: Path, programs: list[Path], processes: int) -> bool:
    rows = []
    with Cgroup() as cgroup, Collectd(directory, plugin_block(cgroup)) as daemon:
        daemon.wait_round()
        started = time.monotonic()
        for done in churn(cgroup, programs, processes):
            if done * 10 // processes > len(rows):
                rows.append({"Processes": done, **measure(daemon)})
        rounds = daemon.rounds()
    print_table(rows)
    named = sum(values.family("health").get("complete_stacks_percent", 0) * samples_in(values)
                for values in rounds) / sum(map(samples_in, rounds))
    drops = {name: count for name, count in rounds[-1].family("drops").items() if count}
    print(f"{time.monotonic() - started:.0f} s, {sum(map(samples_in, rounds)):,} samples, "
          f"{named:.0f}% with whole stacks. Drops: {drops}\n")
    first_half, end = rows[:len(rows) // 2], rows[-1]
    return (end["Heap, MiB"] < MEMORY_CAP_MIB and max(map(len, rounds)) <= SERIES_CAP and
            all(end[name] <= 1.25 * max(row[name] for row in first_half)
                for name in ["Heap, MiB", "Descriptors", "Series"]))


def cost_per_sample(directory: Path, programs: list[Path]) -> dict[str, float]:
    """Of all of collectd, once every program has been loaded."""
    with Cgroup() as cgroup, Collectd(directory, plugin_block(cgroup), interval=5) as daemon:
        launch = 'for program; do nice -n 19 "$program" 1000000000 & done; wait'
        with running(cgroup.wrap(["sh", "-c", launch, "sh", *programs]), stderr=subprocess.DEVNULL):
            daemon.wait_until(lambda: sum(map(samples_in, daemon.rounds())) >= WARM_UP_SAMPLES,
                              "the programs to be loaded", 300)
            first, cpu_before = len(daemon.rounds()) + 1, cpu_seconds(daemon.pid)
            daemon.wait_until(lambda: len(daemon.rounds()) >= first + 2, "three intervals")
            cpu = cpu_seconds(daemon.pid) - cpu_before
            daemon.wait_round()
        samples = sum(map(samples_in, daemon.rounds()[first:first + 3]))
    return {"Processes and binaries": len(programs),
            "Distinct stacks": STACKS_PER_PROGRAM * len(programs), "Samples": samples,
            "CPU per sample, µs": cpu / samples * 1e6}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=100_000)
    parser.add_argument("--binaries", type=int, default=2000)
    parser.add_argument("--usual", type=int, default=50, help="busy processes on a usual host")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        programs = make_programs(directory, max(arguments.binaries, 10 * arguments.usual))
        level = soak(directory / "soak", programs[:arguments.binaries], arguments.processes)
        costs = [cost_per_sample(directory / f"cost{count}", programs[:count])
                 for count in [arguments.usual, 10 * arguments.usual]]
    print_table(costs)
    ratio = costs[1]["CPU per sample, µs"] / costs[0]["CPU per sample, µs"]
    print(f"Levelled off under the caps: {'yes' if level else 'no'}. "
          f"Ten times the variety costs {ratio:.2f} times as much per sample.")
    return 0 if level and ratio <= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
