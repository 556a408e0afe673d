#!/usr/bin/python3
"""Java stacks on javac: how whole, how true beside the JDK's Flight Recorder, and at what cost.

javac compiles the JDK's own java.util.concurrent over and over, so the JDK needs its lib/src.zip.
collectd and Flight Recorder follow the same JVM at the same time. The cost of a native sample is
taken on GCC's cc1 in the same run. Needs root; prints Markdown.
"""
import argparse
import contextlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import stacks as native  # noqa: E402
from harness.java import is_java_method  # noqa: E402
from harness.processes import Cgroup, running  # noqa: E402
from harness.profiles import CUT, read_stacks  # noqa: E402

WARM_UP_ROUNDS = 10
LARGEST_STACK_SIZE = 61440


@contextlib.contextmanager
def javac(options, directory, cgroup):
    with zipfile.ZipFile(options.sources) as archive:
        names = [name for name in archive.namelist()
                 if re.fullmatch(r"java.base/java/util/concurrent/.*\.java", name)]
        archive.extractall(directory, names)
    subprocess.run([options.jdk / "bin/javac", "-d", directory,
                    Path(__file__).with_name("JavacLoop.java")], check=True)
    command = [options.jdk / "bin/java", "-cp", directory, "JavacLoop", "-nowarn",
               "-d", directory / "classes", f"--patch-module=java.base={directory}/java.base",
               *(directory / name for name in names)]
    with running(cgroup.wrap(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 bufsize=0) as process:
        for _ in range(WARM_UP_ROUNDS):
            compile_once(process)
        yield process


def compile_once(process):
    process.stdin.write(b".")
    return int(process.stdout.readline())


def with_runtimes(stack_size):
    return f"<Stacks>\nFrequency {native.FREQUENCY}\nStackSize {stack_size}\n</Stacks>"


def sample(directory, cgroup, seconds):
    settings = with_runtimes(native.STACK_SIZE)
    with (native.bare_collectd(directory / "bare") as bare,
          native.plugin(directory / "ours", cgroup, settings) as ours):
        run = native.measure(ours, bare, cgroup, seconds)
    (cgroup.directory / "cgroup.freeze").write_text("0")  # measuring leaves it frozen
    run["microseconds"] = 1e6 * run["steady_cpu"] / run["steady_samples"]
    return run


def sample_deeply(directory, cgroup):
    """With the largest copy, a cut stack is one that the walk lost."""
    settings = with_runtimes(LARGEST_STACK_SIZE)
    with native.plugin(directory, cgroup, f"MaxCpuPercent 100\n{settings}") as ours:
        time.sleep(native.INTERVAL)
    return read_stacks(ours.directory / "cpustall")


def recorded_leaves(jdk, recording):
    printed = subprocess.check_output([jdk / "bin/jfr", "print", "--json", "--stack-depth", "1",
                                       "--events", "jdk.ExecutionSample", recording])
    traces = (event["values"]["stackTrace"] for event in json.loads(printed)["recording"]["events"])
    methods = (trace["frames"][0]["method"] for trace in traces if trace and trace["frames"])
    return Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}"
                   for method in methods)


def percent(part, whole):
    return f"{100 * part / whole:.1f}%"


def with_java_frames(stacks):
    return stacks.where(lambda stack: any(map(is_java_method, stack[1:])))


def print_reach(stacks, stack_size):
    in_java = with_java_frames(stacks)
    frames = Counter()
    for stack, count in in_java.items():
        for frame in stack[1:]:
            if frame != CUT:
                frames[frame.startswith("[") or "+0x" in frame] += count
    print(f"\nStackSize {stack_size}: {stacks.total()} samples, {in_java.total()} of them with "
          "Java frames.\n")
    print(f"- Whole: {percent(stacks.whole().total(), stacks.total())} of all stacks, "
          f"{percent(in_java.whole().total(), in_java.total())} of those with Java frames.")
    print(f"- Named: {percent(frames[False], frames.total())} of the frames of the latter.")
    print(f"- Leaves left as `[jit]`: {percent(stacks.leaves()['[jit]'], stacks.total())}.")


def print_top_ten(stacks, theirs):
    """Flight Recorder samples only threads that are in Java code."""
    ours = stacks.where(lambda stack: is_java_method(stack[-1])).leaves()
    print(f"\n| method | ours, of {ours.total()} | Flight Recorder's, of {theirs.total()} |")
    print("|---" * 3 + "|")
    gaps = []
    for name in dict(theirs.most_common(10) + ours.most_common(10)):
        print(f"| `{name}` | {percent(ours[name], ours.total())} | "
              f"{percent(theirs[name], theirs.total())} |")
        gaps.append(100 * abs(ours[name] / ours.total() - theirs[name] / theirs.total()))
    print(f"\nLargest gap in either top ten: {max(gaps):.2f} points.", flush=True)


def compare(options, directory):
    recording = directory / "javac.jfr"
    with Cgroup() as cgroup, javac(options, directory, cgroup) as process:
        def jcmd(*words):
            subprocess.run([options.jdk / "bin/jcmd", str(process.pid), *words], check=True,
                           stdout=subprocess.DEVNULL)
        jcmd("JFR.start", "name=bench", "settings=none", "+jdk.ExecutionSample#enabled=true",
             "+jdk.ExecutionSample#period=5ms")
        process.stdin.write(b"." * 1000)
        run = sample(directory / "java", cgroup, options.seconds)
        jcmd("JFR.stop", "name=bench", f"filename={recording}")
        deep = sample_deeply(directory / "deep", cgroup)
    print_reach(run["stacks"], native.STACK_SIZE)
    print_reach(deep, LARGEST_STACK_SIZE)
    print_top_ten(run["stacks"], recorded_leaves(options.jdk, recording))
    with Cgroup() as cgroup, native.workload("cc1", directory, cgroup):
        cc1 = sample(directory / "cc1", cgroup, options.seconds)
    print(f"\nSteady µs a sample: javac {run['microseconds']:.1f}, cc1 {cc1['microseconds']:.1f}, "
          f"a ratio of {run['microseconds'] / cc1['microseconds']:.1f}. "
          f"MiB: {run['mib']:.0f} and {cc1['mib']:.0f}.")
    # The JVM's own compilers and collectors are native code, and would flatter that ratio.
    share = with_java_frames(run["stacks"]).total() / run["stacks"].total()
    alone = (run["microseconds"] - (1 - share) * cc1["microseconds"]) / share
    print(f"With the JVM's native threads taken at cc1's cost, a sample with Java frames costs "
          f"{alone:.0f} µs, a ratio of {alone / cc1['microseconds']:.1f}.", flush=True)


def slowdown(options, directory, rounds=15):
    """One JVM moves between a sampled cgroup and a plain one; the order alternates."""
    with (Cgroup() as plain, Cgroup() as sampled, native.plugin(directory / "slow", sampled),
          javac(options, directory, plain) as process):
        changes = []
        for number in range(rounds):
            times = {}
            for cgroup in (plain, sampled) if number % 2 else (sampled, plain):
                (cgroup.directory / "cgroup.procs").write_text(str(process.pid))
                times[cgroup] = compile_once(process)
            changes.append(100 * (times[sampled] / times[plain] - 1))
    low, middle, high = statistics.quantiles(changes)
    print(f"\njavac's own slowdown at default settings: {middle:+.1f}% "
          f"(quartiles {low:+.1f}% and {high:+.1f}%).")


def main():
    parts = {"compare": compare, "slowdown": slowdown}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jdk", type=Path, help="its home; by default that of `java`",
                        default=Path(shutil.which("java")).resolve().parents[1])
    parser.add_argument("--sources", type=Path, help="by default the JDK's lib/src.zip")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=int, choices=range(20, 3601, native.INTERVAL), default=30,
                        metavar="N", help="for each workload, a multiple of 10")
    options = parser.parse_args()
    options.sources = options.sources or options.jdk / "lib/src.zip"
    if not options.sources.exists():
        parser.error(f"there is no {options.sources}; Debian's is in openjdk-17-source")
    with tempfile.TemporaryDirectory() as name:
        for part in options.only:
            parts[part](options, Path(name))


if __name__ == "__main__":
    main()
