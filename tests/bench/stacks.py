#!/usr/bin/python3
"""What call stacks cost and how true they are, beside perf. Needs root; prints Markdown.

collectd and `perf record` follow the same program at the same time, at the same rate and stack
size. Our cost is the CPU time of collectd and the symbolizer, less that of a bare collectd, plus
that of merging the run's snapshots into an hour's.
"""
import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import real_programs  # noqa: E402
from harness.collectd import Collectd  # noqa: E402
from harness.processes import (Cgroup, children, cpu_seconds, free_port, running,  # noqa: E402
                               thread_cpu_seconds, wait_for)
from harness.profiles import read_stacks  # noqa: E402

FREQUENCY = 999
STACK_SIZE = 16384
INTERVAL = 10
READ_SECONDS = 0.7  # by which a read is over
NO_WAITS = "<Waits>\nEnable false\n</Waits>"
WORKLOADS = ["redis", "python", "cc1", "xz"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextlib.contextmanager
def workload(name, directory, cgroup):
    """Keeps about one CPU busy inside `cgroup`."""
    socket = directory / "redis.sock"
    command = {
        "redis": lambda: real_programs.redis_server(socket),
        "python": real_programs.python,
        "cc1": lambda: real_programs.cc1_on_our_sources(directory),
        "cc1-arithmetic": lambda: ["sh", "-c", 'while "$@"; do :; done', "sh",
                                   *real_programs.cc1_on_arithmetic(directory, 600)],
        "xz": real_programs.xz,
    }[name]()
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(cgroup.wrap(command), **QUIET))
        if name == "redis":
            wait_for(socket.exists, "redis to listen")
            stack.enter_context(running(real_programs.redis_load(socket), **QUIET))
        yield


def serving_prometheus(directory, block):
    port = free_port()
    daemon = Collectd(directory, block, interval=INTERVAL, capture=False, extra=f"""
        LoadPlugin write_prometheus
        <Plugin write_prometheus>
          Host "127.0.0.1"
          Port "{port}"
        </Plugin>""")
    daemon.url = f"http://127.0.0.1:{port}/metrics"
    return daemon


def lost_samples(daemon):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(daemon.url) as page:
        return float(re.search(r"lost_samples.*} (\S+)", page.read().decode())[1])


def plugin(directory, cgroup, settings=""):
    return serving_prometheus(directory, f'Target "cgroup" "{cgroup.path}"\n{settings}')


def bare_collectd(directory):
    daemon = serving_prometheus(directory, "")
    daemon.config.write_text(re.sub(r"LoadPlugin cpustall|<Plugin cpustall>\s*</Plugin>", "",
                                    daemon.config.read_text()))
    return daemon


def stacks_at(frequency):
    """The job that perf does: native stacks of running threads."""
    return (f"<Stacks>\nFrequency {frequency}\nStackSize {STACK_SIZE}\nRuntimes false\n</Stacks>\n"
            + NO_WAITS)


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_of_finished(process):
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def perf(directory, cgroup):
    """Records while the body runs, then fills in the CPU seconds and samples by (leaf, file)."""
    data, script, result = directory / "perf.data", directory / "perf.txt", {}
    data.unlink(missing_ok=True)
    with running(["perf", "record", "-e", "cpu-clock", "-G", cgroup.path, "-a", "-F", FREQUENCY,
                  "-m", 1024, "-B", "-N", "--no-bpf-event", "--call-graph", f"dwarf,{STACK_SIZE}",
                  "-o", data], **QUIET) as recorder:
        wait_for(lambda: data.exists() and data.stat().st_size, "perf to start")
        yield result
        recorder.send_signal(signal.SIGINT)
        result["cpu"] = cpu_of_finished(recorder)
    with open(script, "w") as out, running(
            ["perf", "script", "--no-inline", "-F", "tid,ip,sym,dso", "-i", data],
            stdout=out, stderr=subprocess.DEVNULL) as reader:
        result["cpu"] += cpu_of_finished(reader)
    first_frame = r"^ *\d+ *\n(?:\s+[0-9a-f]+ (.*) \((.*)\)$)?"
    result["leaves"] = Counter(re.findall(first_frame, script.read_text(), re.M))
    data.unlink()


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def checkpoint(ours, bare):
    """Our CPU seconds so far, once the intervals that have ended are in a snapshot."""
    snapshots = ours.directory / "cpustall"
    before = set(snapshots.glob("*.json.zst"))
    os.kill(ours.pid, signal.SIGUSR1)
    wait_for(lambda: set(snapshots.glob("*.json.zst")) - before, "a snapshot")
    cpu = sum(map(cpu_seconds, [ours.pid, *children(ours.pid)])) - cpu_seconds(bare.pid)
    return cpu, read_stacks(snapshots)


def merging_seconds(ours, bare, cgroup):
    """For each sample. The snapshots so far are moved to a long-gone hour, and merged at once."""
    (cgroup.directory / "cgroup.freeze").write_text("1")
    time.sleep(INTERVAL)
    samples = checkpoint(ours, bare)[1].total()
    snapshots = ours.directory / "cpustall"
    for n, path in enumerate(sorted(snapshots.glob("*.json.zst"))):
        path.rename(snapshots / f"20200101T00{n:02}00Z-20200101T00{n:02}59Z-00000000-{n}-{n}"
                                ".minute.json.zst")
    before = thread_cpu_seconds(ours.pid, "cpustall-disk")
    while list(snapshots.glob("2020*.minute.*")):
        os.kill(ours.pid, signal.SIGUSR1)
        time.sleep(2)
    return (thread_cpu_seconds(ours.pid, "cpustall-disk") - before) / samples


def measure(ours, bare, cgroup, seconds):
    """Steady state is all but the first interval. Each part pays for its own snapshot."""
    started, busy_before = time.monotonic(), cgroup_cpu_seconds(cgroup)
    sleep_until(started + INTERVAL + READ_SECONDS)
    early_cpu, early = checkpoint(ours, bare)
    sleep_until(started + seconds + READ_SECONDS)
    cpu, stacks = checkpoint(ours, bare)
    run = {"stacks": stacks, "steady_samples": stacks.total() - early.total(),
           "busy_cpus": (cgroup_cpu_seconds(cgroup) - busy_before) / (time.monotonic() - started),
           "mib": sum(map(peak_mib, [ours.pid, *children(ours.pid)])) - peak_mib(bare.pid)}
    merging = merging_seconds(ours, bare, cgroup)
    return run | {"cpu": cpu + merging * stacks.total(),
                  "steady_cpu": cpu - early_cpu + merging * run["steady_samples"]}


@cache
def aliases_in(path):
    """For each symbol of a file or of its debug file, all the names of its address."""
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout
    debug = [f"/usr/lib/debug/.build-id/{found[:2]}/{found[2:]}.debug"
             for found in re.findall(r"Build ID: (\w+)", output("readelf", "-n", path))]
    by_address = defaultdict(set)
    for address, name in re.findall(r"^(\w+) \w ([^@\n]+)",
                                    output("nm", path, *debug) + output("nm", "-D", path), re.M):
        by_address[address].add(name)
    return {name: names for names in by_address.values() for name in names}


def worst_share_gap(ours, perfs):
    """Over perf's ten hottest named functions. The two tools may pick different aliases, and
    several of perf's functions may share a name."""
    def plain(name):
        return name.split("@")[0].removeprefix("__vdso_")

    named = [leaf for leaf, _ in perfs.most_common()
             if leaf[0] not in ("", "[unknown]") and not leaf[0].endswith("@plt")]
    gaps = []
    for name, path in named[:10]:
        names = aliases_in(path).get(plain(name), {plain(name)})
        theirs = sum(perfs[leaf] for leaf in named if plain(leaf[0]) in names) / perfs.total()
        gaps.append((100 * abs(sum(ours[name] for name in names) / ours.total() - theirs), name))
    return max(gaps)


def compare(name, directory, seconds, perf_start_up):
    with Cgroup() as cgroup, workload(name, directory, cgroup), perf(directory, cgroup) as theirs:
        with (bare_collectd(directory / f"{name}-bare") as bare,
              plugin(directory / name, cgroup, stacks_at(FREQUENCY)) as ours):
            run = measure(ours, bare, cgroup, seconds)
            lost = lost_samples(ours)
    stacks, perf_samples = run["stacks"], theirs["leaves"].total()
    steady = 1e6 * run["steady_cpu"] / run["steady_samples"]
    whole = 1e6 * run["cpu"] / stacks.total()
    perf_steady = 1e6 * (theirs["cpu"] - perf_start_up) / perf_samples
    perf_whole = 1e6 * theirs["cpu"] / perf_samples
    gap, function = worst_share_gap(stacks.leaves(), theirs["leaves"])
    print(f"| {name} | {stacks.total()} | {steady:.1f} / {perf_steady:.0f} = "
          f"1/{perf_steady / steady:.1f} | {whole:.1f} / {perf_whole:.0f} = "
          f"1/{perf_whole / whole:.1f} | {run['mib']:.1f} | "
          f"{100 * stacks.whole().total() / stacks.total():.2f}% | "
          f"{100 * lost / stacks.total():.2f}% | {gap:.2f} (`{function}`) |", flush=True)


def cgroup_cpu_seconds(cgroup):
    return int((cgroup.directory / "cpu.stat").read_text().split()[1]) / 1e6


def default_cost(directory, seconds):
    """Two daemons side by side, one of them without waits."""
    settings = {"All defaults": "", "Without waits": NO_WAITS}
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup())
        for cpu in range(len(os.sched_getaffinity(0))):
            stack.enter_context(workload(["cc1", "python", "xz"][cpu % 3], directory, cgroup))
        bare = stack.enter_context(bare_collectd(directory / "default-bare"))
        daemons = [stack.enter_context(plugin(directory / label.split()[0], cgroup, block))
                   for label, block in settings.items()]
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda ours: measure(ours, bare, cgroup, seconds), daemons))
    for label, run in zip(settings, runs):
        monitored = run["busy_cpus"] * (seconds - INTERVAL)
        print(f"\n{label}, {run['busy_cpus']:.1f} busy CPUs: {1000 * run['steady_cpu']:.0f} ms for "
              f"{monitored:.0f} s of CPU, or {100 * run['steady_cpu'] / monitored:.3f}%; "
              f"{run['mib']:.1f} MiB.", flush=True)


def slowdown(directory, rounds=15):
    """The same work in turn outside and inside a sampled cgroup; interrupts count as its time."""
    command = ["/usr/bin/python3", "-c", "sum(i * i for i in range(6_000_000))"]
    with (Cgroup() as plain, Cgroup() as default, Cgroup() as fast,
          plugin(directory / "slow-default", default),
          plugin(directory / "slow-fast", fast, stacks_at(FREQUENCY))):
        times = [[cpu_of_finished(subprocess.Popen(cgroup.wrap(command)))
                  for cgroup in (plain, default, fast)] for _ in range(rounds)]
    for column, label in (1, "at default settings"), (2, f"at {FREQUENCY} Hz"):
        low, middle, high = statistics.quantiles(100 * (row[column] / row[0] - 1) for row in times)
        print(f"\nThe program's own slowdown {label}: {middle:+.1f}% "
              f"(quartiles {low:+.1f}% and {high:+.1f}%).")


def main():
    parts = [*WORKLOADS, "defaults", "slowdown"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "cc1-arithmetic"],
                        default=parts)
    parser.add_argument("--seconds", type=int, choices=range(20, 3601, INTERVAL), default=30,
                        metavar="N", help="for each workload, a multiple of 10")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with (Cgroup() as cgroup, workload("xz", directory, cgroup),
              perf(directory, cgroup) as brief):
            time.sleep(0.1)
        print("| workload | samples | steady µs a sample, ours / perf's | with start-up | MiB | "
              "whole stacks | lost | largest gap in top 10, points |\n" + "|---" * 8 + "|")
        for part in options.only:
            if part not in ("defaults", "slowdown"):
                compare(part, directory, options.seconds, brief["cpu"])
        if "defaults" in options.only:
            default_cost(directory, options.seconds + 2 * INTERVAL)
        if "slowdown" in options.only:
            slowdown(directory)


if __name__ == "__main__":
    main()
