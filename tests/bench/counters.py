#!/usr/bin/python3
"""The cost of counting, beside `perf stat` on the same events. Needs root and a finished build.

First the read callback's CPU time on simulated hosts, then what counting cgroups adds to a context
switch on this machine's real kernel.
"""
import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.counting import counted, counters_only  # noqa: E402
from harness.pmu_sim import Machine  # noqa: E402
from harness.processes import Cgroup, cpu_seconds, running, wait_for  # noqa: E402
from harness.programs import compile_program  # noqa: E402

INTERVAL, INTERVALS = 0.25, 20
HOSTS = [(8, 0), (64, 0), (224, 0), (8, 10), (8, 100)]  # CPUs and cgroups
SWITCH_CGROUPS, SWITCH_ROUNDS, SWITCH_REPEATS = [0, 10, 100, 200], 30000, 5
SOFTWARE = "{cpu-clock,context-switches,cpu-migrations,page-faults}"
METRICS = "retiring bad-spec fe-bound be-bound heavy-ops br-mispredict fetch-lat mem-bound".split()
HOST_EVENTS = ("{cycles,instructions,ref-cycles},{slots,%s,r10ad,r19c},%s"
               % (",".join(f"topdown-{name}" for name in METRICS), SOFTWARE))


def raise_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def reader_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").iterdir()
               if (task / "comm").read_text().startswith("reader")) / 1e9


def ms_per_interval(seconds_used, intervals_done):
    def after(count):
        wait_for(lambda: intervals_done() >= count, f"{count} intervals")
        return intervals_done(), seconds_used()
    first, before = after(2)
    last, now = after(first + INTERVALS)
    return 1e3 * (now - before) / (last - first)


def scope_settings(parent, count):
    return f'Cgroup "{parent.path}/*"\nMaxCgroups {count}\nMaxSeries 10000' if count else ""


def perf_intervals(output):
    lines = output.read_text().splitlines() if output.exists() else []
    return len({line.split(",")[0] for line in lines if "," in line})


def perf_stat(output, *arguments):
    return ["perf", "stat", "-a", "-x,", "-I", round(1e3 * INTERVAL), "-o", output, *arguments]


def time_reads(folder, cpus, cgroups):
    machine = Machine(folder, "spr", cpus=cpus, sockets=2, smt=True)
    with Cgroup() as parent:
        for number in range(cgroups):
            parent.child(str(number))
        with Collectd(folder / "collectd", counters_only(scope_settings(parent, cgroups)),
                      interval=INTERVAL, **machine.options()) as daemon:
            values = counted(daemon)
            assert len(values.instances("topdown")) == 3 + cgroups, daemon.report()
            ours = ms_per_interval(lambda: reader_seconds(daemon.pid), lambda: len(daemon.rounds()))
    row = f"| {cpus} | {cgroups} | {len(values)} | {ours:.2f} |"
    if cgroups:
        return f"{row} | |"
    command = perf_stat(folder / "perf.csv", "--per-socket", "-e", HOST_EVENTS)
    with running(machine.command(command, sanitized=False)) as perf:
        peer = ms_per_interval(lambda: cpu_seconds(perf.pid),
                               lambda: perf_intervals(folder / "perf.csv"))
    return f"{row} {peer:.2f} | {ours / peer:.2f} |"


@contextlib.contextmanager
def cpustall_counting(folder, parent, children):
    with running(["sleep", "600"]) as bystander:
        settings = f'Target "pid" {bystander.pid}\n{scope_settings(parent, len(children))}'
        with Collectd(folder, counters_only(settings), interval=1) as daemon:
            values = counted(daemon)
            assert len(values.instances("events")) == 1 + len(children), daemon.report()
            yield values


@contextlib.contextmanager
def perf_counting(folder, events, children):
    output = folder / "perf.csv"
    with running(perf_stat(output, "-e", events, "--for-each-cgroup",
                           ",".join(child.path for child in children))):
        wait_for(lambda: perf_intervals(output), "perf to count")
        yield


def time_switches(folder, count):
    """Each figure is beside runs with no counting just before it, as a shared machine drifts."""
    def switch_ns():
        command = [compile_program("ping_pong.c"), str(SWITCH_ROUNDS),
                   *(child.directory / "cgroup.procs" for child in children[:2])]
        return statistics.median(float(subprocess.check_output(command))
                                 for _ in range(SWITCH_REPEATS))

    with Cgroup() as parent:
        children = [parent.child(str(number)) for number in range(max(count, 2))]
        time.sleep(1.5)  # The kernel keeps its context-switch hooks for a second after their use.
        alone = switch_ns()
        with cpustall_counting(folder, parent, children[:count]) as values:
            ours = switch_ns()
        has_pmu = "instructions" in values.family("events")
        row = (f"| {count} | {'level 1, IPC and cpu-clock' if has_pmu else 'software'} | "
               f"{alone:.0f} | {ours:.0f} | {ours / alone:.2f} |")
        if not count or has_pmu:
            return f"{row} |"
        with perf_counting(folder, SOFTWARE, children):
            return f"{row} {switch_ns() / alone:.2f} |"


def main():
    raise_descriptor_limit()
    print("| Simulated CPUs | cgroups | Series | ms of CPU a read | `perf stat` | Ratio |")
    print("|---|---|---|---|---|---|")
    for cpus, cgroups in HOSTS:
        with tempfile.TemporaryDirectory() as folder:
            print(time_reads(Path(folder), cpus, cgroups), flush=True)
    print("\n| cgroups counted | Events | ns a switch, alone | With cpustall | Slowdown | "
          "With `perf stat` |")
    print("|---|---|---|---|---|---|")
    for count in SWITCH_CGROUPS:
        with tempfile.TemporaryDirectory() as folder:
            print(time_switches(Path(folder), count), flush=True)


if __name__ == "__main__":
    main()
