"""Hosts for the tests and the benchmark of a fleet."""
import contextlib
import os
import subprocess
from pathlib import Path

from harness.collectd import COLLECTD
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.processes import running, wait_for
from harness.shipped import writer
from harness.stores import listening

SOURCES = "l1 lfb l2 l3 hitm dram remote_cache remote_hitm remote_dram pmem io".split()


def large_host(directory: Path) -> Machine:
    """Two busy sockets with 224 CPUs, whose loads come from every kind of source."""
    machine = Machine(directory / "machine", "spr", cpus=224, sockets=2, smt=True)
    machine.stream_loads([Load(60 + 40 * index, source, cache_latency=20 + 40 * index)
                          for index, source in enumerate(SOURCES)], per_second=1e6)
    return machine


def only(*signals: str) -> str:
    """The lines that turn off snapshots and every other block."""
    others = [name for name in ("Counters", "MemLoads", "Probe", "Stacks") if name not in signals]
    return 'ProfileDir ""\n' + "".join(f"<{name}>\nEnable false\n</{name}>\n" for name in others)


def start_central(stack: contextlib.ExitStack, directory: Path, network_port: int, scrape_port: int,
                  interval: int = 1) -> subprocess.Popen[bytes]:
    """It has stock types.db and no cpustall."""
    config = directory / "central.conf"
    config.write_text(f'Hostname "central"\nBaseDir "{directory}"\nInterval {interval}\n'
                      "Timeout 20\n" + writer("central", network_port)
                      + writer("write-prometheus", scrape_port))
    with open(directory / "central.log", "wb") as log:
        central = stack.enter_context(
            running([COLLECTD, "-f", "-C", config], stdout=log, stderr=log))
    wait_for(lambda: listening(scrape_port), "the central collectd")
    return central


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20
