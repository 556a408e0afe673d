#!/usr/bin/python3
"""What snapshots cost the plugin: the CPU of its disk thread while it watches gcc for a minute,
and while it merges an hour of such minutes."""
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.paths import SOURCE  # noqa: E402
from harness.processes import cpu_seconds, running  # noqa: E402
from harness.snapshots import load  # noqa: E402

COMPILE = ('while :; do for file in "$0"/output/*/*.c; do'
           ' gcc -O2 -g -D_GNU_SOURCE -I"$0" -S -o /dev/null "$file"; done; done 2>/dev/null')


def disk_thread_seconds(daemon):
    thread = next(task for task in Path(f"/proc/{daemon.pid}/task").iterdir()
                  if (task / "comm").read_text() == "cpustall-disk\n")
    return int((thread / "schedstat").read_text().split()[0]) / 1e9


def merge_an_hour(daemon, directory, minute):
    """Plants 60 copies of `minute` in a long-gone hour. Returns the CPU that merging took for each
    of those that went into its first file, which is all of them unless they are very large."""
    for index in range(60):
        name = f"20200101T00{index:02}00Z-20200101T00{index:02}59Z-00000000-{index}-{index}"
        shutil.copy(minute, directory / f"{name}.minute.json.zst")
    before = disk_thread_seconds(daemon)

    def merged():
        os.kill(daemon.pid, signal.SIGUSR1)
        time.sleep(0.5)
        return 60 - len(list(directory.glob("2020*.minute.*")))

    daemon.wait_until(merged, "the hour", 120)
    minutes = merged()  # Once its parts have all been removed.
    return (disk_thread_seconds(daemon) - before) / minutes


def measure(scratch, frequency):
    directory = scratch / "cpustall"
    with running(["sh", "-c", COMPILE, SOURCE / "src"]) as workload:
        plugin = f'Target "pid" {workload.pid}\n<Stacks>\nFrequency {frequency}\n</Stacks>'
        with Collectd(scratch, plugin, interval=10, capture=False) as daemon:
            minute = daemon.wait_until(lambda: next(directory.glob("*.zst"), None), "a minute", 120)
            writing, whole = disk_thread_seconds(daemon), cpu_seconds(daemon.pid)
            os.killpg(workload.pid, signal.SIGSTOP)
            merging = merge_an_hour(daemon, directory, minute)
    stored = load(minute)
    samples = stored["samples"]
    print(f"| {frequency} Hz | {samples:,} | {len(stored['stacks']):,} "
          f"| {minute.stat().st_size / 1024:.0f} KiB "
          f"| {writing * 1e3:.1f} ms, {writing * 1e6 / samples:.2f} µs a sample "
          f"| {merging * 1e3:.1f} ms, {merging * 1e6 / samples:.2f} µs a sample "
          f"| {whole * 1e3:.0f} ms |", flush=True)


if __name__ == "__main__":
    print("| Rate | Samples | Stacks | File | Writing | Merging, a day later | All of collectd |")
    print("|---|---|---|---|---|---|---|")
    for rate in (49, 999):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), rate)
