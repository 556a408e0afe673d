#!/usr/bin/python3
"""What a stack sample costs with the rings of 224 CPUs, beside those of 2. Needs root.

Two daemons follow one program at the same time, and take the same number of real samples. One sees
2 CPUs. The other sees 224, whose events all sit on those two, each at the default frequency of so
large a host. The cost is the CPU time of the sampler thread.
"""
import argparse
import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.collectd import Collectd  # noqa: E402
from harness.pmu_sim import Machine  # noqa: E402
from harness.processes import Cgroup, running  # noqa: E402
from harness.programs import compile_program, sample_workload  # noqa: E402

REAL_CPUS, MANY_CPUS = 2, 224
HOST_FREQUENCY = 9 * MANY_CPUS
INTERVAL = 10
ALL_ELSE_OFF = 'ProfileDir ""\nMaxCpuPercent 100\n' + "".join(
    f"<{block}>\nEnable false\n</{block}>\n" for block in ("Counters", "MemLoads", "Probe"))


def daemon_with(cpus, directory, cgroup):
    machine = Machine(directory / f"machine-{cpus}", "none", cpus=cpus)
    folding = compile_program(Path(__file__).with_name("fold_cpus.c").resolve(), "-shared", "-fPIC")
    return Collectd(directory / f"daemon-{cpus}",
                    f'Target "cgroup" "{cgroup.path}"\n{ALL_ELSE_OFF}'
                    f"<Stacks>\nFrequency {HOST_FREQUENCY // cpus}\n</Stacks>",
                    interval=INTERVAL, wrapper=machine.tree.wrapper(), preload=[folding],
                    env={"REAL_CPUS": REAL_CPUS})


def thread_account(daemon):
    """The sampler thread's CPU seconds and wake-ups so far."""
    [thread] = [task for task in Path(f"/proc/{daemon.pid}/task").iterdir()
                if (task / "comm").read_text() == "cpustall\n"]
    sleeps = re.search(r"^voluntary_ctxt_switches:\s*(\d+)", (thread / "status").read_text(), re.M)
    return int((thread / "schedstat").read_text().split()[0]) / 1e9, int(sleeps[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--intervals", type=int, default=3, help="of 10 s each")
    intervals = parser.parse_args().intervals
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cgroup = stack.enter_context(Cgroup())
        for cpu in range(REAL_CPUS):
            stack.enter_context(running(cgroup.wrap(["taskset", "-c", cpu, sample_workload()])))
        daemons = {cpus: daemon_with(cpus, directory, cgroup) for cpus in (REAL_CPUS, MANY_CPUS)}
        for daemon in daemons.values():
            stack.enter_context(daemon)
        time.sleep(INTERVAL + 1)
        began = time.time()
        before = {cpus: thread_account(daemon) for cpus, daemon in daemons.items()}
        time.sleep(intervals * INTERVAL)
        after = {cpus: thread_account(daemon) for cpus, daemon in daemons.items()}
        (cgroup.directory / "cgroup.kill").write_text("1")
        time.sleep(INTERVAL)  # An interval is known to be complete once the next has come.

        print("| CPUs | Samples | Lost | Wake-ups a second | µs a sample |\n" + "|---" * 5 + "|")
        costs = []
        for cpus, daemon in daemons.items():
            rounds = [values for values in daemon.rounds() if values.time > began][:intervals]
            samples = sum(each.family("stack", "cpu-all", "count")["samples"] for each in rounds)
            seconds, wakeups = (now - then for now, then in zip(after[cpus], before[cpus]))
            costs.append(1e6 * seconds / samples)
            print(f"| {cpus} | {samples:.0f} | {rounds[-1].family('drops')['lost_samples']} | "
                  f"{wakeups / intervals / INTERVAL:.1f} | {costs[-1]:.2f} |")
        print(f"\nRatio: {costs[1] / costs[0]:.2f} (target: at most 1.5)")


if __name__ == "__main__":
    main()
