#!/usr/bin/python3
"""The series and bytes that a host sends through each writer, and what they cost to receive."""
import contextlib
import socket
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.collectd import Collectd  # noqa: E402
from harness.fleet import large_host, resident_mib, start_central  # noqa: E402
from harness.pmu_sim import Machine  # noqa: E402
from harness.processes import Cgroup, cpu_seconds, free_port, running, wait_for  # noqa: E402
from harness.shipped import writer  # noqa: E402
from harness.stores import Prometheus, fetch, serving  # noqa: E402

HOSTNAME = "host-0000.example.org"
ROUNDS = 10
TIME_PART, INTERVAL_PART = 8, 9
FLEETS = [25, 50]
PUSHED = {"write-network": socket.SOCK_DGRAM, "write-influxdb": socket.SOCK_DGRAM,
          "write-graphite": socket.SOCK_STREAM, "write-graphite-tags": socket.SOCK_STREAM}
# Enough different code to fill the lists of functions and stacks.
WORKLOAD = [sys.executable, "-c", """
import ast, json, zlib
text = open(ast.__file__).read()
while True:
    zlib.compress(json.dumps(ast.dump(ast.parse(text))).encode())
"""]


class Sink(threading.Thread):
    """Keeps what arrives on a port, with the time."""

    def __init__(self, kind: int):
        super().__init__(daemon=True)
        self.socket = socket.socket(socket.AF_INET, kind)
        self.socket.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            self.socket.listen()
        self.port = self.socket.getsockname()[1]
        self.arrived: list[tuple[float, bytes]] = []
        self.start()

    def run(self) -> None:
        source = self.socket.accept()[0] if self.socket.type == socket.SOCK_STREAM else self.socket
        while data := source.recv(65536):
            self.arrived.append((time.time(), data))

    def between(self, start: float, end: float) -> list[bytes]:
        return [data for when, data in self.arrived if start <= when < end]


def measure_host(name: str, machine: Machine, directory: Path) -> list[list[bytes]]:
    """Prints a row, and returns the network plugin's packets of each interval."""
    sinks, port = {name: Sink(kind) for name, kind in PUSHED.items()}, free_port()
    writers = "".join(writer(name, sink.port) for name, sink in sinks.items())
    with Cgroup() as cgroup, running(cgroup.wrap(machine.confine(WORKLOAD))), Collectd(
            directory, f'Target "cgroup" "{cgroup.path}"\nMaxCpuPercent 50\n'
            "<Stacks>\nFrequency 490\n</Stacks>", hostname=HOSTNAME,
            extra=writers + writer("write-prometheus", port), **machine.options()) as daemon:
        daemon.wait_until(lambda: len(daemon.rounds()) > ROUNDS + 6, "enough intervals")
        page = fetch(port, "/metrics")
        rounds = daemon.rounds()[-ROUNDS - 1:]
    sizes = [len(page)]
    sizes += [sum(map(len, sink.between(rounds[0].time, rounds[-1].time))) / ROUNDS
              for sink in sinks.values()]
    kept = max(sum(key[2] != "bucket" for key in values) for values in rounds)
    print(f"| {name} | {max(map(len, rounds))} | {kept} | "
          + " | ".join(f"{size / 1000:.0f}" for size in sizes) + " |")
    return [sinks["write-network"].between(this.time, following.time)
            for this, following in zip(rounds, rounds[1:])]


def udp_backlog(port: int) -> int:
    rows = map(str.split, Path("/proc/net/udp").read_text().splitlines())
    return next(int(row[4].split(":")[1], 16) for row in rows if row[1].endswith(f":{port:04X}"))


def as_now(packet: bytes, host: int) -> bytes:
    """The packet from another host, at this time, with an interval that outlasts the run."""
    parts, offset = bytearray(packet.replace(b"host-0000", b"host-%04d" % host)), 0
    while offset < len(parts):
        kind, length = struct.unpack_from("!HH", parts, offset)
        if kind in (TIME_PART, INTERVAL_PART):
            seconds = time.time() if kind == TIME_PART else 250
            struct.pack_into("!Q", parts, offset + 4, int(seconds * 2**30))
        offset += length
    return bytes(parts)


def settle(pid: int) -> float:
    used = -1.0
    while cpu_seconds(pid) - used > 0.005:
        used = cpu_seconds(pid)
        time.sleep(0.3)
    return used


def measure_central(hosts: int, packets: list[bytes], directory: Path) -> None:
    port, scrape_port = free_port(socket.SOCK_DGRAM), free_port()
    with contextlib.ExitStack() as stack, socket.socket(type=socket.SOCK_DGRAM) as sender:
        central = start_central(stack, directory, port, scrape_port, interval=10)
        used = [settle(central.pid)]
        for _ in range(2):
            for host in range(hosts):
                for packet in packets:
                    sender.sendto(as_now(packet, host), ("127.0.0.1", port))
                while udp_backlog(port):
                    time.sleep(0.001)
            used.append(settle(central.pid))
        fetch(scrape_port, "/metrics")
        steady, memory = settle(central.pid) - used[1], resident_mib(central.pid)

        prometheus, = stack.enter_context(
            serving(Prometheus(directory / "prometheus", [], scrape_seconds=10)))
        before = resident_mib(prometheus.pid)
        prometheus.close()
        prometheus, = stack.enter_context(
            serving(Prometheus(directory / "scraping", [scrape_port], scrape_seconds=10)))
        wait_for(lambda: (prometheus.value("count_over_time(up[1m])") or 0) >= 2, "two scrapes")
        series = prometheus.value("scrape_samples_post_metric_relabeling")
        each = (resident_mib(prometheus.pid) - before) * 1024 / series
        print(f"| {hosts} | {used[1] - used[0]:.1f} | {steady:.2f} | {memory:.0f} | "
              f"{series:,.0f} | {each:.1f} |")


def main(directory: Path) -> None:
    print("| Host | Series | In Prometheus | /metrics | network | InfluxDB UDP | Graphite paths | "
          "Graphite tags |\n" + "|---" * 8 + "|")
    measure_host("VM with no PMU", Machine(directory / "vm", "none", guest=True), directory / "a")
    rounds = measure_host("2 sockets, 224 CPUs", large_host(directory), directory / "b")
    print("\nSizes are kB an interval.\n\n| Hosts | First interval, CPU s | Later interval and "
          "scrape, CPU s | collectd, MiB | Series in Prometheus | Prometheus, KiB a series |\n"
          + "|---" * 6 + "|")
    for hosts in FLEETS:
        (directory / str(hosts)).mkdir()
        measure_central(hosts, rounds[-1], directory / str(hosts))


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
