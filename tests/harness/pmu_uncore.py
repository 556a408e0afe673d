"""The memory controllers of a simulated machine, as Linux 6.12 shows them.

Written from arch/x86/events/intel/uncore_snbep.c and amd/uncore.c, and perf's list for AMD.
"""
from dataclasses import dataclass
from typing import Iterable, Mapping, Sequence

from harness.pmu_sim import Machine
from harness.pmu_tree import cpu_list

FIRST_TYPE = 20
INTEL_FORMATS = {"event": "config:0-7", "umask": "config:8-15"}
AMD_FORMATS = {"event": "config:0-7", "rdwrmask": "config:8-9"}


@dataclass(frozen=True)
class Design:
    read: tuple[int, ...]  # a code for each sub-channel
    write: tuple[int, ...]
    intel: bool = True
    free_running: tuple[str, ...] = ()  # the names of events 0x20ff and 0x21ff


SAPPHIRE_RAPIDS = Design((0xcf05,), (0xf005,), free_running=("rpq_cycles", "wpq_cycles"))
ZEN = Design((0x10a,), (0x20a,), intel=False)
DESIGNS = {"icx": Design((0x0f04,), (0x3004,), free_running=("read", "write")),
           "spr": SAPPHIRE_RAPIDS, "emr": SAPPHIRE_RAPIDS,
           "gnr": Design((0xcf05, 0xcf06), (0xf005, 0xf006)), "zen4": ZEN, "zen5": ZEN}


class Controllers:
    """Adds `channels` to each socket, as loading the driver would. They count nothing until told.

    Intel has a PMU for each channel, with a box on every socket. AMD has a PMU for each box.
    """

    def __init__(self, machine: Machine, design: str, channels: int = 4):
        self.machine, self.design, self.channels = machine, DESIGNS[design], channels
        self.sockets = sorted({cpu.socket for cpu in machine.cpus})
        self.collectors: dict[int, int | None] = dict.fromkeys(self.sockets)
        self.pmus: dict[str, list[int]] = {}  # each one's sockets
        self.types: dict[tuple[int, int], int] = {}  # by socket and channel
        machine.tell(("socket", cpu.number, cpu.socket) for cpu in machine.cpus)
        if self.design.intel:
            self._add_intel_pmus()
        else:
            self._add_amd_pmus()
        machine.after_hotplug.append(self._choose_collectors)
        self._choose_collectors()
        for name in self.pmus:  # Each appears whole, as in sysfs.
            (machine.directory / "unpublished" / name).replace(machine.directory / "pmus" / name)

    def set_rates(self, read: float, write: float, *, sockets: Iterable[int] | None = None,
                  channels: Iterable[int] | None = None) -> None:
        """CAS commands a second on each of these channels."""
        self.machine.tell(("box-rate", *box, code, round(rate))
                          for box in self._boxes(sockets, channels)
                          for code, rate in self._spread(read, write).items())

    def set_running(self, share: float, *, sockets: Iterable[int] | None = None,
                    channels: Iterable[int] | None = None) -> None:
        """As if another user's events left only `share` of the time."""
        self.machine.tell(("box-share", *box, round(share * 1e6))
                          for box in self._boxes(sockets, channels))

    def play_bursts(self, bursts: Sequence[tuple[float, float]], *,
                    sockets: Iterable[int] | None = None,
                    channels: Iterable[int] | None = None) -> None:
        """CAS reads and writes of these channels together, just before each read of a counter."""
        boxes = self._boxes(sockets, channels)
        self.machine.tell(("box-burst", *box, code, turn, round(count / len(boxes)))
                          for box in boxes for turn, burst in enumerate(bursts)
                          for code, count in self._spread(*burst).items())

    def _spread(self, read: float, write: float) -> dict[int, float]:
        return {code: total / len(codes) for codes, total in
                [(self.design.read, read), (self.design.write, write)] for code in codes}

    def _boxes(self, sockets: Iterable[int] | None,
               channels: Iterable[int] | None) -> list[tuple[int, int]]:
        channels = list(range(self.channels) if channels is None else channels)
        return [(self.types[socket, channel], socket)
                for socket in (self.sockets if sockets is None else sockets)
                for channel in channels]

    def _add_pmu(self, name: str, sockets: list[int], events: Mapping[str, int],
                 free_running: bool = False) -> int:
        kind, tree = FIRST_TYPE + len(self.pmus), self.machine.tree
        self.pmus[name] = sockets
        self.machine.tell(("box", kind, socket, int(self.design.intel), int(free_running))
                          for socket in sockets)
        tree.write(f"unpublished/{name}/type", kind)
        for field, bits in (INTEL_FORMATS if self.design.intel else AMD_FORMATS).items():
            tree.write(f"unpublished/{name}/format/{field}", bits)
        for event, code in events.items():
            tree.write(f"unpublished/{name}/events/{event}",
                       f"event={code & 0xff:#04x},umask={code >> 8:#04x}")
            if not event.endswith("_cycles"):
                tree.write(f"unpublished/{name}/events/{event}.scale", "6.103515625e-5")
                tree.write(f"unpublished/{name}/events/{event}.unit", "MiB")
        return kind

    def _add_intel_pmus(self) -> None:
        events = {f"cas_count_{direction}" + f"_sch{index}" * (len(codes) > 1): code
                  for direction, codes in [("read", self.design.read), ("write", self.design.write)]
                  for index, code in enumerate(codes)}
        for channel in range(self.channels):
            name = "uncore_imc" + f"_{channel}" * (self.channels > 1)
            kind = self._add_pmu(name, self.sockets, events)
            self.types |= {(socket, channel): kind for socket in self.sockets}
        for number in range(2 if self.design.free_running else 0):
            self._add_pmu(f"uncore_imc_free_running_{number}", self.sockets,
                          dict(zip(self.design.free_running, [0x20ff, 0x21ff])), free_running=True)

    def _add_amd_pmus(self) -> None:
        for socket in self.sockets:
            for channel in range(self.channels):
                name = f"amd_umc_{len(self.pmus)}"
                self.types[socket, channel] = self._add_pmu(name, [socket], {})

    def _choose_collectors(self) -> None:
        """A socket's first CPU counts until it goes offline, and does not take over again."""
        for socket, collector in self.collectors.items():
            online = [cpu.number for cpu in self.machine.cpus
                      if cpu.socket == socket and cpu.online]
            if collector not in online:
                self.collectors[socket] = min(online, default=None)
                self.machine.tell([("collector", socket, min(online, default=-1))])
        for name, sockets in self.pmus.items():
            published = (self.machine.directory / "pmus" / name).exists()
            self.machine.tree.write(
                f"{'pmus' if published else 'unpublished'}/{name}/cpumask",
                cpu_list(cpu for cpu in map(self.collectors.get, sockets) if cpu is not None))
