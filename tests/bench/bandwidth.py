#!/usr/bin/python3
"""What memory bandwidth adds to the CPU time of a read, on simulated hosts. Needs root and a build.

Two daemons run side by side, with it and without, so that both meet the same load.
"""
import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench.counters import INTERVAL, raise_descriptor_limit, reader_seconds  # noqa: E402
from harness.collectd import Collectd  # noqa: E402
from harness.counting import counted, counters_only  # noqa: E402
from harness.pmu_sim import Machine  # noqa: E402
from harness.pmu_uncore import Controllers  # noqa: E402

CPUS, INTERVALS = 224, 80
HOSTS = [("spr", 8), ("gnr", 12), ("zen4", 12)]  # with the channels of a socket


def start(folder, model, channels, report):
    machine = Machine(folder / report, model, cpus=CPUS, sockets=2, smt=True)
    Controllers(machine, model, channels).set_rates(1e8, 5e7)
    return Collectd(folder / report / "collectd", counters_only(inner=f"ReportBandwidth {report}"),
                    interval=INTERVAL, **machine.options())


def compare(folder, model, channels):
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(start(folder, model, channels, report))
                   for report in ["false", "true"]]
        assert [len(counted(daemon).instances("bandwidth")) for daemon in daemons] == [0, 3]
        before = [(reader_seconds(daemon.pid), len(daemon.rounds())) for daemon in daemons]
        daemons[1].wait_until(lambda: len(daemons[1].rounds()) >= before[1][1] + INTERVALS, "reads")
        off, on = (1e3 * (reader_seconds(daemon.pid) - seconds) / (len(daemon.rounds()) - rounds)
                   for daemon, (seconds, rounds) in zip(daemons, before))
    return f"| {model} | {2 * channels} | {off:.2f} | {on:.2f} | {on / off:.2f} |"


def main():
    raise_descriptor_limit()
    print("| Simulated CPU | Channels | ms of CPU a read, without | With | Ratio |")
    print("|---|---|---|---|---|")
    for model, channels in HOSTS:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(Path(folder), model, channels), flush=True)


if __name__ == "__main__":
    main()
