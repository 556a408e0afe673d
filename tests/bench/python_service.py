#!/usr/bin/python3
"""Python frames of a Django service: how true they are, beside py-spy, and what they cost.

Needs root, python3-django, and py-spy (`pip install py-spy`) on the PATH. Prints Markdown. The
service renders the login page of Django's admin site, for one client that never pauses.
"""
import argparse
import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.stacks import (INTERVAL, QUIET, bare_collectd, checkpoint, plugin,  # noqa: E402
                          sleep_until)
from harness.processes import Cgroup, cpu_seconds, free_port, running, wait_for  # noqa: E402
from harness.profiles import CUT, Stacks  # noqa: E402

BATCH = 20
FREQUENCY = 999
# Often enough for the time in interrupts to stand out from the noise.
COST_FREQUENCY = 9999
PYTHON_FRAME = re.compile(r"(.+) \(([^ ]+\.py|<.*>)\)")
UNNAMED_PYTHON = ("_PyEval_EvalFrameDefault", "[python]")


@contextlib.contextmanager
def service(directory):
    port = free_port()
    with running(["/usr/bin/python3", directory / "manage.py", "runserver", "--noreload",
                  f"127.0.0.1:{port}"], **QUIET) as process:
        process.port = port

        def answers():
            with contextlib.suppress(ConnectionError):
                return fetch(process)
        wait_for(answers, "Django to listen")
        yield process


def fetch(server):
    """Pipelined, so that the service seldom waits. py-spy samples by the wall clock, and would
    count the time that a thread takes to wake up."""
    request = b"GET /admin/login/ HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall((request + b"\r\n") * (BATCH - 1) + request + b"Connection: close\r\n\r\n")
        with client.makefile("rb") as pages:
            assert pages.read().count(b"200 OK") == BATCH
    return True


@contextlib.contextmanager
def under_load(server):
    done = threading.Event()

    def load():
        while not done.is_set():
            fetch(server)
    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def move(server, cgroup):
    (cgroup.directory / "cgroup.procs").write_text(str(server.pid))


def settings(runtimes, frequency=FREQUENCY):
    return f"MaxCpuPercent 100\n<Stacks>\nFrequency {frequency}\nRuntimes {runtimes}\n</Stacks>"


def our_leaves(stacks):
    """By innermost Python function, named as py-spy names it."""
    leaves = Counter()
    for stack, count in stacks.items():
        found = next(filter(None, map(PYTHON_FRAME.fullmatch, reversed(stack))), None)
        if found:
            leaves[found[1].rpartition(".")[2], found[2]] += count
    return leaves


def py_spy_leaves(path):
    leaves = Counter()
    for name, file, count in re.findall(r"([^; \n]+) \(([^;\n]*?)(?::\d+)?\) (\d+)$",
                                        path.read_text(), re.M):
        leaves[name.rpartition(".")[2], Path(file).name] += int(count)
    return leaves


def print_truth(stacks, theirs):
    frames = Counter()
    for stack, count in stacks.items():
        for frame in stack[1:]:
            if PYTHON_FRAME.fullmatch(frame) or frame in UNNAMED_PYTHON:
                frames[frame not in UNNAMED_PYTHON] += count
    rooted = stacks.where(lambda stack: "Thread._bootstrap (threading.py)" in stack or
                          "<module> (manage.py)" in stack or
                          not any(map(PYTHON_FRAME.fullmatch, stack)) and CUT not in stack)
    print(f"{stacks.total()} samples: {stacks.whole().total() / stacks.total():.1%} whole, "
          f"{rooted.total() / stacks.total():.1%} with every Python caller, "
          f"{frames[True] / frames.total():.2%} of Python frames named.\n")
    ours = our_leaves(stacks)
    print(f"| Function | Ours | py-spy, {theirs.total()} samples |\n|---|---|---|")
    for leaf, count in theirs.most_common(10):
        print(f"| `{leaf[0]} ({leaf[1]})` | {ours[leaf] / ours.total():.1%} | "
              f"{count / theirs.total():.1%} |", flush=True)


def truth_and_daemon_cost(directory, server, cgroup, seconds):
    """Returns collectd's µs a sample, without and with Python frames, after a first interval."""
    move(server, cgroup)
    output = directory / "py-spy.txt"
    with (under_load(server), bare_collectd(directory / "bare") as bare,
          plugin(directory / "native", cgroup, settings("false")) as native,
          plugin(directory / "python", cgroup, settings("true")) as python):
        started = time.monotonic() + 0.7
        sleep_until(started + INTERVAL)
        early = [checkpoint(daemon, bare) for daemon in (native, python)]
        with running(["py-spy", "record", "--pid", server.pid, "--duration", seconds - 1,
                      "--rate", 199, "--gil", "--function", "--format", "raw", "--output", output],
                     **QUIET) as spy:
            spy.wait()
        sleep_until(started + INTERVAL + seconds)
        late = [checkpoint(daemon, bare) for daemon in (native, python)]
    print_truth(Stacks(late[1][1] - early[1][1]), py_spy_leaves(output))
    return [1e6 * (after[0] - before[0]) / (after[1].total() - before[1].total())
            for before, after in zip(early, late)]


def slowdowns(server, cgroups, rounds):
    """For each cgroup but the first, quartiles of the CPU time that it adds to the same requests.
    Interrupts count as the service's own time."""
    def cost(cgroup):
        move(server, cgroup)
        before = cpu_seconds(server.pid)
        fetch(server)
        return cpu_seconds(server.pid) - before

    rows = [[cost(cgroup) for cgroup in cgroups] for _ in range(rounds)]
    return [statistics.quantiles(row[column] / row[0] - 1 for row in rows)
            for column in range(1, len(cgroups))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, choices=range(10, 3601, INTERVAL), default=30,
                        metavar="N", help="beside py-spy, a multiple of 10")
    parser.add_argument("--rounds", type=int, default=200, help="for the slowdown")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run(["/usr/bin/python3", "-m", "django", "startproject", "shop", directory],
                       check=True)
        cgroups = [stack.enter_context(Cgroup()) for _ in range(4)]
        server = stack.enter_context(service(directory))
        ours = truth_and_daemon_cost(directory, server, cgroups[0], options.seconds)
        blocks = [settings("false", COST_FREQUENCY), settings("true", COST_FREQUENCY), ""]
        for number, block in enumerate(blocks, 1):
            stack.enter_context(plugin(directory / f"slow-{number}", cgroups[number], block))
        slowdowns(server, cgroups, 5)
        *fast, default = slowdowns(server, cgroups, options.rounds)
    kernel = [1e6 * median / (1 + median) / COST_FREQUENCY for _, median, _ in fast]
    print("\n| µs a sample | `Runtimes false` | With Python frames | Ratio |\n|---|---|---|---|")
    for label, (native, python) in [("In collectd", ours), ("In the service", kernel),
                                    ("Both", map(sum, zip(ours, kernel)))]:
        print(f"| {label} | {native:.1f} | {python:.1f} | {python / native:.2f} |")
    print(f"\nThe service's slowdown at default settings: {default[1]:+.2%} "
          f"(quartiles {default[0]:+.1%} and {default[2]:+.1%}).")


if __name__ == "__main__":
    main()
