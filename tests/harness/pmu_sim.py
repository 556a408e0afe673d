"""A simulated machine for one test to run programs on. See tests/pmu-sim/README.md."""
import hashlib
import mmap
import os
import struct
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, Sequence

import pytest

from harness.paths import SOURCE, sanitizer_runtime
from harness.pmu_figures import (BASE_GHZ, DEFAULT_TOPDOWN, SOURCES, Load, Row, background_rates,
                                 frontend_rates, topdown_rates)
from harness.pmu_models import GENERIC, METRICS, MODELS, SOFTWARE, Code, Core, Guest, Model
from harness.pmu_tree import PMU_TYPES, Tree, cpu_list, lay_out, ranges
from harness.processes import cgroup_mount
from harness.programs import compile_program

Event = str | Code
Cpus = Iterable[int] | None

# These follow the enumerations in tests/pmu-sim/sim.h.
RATE, BUSY, SHARE, REFUSAL = range(4)
(NO_EXTRA_REGISTERS, HOST_WATCHDOG, MEDIATED_GUEST, IDLE_POLLING, LOADS_TAKEN_ALONE,
 LOCKDOWN) = range(6)
SAMPLE, LOST, LOST_SAMPLES, THROTTLE = range(4)
KINDS = ["simulated", "clock-backed", "real"]
ANY = SOFTWARE_PMU = -1

SPARSE_FILE_SIZE = 256 << 20
SAMPLE_CGROUP, WEIGHT_STRUCT = 1 << 21, 1 << 24
ATTR_FLAGS = """disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv
    exclude_idle mmap comm freq inherit_stat enable_on_exec task watermark - - mmap_data
    sample_id_all exclude_host exclude_guest exclude_callchain_kernel exclude_callchain_user mmap2
    comm_exec use_clockid""".split()


@cache
def library() -> Path:
    """Built without sanitizers, so that one copy serves every build of the product."""
    folder = SOURCE / "tests/pmu-sim"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]"))))
    return compile_program(*sorted(folder.glob("*.c")), "-shared", "-fPIC", "-fvisibility=hidden",
                           "-Wall", "-Wextra", "-Werror", f"-DSOURCES={digest.hexdigest()}",
                           name="libpmu-sim.so")


@cache
def can_mount() -> bool:
    return subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0


@dataclass(frozen=True)
class Call:
    """One line of the journal."""
    call: str  # open, close, mmap or period
    result: int  # a descriptor, a mapping's size, or a negative errno
    id: int
    leader: int  # the id of its group's leader
    kind: str
    pid: int
    cpu: int
    cgroup: str  # the directory, or ""
    type: int
    config: int
    config1: int
    period: int
    sample_type: int
    read_format: int
    precise_ip: int
    flags: frozenset[str]
    attr: bytes

    @classmethod
    def parse(cls, line: str) -> "Call":
        call, result, own, leader, kind, pid, cpu, attr, cgroup = line.split(" ", 8)
        type_, _, config, period, sample_type, read_format, bits, _, config1 = struct.unpack_from(
            "IIQQQQQQQ", bytes.fromhex(attr))
        flags = frozenset(name for i, name in enumerate(ATTR_FLAGS) if bits >> i & 1) - {"-"}
        return cls(call, int(result), int(own), int(leader), KINDS[int(kind)], int(pid), int(cpu),
                   cgroup, type_, config, config1, period, sample_type, read_format, bits >> 15 & 3,
                   flags, bytes.fromhex(attr))


def map_new_file(path: Path) -> mmap.mmap:
    with open(path, "w+b") as file:
        file.truncate(SPARSE_FILE_SIZE)
        path.chmod(0o666)
        return mmap.mmap(file.fileno(), 0)


class Machine:
    """Every setter also works while programs run; where two calls overlap, the later one holds.

    An event is a name from pmu_models, a raw config, or a (config, config1) pair. `cpus` limits a
    call to some CPUs, and `cgroup` to the events opened on that path or below it.
    """

    def __init__(self, directory: Path, model: str | Model = "spr", *, cpus: int = 4,
                 sockets: int = 1, nodes: int | None = None, smt: bool = False,
                 offline: Iterable[int] = (), isolated: Iterable[int] = (),
                 nohz_full: Iterable[int] = (), guest: bool | Guest = False, watchdog: bool = True,
                 weight_struct: bool = True, first_count: int = 0):
        if not can_mount():
            pytest.skip("the simulated PMU needs a mount namespace, and so root")
        self.library = library()
        self.model = MODELS[model] if isinstance(model, str) else model
        self.guest = guest if isinstance(guest, Guest) else Guest()
        if guest:
            self.model = replace(self.model, cores=tuple(core.in_guest(self.guest)
                                                         for core in self.model.cores))
        self.directory, self.smt, self.watchdog = Path(directory), smt, watchdog
        self.cpus = lay_out(cpus, sockets, nodes or sockets, smt, len(self.model.cores) > 1)
        self.real_cpus = sorted(os.sched_getaffinity(0) & set(range(cpus)))
        self.tree = Tree(self.directory, self.model, self.cpus, smt, bool(guest))
        self.tree.write("cpu/isolated", cpu_list(isolated))
        self.tree.write("cpu/nohz_full", cpu_list(nohz_full) or "(null)")
        self.tree.write("nmi_watchdog", int(watchdog))
        self.after_hotplug: list[Callable[[], None]] = []
        self._script = map_new_file(self.directory / "script")
        self._journal = map_new_file(self.directory / "journal")
        self._tell([("kernel", first_count, WEIGHT_STRUCT * (2 if weight_struct else 1) - 1,
                     os.getpid()), *self._describe_pmus(),
                    ("trait", NO_EXTRA_REGISTERS, int(bool(guest))),
                    ("trait", HOST_WATCHDOG, int(self.guest.host_watchdog)),
                    *(("cpu", cpu.pmu, int(cpu.number in self.real_cpus)) for cpu in self.cpus)])
        self.hold_counters(0)
        self._set_known_rates(lambda core: background_rates(), None, None)
        self.set_topdown(DEFAULT_TOPDOWN)
        self.set_online(offline, False)

    def options(self, *, wrapper: Sequence[Any] = (), preload: Sequence[Any] = (),
                env: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Keyword arguments for Collectd. `wrapper` runs inside the namespace."""
        return {"wrapper": [*self.tree.wrapper(), *wrapper], "preload": [*preload, self.library],
                "env": {"PMU_SIM": self.directory, "PMU_SIM_TEST_PID": os.getpid(), **(env or {})}}

    def command(self, command: Sequence[Any], *, sanitized: bool = True) -> list[str]:
        """A command line that runs `command` here; `sanitized` is off for others' programs."""
        libraries = [*(sanitizer_runtime() if sanitized else []), str(self.library)]
        return [*self.tree.wrapper(), "env", f"PMU_SIM={self.directory}",
                f"PMU_SIM_TEST_PID={os.getpid()}",
                f"LD_PRELOAD={':'.join(libraries)}", *map(str, command)]

    def confine(self, command: Sequence[Any]) -> list[Any]:
        """Keeps a workload on the CPUs that both machines have, where real samples are taken."""
        return ["taskset", "--cpu-list", cpu_list(self.real_cpus), *command]

    def set_rates(self, rates: Mapping[Event, float], *, cpus: Cpus = None,
                  cgroup: str | None = None) -> None:
        """Events in a second of a busy CPU. An event that was never given a rate counts nothing."""
        self._tell(line for event, rate in rates.items()
                   for line in self._rules(RATE, self._codes(event), rate, cpus, cgroup))

    def set_topdown(self, row: Row, *, ghz: float = BASE_GHZ, ipc: float = 1.5, cpus: Cpus = None,
                    cgroup: str | None = None) -> None:
        """Counts in the ratios of a row of topdown-published.csv, or of a dict with its keys."""
        def rates_of(core: Core) -> dict[str, float]:
            rates = topdown_rates(row, core, self.smt, ghz, ipc)
            if self.guest.metrics_echo_slots:
                rates |= dict.fromkeys(METRICS, rates["slots"])
            return rates
        self._set_known_rates(rates_of, cpus, cgroup)

    def set_frontend_causes(self, row: Row, *, ghz: float = BASE_GHZ) -> None:
        """The same for a row of frontend-causes-published.csv."""
        self._set_known_rates(lambda core: frontend_rates(row, ghz), None, None)

    def set_busy(self, share: float, *, cpus: Cpus = None, cgroup: str | None = None) -> None:
        """How much of the time a CPU, or a cgroup on each CPU, is running; at first, all of it.

        A cgroup's time is part of the CPU's. Without a share of its own, a cgroup or a thread runs
        whenever the CPU is busy.
        """
        self._tell(self._rules(BUSY, self._codes(None), share, cpus, cgroup))

    def set_idle_polling(self, polling: bool = True) -> None:
        """Idle CPUs spin, as with idle=poll: the PMU counts on, and /proc/stat says idle."""
        self._tell([("trait", IDLE_POLLING, int(polling))])

    def require_exclude_guest(self) -> None:
        """A guest with a mediated PMU runs here, so events that would count it are refused."""
        self._tell([("trait", MEDIATED_GUEST, 1)])

    def lack_cgroups_in_samples(self) -> None:
        """A recent kernel that was built without CONFIG_CGROUP_PERF."""
        self._tell([("kernel", 0, (2 * WEIGHT_STRUCT - 1) & ~SAMPLE_CGROUP, os.getpid())])

    def lock_down(self) -> None:
        """Kernel lockdown, which refuses samples that hold the interrupt's registers."""
        self._tell([("trait", LOCKDOWN, 1)])

    def take_loads_alone(self) -> None:
        """Intel's TakenAlone, read literally: other general counters stop while loads are taken."""
        self._tell([("trait", LOADS_TAKEN_ALONE, 1)])

    def set_running(self, share: float, event: Event | None = None, *, cpus: Cpus = None,
                    cgroup: str | None = None) -> None:
        """As if another user's groups left only `share` of the time to those that hold `event`."""
        self._tell(self._rules(SHARE, self._codes(event), share, cpus, cgroup))

    def hold_counters(self, count: int, events: Iterable[str] = (), *, cpus: Cpus = None) -> None:
        """Others pin `count` general counters and the named events, besides the watchdog."""
        names = ["cycles"] * self.watchdog + [*events] + ["branches"] * count
        self._tell(("held", cpu, *(self.model.cores[self.cpus[cpu].pmu].codes[n] for n in names))
                   for cpu in self._numbers(cpus) if self.model.cores)

    def share_with(self, events: Sequence[Call]) -> None:
        """Another program, from a Machine of its own, has these events open until stop_sharing.

        Those on threads are all taken to follow one, which spreads its time over the CPUs.
        """
        assert not any(event.cgroup for event in events)
        self._tell(("rival", event.cpu, int(event.pid != -1), int(event.id == event.leader),
                    *memoryview(event.attr).cast("Q"))
                   for event in sorted(events, key=lambda event: (event.leader, event.id)))

    def stop_sharing(self) -> None:
        self._tell([("no-rivals", 0)])

    def lie(self) -> None:
        """A virtual PMU that opens and runs every event, but counts next to nothing."""
        self._tell(line for index, core in enumerate(self.model.cores) for name in core.codes
                   for line in self._rules(RATE, [self._code(index, core.codes[name])],
                                           3000, None, None))

    def jump(self, event: Event, step: int) -> None:
        """Adds `step`, which may be negative, to every open count of `event`."""
        self._tell(("jump", pmu, code, step) for pmu, code, _ in self._codes(event))

    def refuse(self, error: int, event: Event | None = None, *, cpus: Cpus = None,
               cgroup: str | None = None) -> None:
        """Fails opens with that errno, until it is called with 0."""
        self._tell(self._rules(REFUSAL, self._codes(event), error, cpus, cgroup))

    def set_online(self, cpus: Iterable[int], online: bool) -> None:
        cpus = list(cpus)
        self._tell(("online", cpu, int(online)) for cpu in cpus)
        for cpu in cpus:
            self.cpus[cpu].online = online
        for follow in self.after_hotplug:
            follow()
        self.tree.update()

    def play_loads(self, loads: Iterable[Load]) -> None:
        """Each load over the threshold is one sample, once a sampler runs and its ring has room."""
        self._tell(("queue", *self._load_words(SAMPLE, load)) for load in loads)

    def stream_loads(self, loads: Iterable[Load], per_second: float, *,
                     real_stacks: bool = False) -> None:
        """Each CPU makes `per_second` loads like these, of which one in a period is sampled.

        With `real_stacks`, samplers opened later on a pid or cgroup fire only while it really runs,
        and carry its real thread, address and stack.
        """
        self._tell([("stream", round(per_second), int(real_stacks)),
                    *(("streamed", *self._load_words(SAMPLE, load)) for load in loads)])

    def play_lost(self, count: int, *, by_hardware: bool = False, cpu: int | None = None) -> None:
        kind = LOST_SAMPLES if by_hardware else LOST
        self._tell([("queue", *self._load_words(kind, Load(0, cpu=cpu, period=count)))])

    def play_throttle(self, *, cpu: int | None = None) -> None:
        self._tell([("queue", *self._load_words(THROTTLE, Load(0, cpu=cpu)))])

    def samples_played(self) -> int:
        """The load samples that were written to rings so far."""
        return struct.unpack_from("QQ", self._journal)[1]

    def calls(self, call: str | None = None) -> list[Call]:
        length = struct.unpack_from("Q", self._journal)[0]
        complete = self._journal[16:16 + length].split(b"\0")[0].rpartition(b"\n")[0]
        return [Call.parse(line) for line in os.fsdecode(complete).split("\n")
                if line and call in (None, line.partition(" ")[0])]

    def open_events(self) -> list[Call]:
        """The events that are open now, each with its latest period."""
        events: dict[int, Call] = {}
        for call in self.calls():
            if call.call == "close":
                events.pop(call.id, None)
            elif call.call != "mmap" and call.result >= 0:
                events[call.id] = call
        return list(events.values())

    def tell(self, commands: Iterable[tuple[Any, ...]]) -> None:
        """For the parts of a machine that are in other modules."""
        self._tell(commands)

    def _describe_pmus(self) -> Iterable[tuple[Any, ...]]:
        for core, kind in zip(self.model.cores, PMU_TYPES):
            # The designs with two weights are those that keep counter 0 for precise level 3.
            yield ("pmu", kind, (1 << core.counters) - 1, core.max_precise, core.metrics,
                   *map(int, [core.intel, core.needs_auxiliary, core.two_weights,
                              core.two_weights]))
            yield from (("constraint", *constraint) for constraint in core.all_constraints())
            yield from (("alias", *GENERIC[name][1:], code)
                        for name, code in core.codes.items() if name in GENERIC)

    def _tell(self, commands: Iterable[tuple[Any, ...]]) -> None:
        """Programs see all of these commands or none: the length is stored last."""
        text = os.fsencode("".join(" ".join(map(str, words)) + "\n" for words in commands))
        with memoryview(self._script).cast("Q") as header:
            self._script[8 + header[0]:8 + header[0] + len(text)] = text
            header[0] += len(text)

    def _numbers(self, cpus: Cpus) -> list[int]:
        return list(range(len(self.cpus)) if cpus is None else cpus)

    @staticmethod
    def _code(pmu: int, code: Code) -> tuple[int, int, int]:
        return (pmu, *code) if isinstance(code, tuple) else (pmu, code, ANY)

    def _codes(self, event: Event | None) -> list[tuple[int, int, int]]:
        if event is None:
            return [(ANY, ANY, ANY)]
        if event in SOFTWARE:
            return [(SOFTWARE_PMU, SOFTWARE[event], ANY)]
        codes = [self._code(index, core.codes.get(event, event))
                 for index, core in enumerate(self.model.cores)
                 if event in core.codes or not isinstance(event, str)]
        assert codes, f"{self.model.title} has no event {event}"
        return codes

    def _rules(self, kind: int, codes: list[tuple[int, int, int]], value: float, cpus: Cpus,
               cgroup: str | None) -> list[tuple[Any, ...]]:
        where = [cgroup_mount() / cgroup] if cgroup else []
        return [("rule", kind, pmu, first, last, code, config1, round(value * 1e6), *where)
                for pmu, code, config1 in codes for first, last in ranges(self._numbers(cpus))]

    def _set_known_rates(self, rates_of: Any, cpus: Cpus, cgroup: str | None) -> None:
        """Passes over the names that a design lacks."""
        cpus = self._numbers(cpus)
        rates = [((SOFTWARE_PMU, SOFTWARE[name], ANY), rate)
                 for name, rate in rates_of(MODELS["generic"].cores[0]).items() if name in SOFTWARE]
        rates += [(self._code(index, core.codes[name]), rate)
                  for index, core in enumerate(self.model.cores)
                  for name, rate in rates_of(core).items() if name in core.codes]
        self._tell(line for code, rate in rates
                   for line in self._rules(RATE, [code], rate, cpus, cgroup))

    @staticmethod
    def _load_words(kind: int, load: Load) -> tuple[int | str, ...]:
        cache_latency = load.latency if load.cache_latency is None else load.cache_latency
        source = SOURCES[load.source] if isinstance(load.source, str) else load.source
        return (kind, ANY if load.cpu is None else load.cpu, load.pid, load.latency, cache_latency,
                source, load.ip, load.cgroup_id, load.period)
