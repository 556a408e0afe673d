#!/usr/bin/python3
"""`cpustall report` beside `perf script` on DWARF captures of 100,000 samples and ten times that.

The workload is Debian's python3, which has no frame pointers, parsing its own library. Both tools
read the same file from the page cache. The larger capture takes 8 GiB of TMPDIR for a while.
"""
import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.paths import CLI  # noqa: E402

PERIOD_NS = 50_000
WORKLOAD = """
import ast, glob, itertools, json, os, re, sys, time, zlib
for path in itertools.cycle(sorted(glob.glob(os.path.dirname(ast.__file__) + "/*.py"))):
    text = open(path, encoding="utf-8").read()
    zlib.compress(json.dumps(re.findall(r"\\w+", ast.dump(ast.parse(text)))).encode())
    if time.process_time() > float(sys.argv[1]):
        break
"""


def record(path, samples, stack_size):
    subprocess.run(["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-m", "1024",
                    "-c", str(PERIOD_NS), "--call-graph", f"dwarf,{stack_size}", "-o", path, "--",
                    "/usr/bin/python3", "-c", WORKLOAD, str(samples * PERIOD_NS / 1e9)], check=True)


def cost(command, repeats, **options):
    """The least CPU seconds of some runs, and the most MiB resident."""
    runs = []
    for _ in range(repeats):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(seconds for seconds, _ in runs), max(mib for _, mib in runs)


def print_row(tool, samples, seconds, mib, ratio=""):
    print(f"| {tool} | {samples:,} | {seconds:.2f} | {seconds / samples * 1e6:.1f} | {mib:.0f} | "
          f"{ratio} |", flush=True)


def measure(path, with_perf):
    """Prints rows. Returns the text report's samples, seconds and MiB, and perf's seconds."""
    report = subprocess.check_output([CLI, "report", "--format", "json", path])
    samples = json.loads(report)["samples"]
    perf_seconds = None
    if with_perf:
        perf_seconds, mib = cost(["perf", "script", "--no-inline", "-i", path], 1,
                                 stderr=subprocess.DEVNULL)
        print_row("`perf script --no-inline`", samples, perf_seconds, mib, "1")
    for form in "html", "folded", "json", "text":
        seconds, mib = cost([CLI, "report", "--no-inline", "--format", form, path], 3)
        print_row(f"`cpustall report`, {form}", samples, seconds, mib,
                  f"1/{perf_seconds / seconds:.0f}" if with_perf else "")
    return samples, seconds, mib, perf_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100_000, help="of the smaller capture")
    parser.add_argument("--stack-size", type=int, default=8192)
    arguments = parser.parse_args()
    needed = 12 * arguments.samples * (arguments.stack_size + 300)
    if shutil.disk_usage(tempfile.gettempdir()).free < needed:
        sys.exit(f"needs {needed >> 20} MiB in {tempfile.gettempdir()}; see --stack-size")
    print("| Tool | Samples | CPU s | us a sample | Peak MiB | Of perf's CPU |")
    print("|---" * 6 + "|")
    results = []
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "perf.data")
            record(path, scale * arguments.samples, arguments.stack_size)
            results.append(measure(path, with_perf=scale == 1))
    (samples, seconds, mib, perf_seconds), (more_samples, more_seconds, more_mib, _) = results
    print(f"\nAt {more_samples / samples:.1f} times the samples, the text report takes "
          f"{more_seconds / seconds:.1f} times the CPU and {more_mib / mib:.2f} times the memory.")
    targets = {"a tenth of perf's CPU": seconds <= perf_seconds / 10, "64 MiB": mib < 64,
               "linear time": more_seconds / seconds <= more_samples / samples,
               "level memory": more_mib < 1.25 * mib}
    missed = [target for target, met in targets.items() if not met]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
