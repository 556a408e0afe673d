#!/usr/bin/python3
"""`cpustall report` and `cpustall stack` over a day of snapshots, against 3 s and 100 MiB.

A day would take a day to record, so gcc is sampled fast and its samples are dealt out at random to
minutes of one busy CPU at 49 Hz. The day goes round those minutes. A compiler is the hard case,
since nearly every sample has a stack of its own. A real day of it would have more distinct stacks,
which --minutes shows the effect of.
"""
import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote_to_bytes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.command import cpustall, report_json  # noqa: E402
from harness.paths import CLI, SOURCE  # noqa: E402
from harness.snapshots import EPOCH, Snapshot, load, split  # noqa: E402

TARGET_SECONDS, TARGET_MIB = 3, 100
FREQUENCY = 49
SAMPLES_A_MINUTE = 60 * FREQUENCY
MINUTES_A_DAY = 1440
COMPILE = ('for file in "$0"/output/*/*.c; do'
           ' gcc -O2 -g -D_GNU_SOURCE -I"$0" -S -o /dev/null "$file"; done 2>/dev/null; true')


def record_samples(path):
    """Yields (process, cut, frames) for each sample of one pass over our sources."""
    cpustall("run", "-F", 9999, "--event", "cpu", "--save", path, "--format", "folded", "--",
             "sh", "-c", COMPILE, SOURCE / "src")
    stored = load(path)
    texts = [unquote_to_bytes(text) for text in stored["texts"]]
    frames = [(*(texts[text] for text in row[:3]), *row[3:]) for row in stored["frames"]]
    for labels, samples, _, _, *stack in stored["stacks"]:
        _, process, _, _, cut, _ = stored["labels"][labels]
        yield from [(texts[process], cut, [frames[frame] for frame in stack])] * samples


def save_minutes(directory, count):
    samples = []
    while len(samples) < count * SAMPLES_A_MINUTE:
        samples += record_samples(directory / "recorded")
    random.shuffle(samples)
    for minute in range(count):
        made = Snapshot()
        for process, cut, frames in samples[minute::count][:SAMPLES_A_MINUTE]:
            made.stack(frames, 1, period=10**9 // FREQUENCY, process=process, cut=cut,
                       thread=process, cgroup="system.slice/build.service")
        cpustall("report", made.save(directory / "recorded"), "--format", "folded",
                 "--save", directory / f"{minute}.minute")


def save_day(directory, minutes):
    """Gives each copy its own time, and leaves its packed stacks as the product wrote them."""
    directory.mkdir()
    for first, path in enumerate(minutes):
        stacks = path.read_bytes()[len(split(path)[0]):]
        head = json.loads(subprocess.check_output(["zstd", "-dc", path]))
        for minute in range(first, MINUTES_A_DAY, len(minutes)):
            head["start_ns"] = (EPOCH + 60 * minute) * 10**9
            head["end_ns"] = head["start_ns"] + 60 * 10**9
            text = subprocess.check_output(["zstd", "-c"], input=json.dumps(head).encode())
            (directory / f"{minute:04}.json.zst").write_bytes(text + stacks)


def cost(*arguments, rounds=3):
    """The least CPU seconds of the runs, and the most MiB resident."""
    runs = []
    for _ in range(rounds):
        process = subprocess.Popen([CLI, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"cpustall {arguments} failed")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(seconds for seconds, _ in runs), max(mib for _, mib in runs)


def measure(day):
    """Returns the commands that missed the target."""
    cpu = report_json(day, "--top", 1)["events"]["cpu"]
    assert cpu["samples"] == MINUTES_A_DAY * SAMPLES_A_MINUTE and not cpu["other_samples"]
    size = sum(path.stat().st_size for path in day.iterdir())
    print(f"{MINUTES_A_DAY:,} snapshots, {size / 2**20:.0f} MiB, {cpu['samples']:,} samples\n")
    commands = {f"`report`, {form}": ["report", "--format", form]
                for form in ["text", "json", "folded", "html", "pprof"]}
    commands["`stack`"] = ["stack", cpu["self"][0]["hash8"]]
    print("| Command | CPU s | Peak MiB |\n|---|---|---|")
    missed = []
    for name, arguments in commands.items():
        seconds, mib = cost(*arguments, day)
        print(f"| {name} | {seconds:.2f} | {mib:.0f} |", flush=True)
        if seconds > TARGET_SECONDS or mib > TARGET_MIB:
            missed.append(name)
    return missed


def make_day(directory, minutes):
    """In a child, since a program's peak memory starts from that of the one that ran it."""
    if os.fork():
        assert os.wait()[1] == 0
        return
    directory.mkdir(exist_ok=True)
    save_minutes(directory, minutes)
    save_day(directory / "day", sorted(directory.glob("*.minute")))
    os._exit(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="how many differ")
    parser.add_argument("--keep", type=Path, help="a directory to keep the day in, for next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        if not (directory / "day").exists():
            make_day(directory, arguments.minutes)
        missed = measure(directory / "day")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
