#!/usr/bin/python3
"""The page for an hour of a busy 64-CPU host, against 5 MiB and 100 ms for a click.

No such host is at hand, so gcc is sampled fast and its stacks are dealt out at random to 40
services, at the 2,000 samples a second that such a host takes by default. The services run eight
copies of the compiler, each with function names of its own. A compiler is the hard case, since
nearly every sample has a stack of its own.
"""
import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.browsers import chromium  # noqa: E402
from harness.command import cpustall  # noqa: E402
from harness.page import PRESS, RELEASE, Page, move_to, page_data  # noqa: E402
from harness.snapshots import EPOCH, Snapshot, report  # noqa: E402
from report_day import cost, record_samples  # noqa: E402

TARGET_MIB, TARGET_MS = 5, 100
CPUS, SAMPLES_A_SECOND, MINUTES = 64, 2000, 60
PERIOD_NS = CPUS * 10**9 // SAMPLES_A_SECOND
SERVICES, PROGRAMS, THREADS = 40, 8, ["worker", "io"]
ROUNDS = 5


def tables_and_stacks(samples):
    """A snapshot's other tables, and for each program the frames of each sample, as JSON."""
    made = Snapshot()
    for program in range(PROGRAMS):
        for _, _, frames in samples:
            named = [(b"program%d::%s" % (program, frame[0]), "", "", frame[3], 0)
                     for frame in frames]
            made.stack(named, 1, period=PERIOD_NS)
    stacks = [",".join(map(str, stack[4:])) for stack in made.stacks]
    made.labels.clear()
    for service in range(SERVICES):
        for thread in THREADS:
            made.stack("main", 1, period=PERIOD_NS, process=f"server-{service}", thread=thread,
                       cgroup=f"system.slice/server-{service}.service")
    made.stacks.clear()
    return json.loads(made.text()), [stacks[program * len(samples):][:len(samples)]
                                     for program in range(PROGRAMS)]


def save_hour(directory):
    """The Nth service is 1/N as busy as the first."""
    samples = list(record_samples(directory / "recorded"))
    members, stacks = tables_and_stacks(samples)
    del members["stacks"]
    count, labels = 60 * SAMPLES_A_SECOND, range(SERVICES * len(THREADS))
    weights = [1 / (1 + label // len(THREADS)) for label in labels]
    members["samples"], members["events"][0][3:] = count, [count, count * PERIOD_NS]
    (directory / "hour").mkdir()
    for minute in range(MINUTES):
        drawn = Counter((label, random.choice(stacks[label // len(THREADS) % PROGRAMS]))
                        for label in random.choices(labels, weights, k=count))
        rows = ",".join(f"[{label},{times},{times * PERIOD_NS},0,{frames}]"
                        for (label, frames), times in drawn.items())
        members["start_ns"] = (EPOCH + 60 * minute) * 10**9
        members["end_ns"] = members["start_ns"] + 60 * 10**9
        text = f'{json.dumps(members)[:-1]},"stacks":[{rows}]}}'.encode()
        subprocess.run(["zstd", "-1qfo", directory / "recorded"], input=text, check=True)
        cpustall("report", directory / "recorded", "--no-inline", "--process", "server-39",
                 "--save", directory / "hour" / f"{minute}.json.zst")


def main_thread_seconds(page):
    metrics = page.browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def milliseconds(page, action):
    """Of CPU on the page's thread, up to the end of the next frame that it paints."""
    page.await_frame()
    before = main_thread_seconds(page)
    action()
    page.await_frame()
    return 1000 * (main_thread_seconds(page) - before)


def steps(page):
    """Each gets ready, and returns the action to time. They end where they began."""
    def click(selector, text=None):
        page.point(move_to(*page.middle(selector, text)))
        return lambda: page.point(PRESS, RELEASE)

    def type_letter():
        page.press("/")
        return lambda: page.press("e")

    def drag():
        page.point(move_to(*page.column(30)), PRESS, move_to(*page.column(59)))
        return lambda: page.point(RELEASE)

    return {
        "Zoom to a process": lambda: click(".frame", "server-0"),
        "Reset the zoom": lambda: click("#reset"),
        "Choose a function": lambda: click("#chart-self a"),
        "Go to its next frame": lambda: click("#next"),
        "Close it": lambda: click("#close"),
        "Search for one letter": type_letter,
        "Clear the search": lambda: click("#close"),
        "Filter by service": lambda: click("#chart-services a"),
        "Clear the filter": lambda: click("#clear"),
        "Select half of the hour": drag,
        "Compare it with the rest": lambda: click("#compare"),
        "Clear the range": lambda: click("#whole-time"),
        "Invert": lambda: click("#inverted"),
        "Invert back": lambda: click("#inverted"),
    }


def largest_error(page, hour):
    """Between the page's charts and the exact ones of the JSON report, in percentage points."""
    exact = report(hour, "json", "--top", "2000")["events"]["cpu"]
    assert page.text("#counts").startswith(f"{exact['samples']:,} samples")
    assert [row[-1] for row in page.rows("#chart-services")] == [
        f"{bar['samples']:,}" for bar in exact["services"][:15]]
    errors = []
    for chart in ["self", "total"]:
        samples = {f"{bar['function']}\n{bar['process']}": bar["samples"] for bar in exact[chart]}
        names = page.run("return [...document.querySelectorAll(arguments[0])].map((a) => a.title)",
                         f"#chart-{chart} a")
        errors += [abs(int(row[-1].replace(",", "")) - samples[name])
                   for name, row in zip(names, page.rows(f"#chart-{chart}")) if name in samples]
    assert len(errors) >= 15
    return 100 * max(errors) / exact["samples"]


def time_clicks(page):
    """Returns those that missed the target."""
    page.browser.driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
    times = {name: [] for name in steps(page)}
    for _ in range(ROUNDS):
        for name, prepare in steps(page).items():
            before = page.address()
            times[name].append(milliseconds(page, prepare()))
            assert page.address() != before, name
    print(f"\n| Click | Median ms | Slowest of {ROUNDS} |\n|---|---|---|")
    for name, taken in times.items():
        print(f"| {name} | {statistics.median(taken):.0f} | {max(taken):.0f} |")
    return [name for name, taken in times.items() if statistics.median(taken) > TARGET_MS]


def measure(directory):
    hour, path = directory / "hour", directory / "hour.html"
    seconds, peak_mib = cost("report", hour, "-o", path, rounds=1)
    data, mib = page_data(path.read_text()), path.stat().st_size / 2**20
    print(f"{data['samples']:,} samples make a page of {mib:.2f} MiB with "
          f"{len(data['own_levels']):,} stacks and {len(data['names']):,} names, "
          f"in {seconds:.1f} s of CPU and {peak_mib:.0f} MiB", flush=True)
    with chromium() as browser:
        page, started = Page(browser, directory), time.monotonic()
        page.show(path.read_text())
        print(f"It opens in {time.monotonic() - started:.1f} s")
        print(f"Its charts are within {largest_error(page, hour):.3f} points of the exact ones")
        missed = time_clicks(page)
        assert not page.complaints()
    return missed + ["size"] * (mib > TARGET_MIB)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a directory to keep the hour in, for next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        directory.mkdir(exist_ok=True)
        if not (directory / "hour").exists():
            # A program's peak memory starts from that of the one that ran it.
            with ProcessPoolExecutor(1) as child:
                child.submit(save_hour, directory).result()
        missed = measure(directory)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
