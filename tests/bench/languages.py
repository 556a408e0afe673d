#!/usr/bin/python3
"""How whole, named and true the stacks of Go's compiler, node and rustc are, and what they cost.

Needs root, go, cargo and npm, which fetch a crate and TypeScript; prints Markdown. One run under
`cpustall run` is compared with another profiler that watches it at the same time. Another, under
collectd, gives the cost of a sample beside that of cc1's, as CPU time of collectd's whole cgroup.
"""
import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import real_programs  # noqa: E402
from harness.collectd import Collectd  # noqa: E402
from harness.paths import CLI  # noqa: E402
from harness.processes import Cgroup, running  # noqa: E402
from harness.profiles import CUT, read_stacks  # noqa: E402

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
NAMELESS = re.compile(r"\[jit\]|\[unknown\]|.*\+0x[0-9a-f]+|.*\.so[.0-9]*")
GO_PACKAGE = "go/types"
INTERVAL = 5
SETTINGS = "<Stacks>\nFrequency 999\n</Stacks>\nMaxCpuPercent 100"


def output(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True,
                                   stderr=subprocess.DEVNULL, **options)


def go_compiler(directory):
    """$round is set by the loop around it."""
    imports = directory / "imports"
    imports.write_text(output("go", "list", "-export", "-deps", "-f", "{{if .Export}}packagefile "
                              "{{.ImportPath}}={{.Export}}{{end}}", GO_PACKAGE))
    files = output("go", "list", "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}} {{end}}", GO_PACKAGE)
    tool = output("go", "tool", "-n", "compile").strip()
    return (f"{tool} -std -p {GO_PACKAGE} -importcfg {imports} -o out.a "
            f"${{profiled:+-cpuprofile $round.prof}} {files.strip()}")


def typescript(directory):
    output("npm", "install", "--prefix", directory, "typescript@5.6.3")
    (directory / "a.ts").write_text("let page: Document = document\n")
    return ("sh -c 'echo $$ >> pids; exec \"$@\"' sh node --perf-basic-prof "
            "--interpreted-frames-native-stack node_modules/typescript/lib/tsc.js --noEmit a.ts")


def rust_compiler(directory):
    output("cargo", "init", "--name", "bench", "--vcs", "none", cwd=directory)
    output("cargo", "add", "semver@=1.0.26", cwd=directory)
    output("cargo", "vendor", cwd=directory)
    rustc = Path(output("rustc", "--print", "sysroot").strip()) / "bin/rustc"
    return (f"{rustc} -O --edition 2018 --crate-type lib --crate-name semver "
            "--cfg 'feature=\"std\"' vendor/semver/src/lib.rs")


def repeated(command, seconds):
    return ["bash", "-c", f"for ((round = 0; SECONDS < {seconds}; round++)); do {command}; done"]


def go_pprof_leaves(directory):
    top = output("go", "tool", "pprof", "-top", "-sample_index=samples", "-nodefraction=0",
                 *directory.glob("*.prof"))
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+%  (.*?)(?: \(\S*inline\))?$", top, re.M)
    return Counter({name: int(count) for count, name in rows})


def perf_leaves(directory):
    rows = output("perf", "script", "-i", directory / "perf.data", "-F", "ip,sym", errors="replace")
    return Counter(re.sub(r"^(JS|LazyCompile|Function):[~^+*]? ?", "", name)
                   for name in re.findall(r"^ *[0-9a-f]+ (.*)$", rows, re.M))


def without_kernel(stacks, through_kernel):
    """Go's profiler charges the kernel's time to the user frame below it."""
    kernel = set(re.findall(r" [tTwW] (\S+)", Path("/proc/kallsyms").read_text()))
    leaves = Counter()
    for stack, count in stacks.items():
        user = [frame for frame in stack if frame not in kernel and frame != "[kernel]"]
        leaves[user[-1] if through_kernel else stack[-1]] += count
    return leaves


def largest_gap(ours, theirs):
    named = [name for name, _ in theirs.most_common() if name != "[unknown]"]
    return max((100 * abs(ours[name] / ours.total() - theirs[name] / theirs.total()), name)
               for name in named[:10])


def named_percent(stacks):
    frames = Counter()
    for stack, count in stacks.items():
        for frame in stack[1:]:
            frames[frame] += count
    del frames[CUT]
    return 100 * sum(count for frame, count in frames.items()
                     if not NAMELESS.fullmatch(frame)) / frames.total()


def profile(name, directory, command, seconds, stack_size):
    # On a busy machine, Go's profiler charges up to a fifth of its samples to runtime.asyncPreempt.
    beside = (["env", "profiled=1", "GODEBUG=asyncpreemptoff=1"] if name == "compile" else
              ["perf", "record", "-q", "-e", "cpu-clock", "-F", "997", "-N", "--no-bpf-event",
               "-o", "perf.data"])
    output(CLI, "run", "--stack-size", stack_size, "--save", "saved", "--", *beside,
           *repeated(command, seconds), cwd=directory)
    # perf counts the shell around the program too.
    stacks = read_stacks(directory / "saved").where(lambda stack: stack[0] != "perf")
    if name == "compile":
        stacks = stacks.of(name)
    theirs = go_pprof_leaves(directory) if name == "compile" else perf_leaves(directory)
    return stacks, largest_gap(without_kernel(stacks, name == "compile"), theirs)


def cgroup_cpu_seconds(cgroup):
    return int((cgroup.directory / "cpu.stat").read_text().split()[1]) / 1e6


def microseconds_a_sample(directory, command, seconds):
    """Leaves out the first interval. A second of the workload's CPU is 999 samples."""
    with (Cgroup() as work, Cgroup() as ours,
          Collectd(directory / "collectd", f'Target "cgroup" "{work.path}"\n{SETTINGS}',
                   interval=INTERVAL, capture=False, wrapper=ours.wrap([])),
          running(work.wrap(command), cwd=directory, **QUIET)):
        time.sleep(INTERVAL + 1)
        before = cgroup_cpu_seconds(ours), cgroup_cpu_seconds(work)
        time.sleep(seconds)
        spent, worked = cgroup_cpu_seconds(ours) - before[0], cgroup_cpu_seconds(work) - before[1]
    return 1e6 * spent / (999 * worked)


def slowdown(directory, command, rounds):
    """The same work in turn outside and inside a cgroup that is sampled at default settings."""
    def cpu_in(cgroup):
        before = cgroup_cpu_seconds(cgroup)
        subprocess.run(cgroup.wrap(["bash", "-c", command]), cwd=directory, **QUIET)
        return cgroup_cpu_seconds(cgroup) - before

    with (Cgroup() as plain, Cgroup() as sampled,
          Collectd(directory / "defaults", f'Target "cgroup" "{sampled.path}"', interval=10,
                   capture=False)):
        low, middle, high = statistics.quantiles(
            100 * (cpu_in(sampled) / cpu_in(plain) - 1) for _ in range(rounds))
    return f"{middle:+.1f}% ({low:+.1f}% to {high:+.1f}%)"


def forget_maps(directory):
    pids = directory / "pids"
    for pid in pids.read_text().split() if pids.exists() else []:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def measure(name, directory, command, options, native_cost):
    stacks, (gap, function) = profile(name, directory, command, options.seconds,
                                      options.stack_size)
    cost = microseconds_a_sample(directory, repeated(command, 3600), 2 * INTERVAL)
    slowed = slowdown(directory, command, options.rounds) if options.rounds else "not measured"
    print(f"| {name} | {stacks.total()} | {100 * stacks.whole().total() / stacks.total():.1f}% | "
          f"{named_percent(stacks):.1f}% | {gap:.2f} (`{function[:50]}`) | "
          f"{cost:.1f} = {cost / native_cost:.2f} | {slowed} |", flush=True)


def main():
    workloads = {"compile": go_compiler, "node": typescript, "rustc": rust_compiler}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--seconds", type=int, default=12, help="beside the other profiler")
    parser.add_argument("--stack-size", type=int, default=16384, help="in that run")
    parser.add_argument("--rounds", type=int, default=0, help="of the program's own slowdown")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as native:
        native_cost = microseconds_a_sample(Path(native), real_programs.cc1_on_our_sources(native),
                                            2 * INTERVAL)
    print(f"cc1: {native_cost:.1f} µs a sample\n\n"
          "| program | samples | whole stacks | named frames "
          "| largest gap in top 10, points | µs a sample = times cc1's | slowdown (quartiles) |\n"
          + "|---" * 7 + "|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as path:
            directory = Path(path)
            try:
                measure(name, directory, workloads[name](directory), options, native_cost)
            finally:
                forget_maps(directory)


if __name__ == "__main__":
    main()
