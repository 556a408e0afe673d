#!/usr/bin/python3
"""Whether memory, descriptors and series level off under churn, and how cost grows with variety.

Run it as root after a build. It samples only cgroups of its own, and takes about eight minutes.
"""
import argparse
import collections
import contextlib
import itertools
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.processes import Cgroup, children, cpu_seconds, running  # noqa: E402
from harness.profiles import samples_so_far  # noqa: E402
from harness.programs import compile_program  # noqa: E402
from harness.scenes import add_symbols  # noqa: E402

Row = dict[str, float]

BUILD_ID = b"soak-XXXXXXXX-worker"
FOREVER = 10**9  # microseconds
MEMORY_CAP_MIB, SERIES_CAP = 128, 2000

LEAST_PROCESSES = 100_000
LIFE_MICROSECONDS = 400
PROCESSES_PER_CGROUP, LIVE_CGROUPS = 250, 24
NEW_BINARIES_PER_CGROUP, LIVE_BINARIES = 50, 2000
CAPS_TO_REACH = ["dropped_names", "dropped_cgroups"]
# The number of series also depends on how many of the passing cgroups an interval catches at work.
GROWTH_ALLOWED = collections.defaultdict(lambda: 0.05, Series=0.25)
# Symbols, the bytes of each name, and whether the table is within the limits.
LARGE_TABLES = [(750_000, 24, True), (36_000, 1000, True), (5_000_000, 24, False)]

USUAL_PROCESSES, STACKS_PER_PROGRAM = 50, 8
# Their cost follows the number of threads, not of samples, and waits.py measures it.
NO_WAITS = "\n<Waits>\nEnable false\n</Waits>"
COST_INTERVAL, WARM_UP_SECONDS = 5, 10
STEADY_SECONDS = 60  # so that one snapshot is written


def new_programs(directory: Path) -> Iterator[Path]:
    """Each has a build-id, a file and function names of its own."""
    template = compile_program(Path(__file__).resolve().with_name("soak_worker.c"),
                               f"-Wl,--build-id=0x{BUILD_ID.hex()}").read_bytes()
    for number in itertools.count():
        program = directory / f"worker{number}"
        program.write_bytes(template.replace(b"XXXXXXXX", b"%08d" % number))
        program.chmod(0o755)
        yield program


def plugin_block(cgroup: Cgroup) -> str:
    return f"""Target "cgroup" "{cgroup.path}"
        Cgroup "{cgroup.path}/*"
        MaxCpuPercent 100
        <Stacks>
          Frequency 999
          MaxNewNamesPerDay 200
        </Stacks>"""


def print_table(rows: list[Row]) -> None:
    print("| " + " | ".join(rows[0]) + " |\n" + "|---:" * len(rows[0]) + "|")
    for row in rows:
        print("| " + " | ".join(f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
                                for value in row.values()) + " |")
    print(flush=True)


def churn(parent: Cgroup, programs: Iterator[Path]) -> Iterator[int]:
    """Runs two batches at a time, each in a new cgroup, and yields how many processes have run.
    Binaries never stop coming, so that nothing but a cap can make a table level off."""
    cgroups: collections.deque[Cgroup] = collections.deque()
    binaries = collections.deque(itertools.islice(programs, LIVE_BINARIES))
    launcher, step = next(programs), LIVE_BINARIES // PROCESSES_PER_CGROUP
    for first in itertools.count(0, 2):
        with contextlib.ExitStack() as stack:
            runners = []
            for number in first, first + 1:
                binaries.extend(itertools.islice(programs, NEW_BINARIES_PER_CGROUP))
                batch = list(binaries)[-LIVE_BINARIES:][::step]
                cgroups.append(parent.child(f"job{number}"))
                runners.append(stack.enter_context(
                    running(cgroups[-1].wrap([launcher, LIFE_MICROSECONDS, *batch]))))
            assert all(runner.wait() == 0 for runner in runners)
        while len(cgroups) > LIVE_CGROUPS:
            cgroups.popleft().remove()
        while len(binaries) > 2 * LIVE_BINARIES:  # Their last samples have been read by now.
            binaries.popleft().unlink()
        yield (first + 2) * PROCESSES_PER_CGROUP


def with_symbolizer(daemon: Collectd) -> list[int]:
    return [daemon.pid, *children(daemon.pid)]


def status_mib(daemon: Collectd, field: str) -> float:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in with_symbolizer(daemon))
    return sum(map(int, re.findall(rf"{field}:\s+(\d+)", statuses))) / 1024


def measure(daemon: Collectd) -> Row:
    values = daemon.rounds()[-1]
    return {
        "Heap, MiB": status_mib(daemon, "RssAnon"),
        "Resident, MiB": status_mib(daemon, "VmRSS"),
        "`memory_bytes`, MiB": values.family("health")["memory_bytes"] / 2**20,
        "Descriptors": len(os.listdir(f"/proc/{daemon.pid}/fd")),
        "Series": len(values),
    }


def highest(rows: list[Row]) -> Row:
    return {name: max(row[name] for row in rows) for name in rows[0]}


def watch_churn(daemon: Collectd, load: Iterator[int], minutes: int) -> Iterator[str]:
    """Memory rises and falls with each snapshot, so it is judged by its peak in each minute."""
    peaks, counts, started = [], [], time.monotonic()
    for minute in range(1, minutes + 1):
        readings = []
        while not readings or time.monotonic() < started + 60 * minute:
            processes = next(load)
            readings.append(measure(daemon))
        peaks.append(highest(readings))
        counts.append({"Minute": minute, "Processes so far": processes})
    print_table([count | peak for count, peak in zip(counts, peaks)])
    drops = {name: count for name, count in daemon.rounds()[-1].family("drops").items() if count}
    batches = processes // PROCESSES_PER_CGROUP
    print(f"{LIVE_BINARIES + batches * NEW_BINARIES_PER_CGROUP:,} binaries, {batches:,} cgroups, "
          f"{samples_so_far(daemon):,.0f} samples, {len(set().union(*daemon.rounds())):,} series "
          f"in all. Drops: {drops}")
    before, after = highest(peaks[:minutes // 2]), highest(peaks[minutes // 2:])
    growth = {name: after[name] / before[name] - 1 for name in after}
    print("From the first half's peak to the second's:",
          "; ".join(f"{name} {change:+.1%}" for name, change in growth.items()), "\n")
    yield from (f"{name} did not level off" for name in growth
                if growth[name] > GROWTH_ALLOWED[name])
    yield from (f"the cap behind {name} was not reached" for name in CAPS_TO_REACH
                if name not in drops)
    if processes < LEAST_PROCESSES:
        yield f"fewer than {LEAST_PROCESSES:,} processes ran"
    if max(map(len, daemon.rounds())) > SERIES_CAP:
        yield "there were more series than MaxSeries"


def watch_large_binaries(daemon: Collectd, cgroup: Cgroup,
                         programs: Iterator[Path]) -> Iterator[str]:
    """After the churn, so that they meet full tables, and what they free can hide no leak."""
    def unreadable() -> float:
        return float(daemon.wait_round().family("drops")["unreadable_files"])

    rows = []
    for count, name_size, fits in LARGE_TABLES:
        program = add_symbols(next(programs), count, name_size)
        before, samples = unreadable(), samples_so_far(daemon)
        with running(cgroup.child(program.name).wrap([program, FOREVER])):
            daemon.wait_until(lambda: samples_so_far(daemon) > samples + 3000, "its samples")
        if (unreadable() == before) != fits:
            yield f"a binary of {count:,} symbols was {'refused' if fits else 'read whole'}"
        rows.append({"Symbols": count, "Bytes a name": name_size,
                     "File, MiB": program.stat().st_size / 2**20,
                     "Highest resident size so far, MiB": status_mib(daemon, "VmHWM")})
    print_table(rows)
    if status_mib(daemon, "VmHWM") > MEMORY_CAP_MIB:
        yield "collectd and the symbolizer took more than MaxMemoryMiB"


def soak(directory: Path, programs: Iterator[Path], minutes: int) -> Iterator[str]:
    with Cgroup() as cgroup, Collectd(directory / "soak", plugin_block(cgroup)) as daemon:
        daemon.wait_round()
        yield from watch_churn(daemon, churn(cgroup, programs), minutes)
        yield from watch_large_binaries(daemon, cgroup, programs)


def compare_costs(directory: Path, programs: Iterator[Path]) -> Iterator[str]:
    """The daemons run side by side, so that the machine's moods touch them alike. The cost of one
    with nothing to sample is taken off, since it would bring the ratio closer to 1."""
    counts = [0, USUAL_PROCESSES, 10 * USUAL_PROCESSES]
    batches = [list(itertools.islice(programs, count)) for count in counts]
    launch = f'for program; do nice -n 19 "$program" {FOREVER} & done; wait'
    # The intervals after which the programs start, the warm-up ends, and the run does.
    marks = [2 + seconds // COST_INTERVAL
             for seconds in (0, WARM_UP_SECONDS, WARM_UP_SECONDS + STEADY_SECONDS)]
    with contextlib.ExitStack() as stack:
        cgroups = [stack.enter_context(Cgroup()) for _ in counts]
        daemons = [stack.enter_context(Collectd(directory / cgroup.path,
                                                plugin_block(cgroup) + NO_WAITS,
                                                interval=COST_INTERVAL)) for cgroup in cgroups]

        def cpu_after(intervals: int) -> list[float]:
            for daemon in daemons:  # `rounds` leaves out the newest.
                daemon.wait_until(lambda: len(daemon.rounds()) + 1 >= intervals, "intervals", 120)
            return [sum(map(cpu_seconds, with_symbolizer(daemon))) for daemon in daemons]

        spent = [cpu_after(marks[0])]
        for cgroup, batch, cpu in zip(cgroups[1:], batches[1:],
                                      itertools.cycle(os.sched_getaffinity(0))):
            stack.enter_context(running(cgroup.wrap(["taskset", "-c", cpu, "sh", "-c", launch, "sh",
                                                     *batch])))
        spent += map(cpu_after, marks[1:])
        cpu_after(marks[-1] + 1)

    def microseconds(which: int, start: int, end: int) -> float:
        cpu = spent[end][which] - spent[start][which] - (spent[end][0] - spent[start][0])
        samples = sum(values.family("stack", "cpu-all", "count").get("samples", 0)
                      for values in daemons[which].rounds()[marks[start]:marks[end]])
        return 1e6 * cpu / float(samples)

    warm_up, steady = f"First {WARM_UP_SECONDS} s, µs", f"Next {STEADY_SECONDS} s, µs"
    usual, tenfold = rows = [
        {"Processes and binaries": counts[which],
         "Distinct stacks": STACKS_PER_PROGRAM * counts[which],
         warm_up: microseconds(which, 0, 1), steady: microseconds(which, 1, 2)} for which in (1, 2)]
    print_table(rows)
    print(f"Ten times the variety costs {tenfold[warm_up] / usual[warm_up]:.2f} times as much a "
          f"sample at first, and then {tenfold[steady] / usual[steady]:.2f} times.\n")
    if tenfold[steady] > 2 * usual[steady]:
        yield "ten times the variety more than doubles the cost"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=6, help="of churn; at least 2")
    parser.add_argument("--only", choices=["soak", "cost"])
    arguments = parser.parse_args()
    if arguments.minutes < 2:
        parser.error("it takes two minutes to compare two")
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        programs = new_programs(directory)
        if arguments.only != "cost":
            failures += soak(directory, programs, arguments.minutes)
        if arguments.only != "soak":
            failures += compare_costs(directory, programs)
    print("\n".join(f"FAILED: {failure}" for failure in failures) or "Passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
