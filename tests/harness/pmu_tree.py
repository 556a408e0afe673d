"""The files through which a simulated machine describes itself, in sysfs and /proc."""
import itertools
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable

from harness.pmu_figures import BASE_GHZ
from harness.pmu_models import Model

PMU_TYPES = [4, 10]
MOUNTS = {"pmus": "/sys/bus/event_source/devices", "cpu": "/sys/devices/system/cpu",
          "node": "/sys/devices/system/node", "cpuinfo": "/proc/cpuinfo",
          "nmi_watchdog": "/proc/sys/kernel/nmi_watchdog"}


@dataclass
class Cpu:
    number: int
    socket: int
    node: int
    core: int
    pmu: int
    online: bool = True


def ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(run) for _, run in runs)]


def cpu_list(numbers: Iterable[int]) -> str:
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in ranges(numbers))


def lay_out(count: int, sockets: int, nodes: int, smt: bool, hybrid: bool) -> list[Cpu]:
    """Numbers CPUs as Linux does on a server: every core's first thread, then the second ones.

    A hybrid part has its P-cores in the first half and its E-cores in the second.
    """
    if hybrid:
        return [Cpu(n, 0, 0, n // 2 if smt and n < count // 2 else n, int(n >= count // 2))
                for n in range(count)]
    cores = max(count // 2, 1) if smt else count
    return [Cpu(n, n % cores * sockets // cores, n % cores * nodes // cores, n % cores, 0)
            for n in range(count)]


class Tree:
    def __init__(self, directory: Path, model: Model, cpus: list[Cpu], smt: bool, guest: bool):
        self.directory, self.model, self.cpus = directory, model, cpus
        self.smt, self.guest = smt, guest
        self.pmu_names = ["cpu_core", "cpu_atom"] if len(model.cores) > 1 else ["cpu"]
        if model.vendor == "ARM":
            self.pmu_names = [model.cores[0].name]
        self._written: dict[str, str] = {}
        self.write("pmus/software/type", 1)
        for name, core, kind in zip(self.pmu_names, model.cores, PMU_TYPES):
            self.write(f"pmus/{name}/type", kind)
            self.write(f"pmus/{name}/caps/max_precise", core.max_precise)
            self.write(f"pmus/{name}/perf_event_mux_interval_ms", 4)
            if core.intel:
                self.write(f"pmus/{name}/caps/pmu_name", core.name)
            folders = {"events": core.sysfs_events(), "format": core.sysfs_formats()}
            for folder, files in folders.items():
                for file, text in files.items():
                    self.write(f"pmus/{name}/{folder}/{file}", text)
        for name in ["possible", "present"]:
            self.write(f"cpu/{name}", cpu_list(cpu.number for cpu in cpus))
        self.write("cpu/kernel_max", 8191)
        self.write("cpu/smt/active", int(smt))
        self.write("cpu/smt/control", "on" if smt else "off")
        for name in ["online", "possible", "has_cpu", "has_memory", "has_normal_memory"]:
            self.write(f"node/{name}", cpu_list({cpu.node for cpu in cpus}))

    def write(self, name: str, value: object) -> None:
        text = f"{value}\n"
        if self._written.get(name) == text:
            return
        self._written[name] = text
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in MOUNTS:  # A file that is itself mounted must keep its inode.
            path.write_text(text)
        else:
            path.with_name(".new").write_text(text)
            path.with_name(".new").replace(path)

    def remove(self, folder: str) -> None:
        """Moves it aside: what takes its place must have another inode, as in sysfs."""
        if (self.directory / folder).exists():
            (self.directory / folder).replace(tempfile.mkdtemp(dir=self.directory))
        self._written = {name: text for name, text in self._written.items()
                         if not name.startswith(f"{folder}/")}

    def update(self) -> None:
        """Writes all that depends on which CPUs are online."""
        online = [cpu for cpu in self.cpus if cpu.online]
        for cpu in online:
            self._write_topology(cpu, online)
        for node in {cpu.node for cpu in self.cpus}:
            self.write(f"node/node{node}/cpulist",
                       cpu_list(cpu.number for cpu in online if cpu.node == node))
        if self.pmu_names != ["cpu"]:
            for index, name in enumerate(self.pmu_names):
                self.write(f"pmus/{name}/cpus",
                           cpu_list(cpu.number for cpu in online if cpu.pmu == index))
        self.write("cpuinfo", "\n".join(map(self._describe, online)))
        self.write("cpu/offline", cpu_list(cpu.number for cpu in self.cpus if not cpu.online))
        self.write("cpu/online", cpu_list(cpu.number for cpu in online))
        for cpu in self.cpus:
            self.write(f"cpu/cpu{cpu.number}/online", int(cpu.online))
            if not cpu.online:
                self.remove(f"cpu/cpu{cpu.number}/topology")

    def _write_topology(self, cpu: Cpu, online: list[Cpu]) -> None:
        folder = f"cpu/cpu{cpu.number}"
        self.write(f"{folder}/topology/physical_package_id", cpu.socket)
        self.write(f"{folder}/topology/core_id", cpu.core)
        self.write(f"{folder}/topology/thread_siblings_list",
                   cpu_list(other.number for other in online if other.core == cpu.core))
        (self.directory / folder / f"node{cpu.node}").mkdir(exist_ok=True)

    def _describe_arm(self, cpu: Cpu) -> str:
        """As arch/arm64/kernel/cpuinfo.c."""
        model = self.model
        return (f"processor\t: {cpu.number}\nBogoMIPS\t: 2000.00\nFeatures\t: fp asimd\n"
                f"CPU implementer\t: {model.family:#04x}\nCPU architecture: 8\n"
                f"CPU variant\t: {model.stepping >> 4:#x}\nCPU part\t: {model.number:#05x}\n"
                f"CPU revision\t: {model.stepping & 15}\n")

    def _describe(self, cpu: Cpu) -> str:
        if self.model.vendor == "ARM":
            return self._describe_arm(cpu)
        package = [other for other in self.cpus if other.socket == cpu.socket]
        flags = ["fpu", "tsc", "clflush", "ht", "rdtscp", "constant_tsc", "nonstop_tsc"]
        flags += ["hypervisor"] * self.guest + ["hybrid_cpu"] * (len(self.pmu_names) > 1)
        fields = {
            "processor": cpu.number, "vendor_id": self.model.vendor,
            "cpu family": self.model.family, "model": self.model.number,
            "model name": f"{self.model.title} @ {BASE_GHZ:.2f}GHz",
            "stepping": self.model.stepping, "cpu MHz": f"{BASE_GHZ * 1000:.3f}",
            "physical id": cpu.socket, "siblings": len(package), "core id": cpu.core,
            "cpu cores": len({other.core for other in package}), "flags": " ".join(flags),
            "bogomips": f"{BASE_GHZ * 2000:.2f}",
        }
        return "".join(f"{name}\t{'' if len(name) >= 8 else chr(9)}: {value}\n"
                       for name, value in fields.items())

    def wrapper(self) -> list[str]:
        """A command prefix that execs the rest in a mount namespace where these files show."""
        steps = [f"mount --bind {shlex.quote(str(self.directory / name))} {place}"
                 for name, place in MOUNTS.items() if Path(place).exists()]
        return ["unshare", "--mount", "sh", "-c", " && ".join([*steps, 'exec "$@"']), "pmu-sim"]
