"""Receivers for `cpustall push`: a mock with Pyroscope's rules, and a real Pyroscope.

The rules and their defaults are those of Pyroscope 3fe6a457a: pkg/distributor, pkg/validation, and
the removal of repeats in pkg/block."""
import gzip
import json
import os
import re
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.request
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

from harness.paths import CLI
from harness.processes import free_port, wait_for
from harness.snapshots import Snapshot
from harness.stores import DIRECT, Server

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
WAIT = "wait:wait:nanoseconds:wait:nanoseconds"
MIB = 2**20
# Weight by (outermost frame, ..., leaf).
Stacks = Counter[tuple[str, ...]]


def varints(data: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield number
            number = shift = 0


def fields(message: bytes) -> dict[int, list[Any]]:
    """A protocol buffer's values by field number."""
    found, data = defaultdict(list), iter(message)
    numbers = varints(data)
    for key in numbers:
        assert key & 7 in (0, 2)
        value = next(numbers)
        found[key >> 3].append(bytes([next(data) for _ in range(value)]) if key & 7 else value)
    return found


def repeated(values: list[Any]) -> list[int]:
    return [number for value in values
            for number in (varints(iter(value)) if isinstance(value, bytes) else [value])]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Profile:
    """A pprof profile with one value for each sample. Anything malformed raises an error."""

    def __init__(self, message: bytes):
        top = fields(message)
        texts = [text.decode() for text in top[6]] or [""]
        assert texts[0] == ""
        functions = {each[1][0]: texts[sum(each[2])] for each in map(fields, top[5])}
        mappings = {0, *(fields(each)[1][0] for each in top[3])}
        locations = {}
        for each in map(fields, top[4]):
            assert sum(each[2]) in mappings
            locations[each[1][0]] = [functions[fields(line)[1][0]] for line in each[4]]
        assert 0 not in functions and 0 not in locations
        self.types = [texts[sum(fields(each)[part])] for each in top[1] + top[11]
                      for part in (1, 2)]
        self.time_ns, self.duration_ns, self.samples = sum(top[9]), sum(top[10]), len(top[2])
        self.stacks: Stacks = Counter()
        for sample in map(fields, top[2]):
            weight, = repeated(sample[2])
            names = [name for location in repeated(sample[1]) for name in locations[location]]
            self.stacks[tuple(reversed(names))] += weight


def matches(labels: dict[str, str], selector: str) -> bool:
    matcher = r'(\w+)(=~?)("(?:[^"\\]|\\.)*")'
    assert re.fullmatch(rf"\{{({matcher}(, ?)?)*\}}", selector), selector
    return all(re.fullmatch(json.loads(value) if how == "=~" else re.escape(json.loads(value)),
                            labels.get(name, ""))
               for name, how, value in re.findall(matcher, selector))


def certificate(path: Path, name: str) -> Path:
    """A self-signed one and its key, in one file."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={path.stem}", "-addext",
                    f"subjectAltName={name}", "-keyout", path, "-out", path],
                   capture_output=True, check=True)
    return path


class Refusal(Exception):
    def __init__(self, status: int, body: str = "", headers: dict[str, str] | None = None):
        self.status, self.body, self.headers = status, body, headers or {}


def connect_error(code: str, message: str) -> Refusal:
    status = {"invalid_argument": 400, "resource_exhausted": 429, "unavailable": 503}[code]
    return Refusal(status, json.dumps({"code": code, "message": message}),
                   {"Content-Type": "application/json"})


@dataclass
class Request:
    target: str
    headers: Any
    arrival: float
    labels: dict[str, str]
    profile: Profile
    unpacked_size: int

    @property
    def profile_type(self) -> str:
        return ":".join([self.labels["__name__"], *self.profile.types])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Mock"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            self.server.take(self.path, self.headers, body)
            answer = Refusal(200, headers={"Content-Type": "application/proto"})
        except Refusal as refusal:
            answer = refusal
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer.body.encode())

    def log_message(self, *_: Any) -> None:
        pass


class Mock(ThreadingHTTPServer):
    """Use it in a `with`. `before` and `after` are called around the storing of each request. They
    may raise a Refusal, or a ConnectionError to hang up."""

    request_queue_size = 64

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.before: Callable[[Request], Any] = lambda _: None
        self.after: Callable[[Request], Any] = lambda _: None
        self.window_seconds = 3600
        self.requests: list[Request] = []
        self.stored: list[Request] = []
        self.broken_rules: list[str] = []
        self._lock = threading.Lock()
        self._tokens, self._refilled = 2.0 * MIB, time.monotonic()

    def __enter__(self) -> "Mock":
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        pass

    def _require(self, condition: Any, message: str, code: str = "invalid_argument") -> None:
        if not condition:
            self.broken_rules.append(message)
            raise connect_error(code, message)

    def _parse(self, target: str, headers: Any, body: bytes) -> Request:
        arrival = time.monotonic()
        try:
            series, = map(fields, fields(body)[1])
            pairs = [(each[1][0].decode(), each[2][0].decode()) for each in map(fields, series[1])]
            assert len(dict(pairs)) == len(pairs), "duplicate label name"
            sample, = map(fields, series[2])
            message = gzip.decompress(sample[1][0])
            size = len(message) + sum(len((name + value).encode()) for name, value in pairs)
            return Request(target, headers, arrival, dict(pairs), Profile(message), size)
        except (AssertionError, LookupError, ValueError, OSError, StopIteration, zlib.error) as why:
            self._require(False, f"malformed: {why!r}")
            raise

    def _check(self, request: Request) -> None:
        labels, profile = request.labels, request.profile
        with self._lock:
            now = max(request.arrival, self._refilled)
            self._tokens = min(2 * MIB, self._tokens + 4 * MIB * (now - self._refilled))
            self._refilled = now
            self._require(request.unpacked_size <= self._tokens, "push rate limit exceeded",
                          "resource_exhausted")
            self._tokens -= request.unpacked_size
        self._require(-600 < time.time() - profile.time_ns / 1e9 < self.window_seconds,
                      f"profile with labels '{labels}' is outside of ingestion window")
        self._require(profile.samples <= 16000, "exceeds the samples count limit")
        self._require(profile.types and "-" not in profile.types[0], "sample type contains -")
        self._require(len(request.profile_type.split(":")) == 5, "the type cannot be queried")
        self._require(labels.get("service_name"), "service name is not provided")
        self._require(len(labels) <= 30, "too many label names")
        self._require(all(len(value.encode()) <= 2048 for value in labels.values()),
                      "label value too long")

    def take(self, target: str, headers: Any, body: bytes) -> None:
        if not target.endswith("/push.v1.PusherService/Push"):
            raise Refusal(404)
        if headers["Content-Type"] != "application/proto":
            raise Refusal(415)
        request = self._parse(target, headers, body)
        self.requests.append(request)
        self.before(request)
        self._check(request)
        self.stored.append(request)
        self.after(request)

    def _distinct(self) -> list[Request]:
        """Of the profiles of one series and time, Pyroscope keeps one."""
        return list({(each.profile_type, *sorted(each.labels.items()),
                      each.profile.time_ns // 10**6): each for each in self.stored}.values())

    @property
    def repeats(self) -> int:
        return len(self.stored) - len(self._distinct())

    def query(self, profile_type: str = CPU, selector: str = "{}", start: float = 0) -> Stacks:
        stacks: Stacks = Counter()
        for each in self._distinct():
            if (each.profile_type == profile_type and matches(each.labels, selector) and
                    each.profile.time_ns // 10**6 >= int(start * 1000)):
                stacks.update(each.profile.stacks)
        return stacks


class Pyroscope(Server):
    """The program in CPUSTALL_PYROSCOPE, on loopback alone, with its default limits."""

    def __init__(self, directory: Path, storage: str = "v2"):
        if not os.environ.get("CPUSTALL_PYROSCOPE"):
            pytest.skip("needs a real Pyroscope: set CPUSTALL_PYROSCOPE to the program")
        super().__init__(directory)
        self.storage, self.url = storage, f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        grpc, raft, gossip = free_port(), free_port(), free_port()
        flags = {
            "architecture.storage": self.storage,
            "write-path": {"v1": "ingester", "v2": "segment-writer"}[self.storage],
            "usage-stats.enabled": "false", "self-profiling.disable-push": "true",
            "server.http-listen-port": self.port, "server.grpc-listen-port": grpc,
            "memberlist.bind-port": gossip, "memberlist.advertise-port": gossip,
            **dict.fromkeys(["metastore.address", "query-backend.address"], f"127.0.0.1:{grpc}"),
            **{f"metastore.raft.{name}": f"127.0.0.1:{raft}"
               for name in ["bind-address", "advertise-address", "server-id"]},
            **{f"{name}.min-ready-duration": "0s"
               for name in ["ingester", "metastore", "segment-writer"]},
            **dict.fromkeys([
                "server.http-listen-address", "server.grpc-listen-address",
                "memberlist.bind-addr",
                "memberlist.advertise-addr", "ingester.lifecycler.addr",
                "segment-writer.lifecycler.addr", "query-frontend.instance-addr",
                "store-gateway.sharding-ring.instance-addr",
                *(f"{name}.ring.instance-addr" for name in
                  ["compactor", "distributor", "overrides-exporter", "query-scheduler"])],
                "127.0.0.1")}
        self._run("env", "-C", self.directory, os.path.abspath(os.environ["CPUSTALL_PYROSCOPE"]),
                  *(f"-{name}={value}" for name, value in flags.items()), TMPDIR=self.directory)

    def wait_ready(self) -> None:
        """Before 2.1, a query that names no service sees only compacted blocks, and compaction
        waits for new ones. So other hosts' traffic is played, to every shard."""
        super().wait_ready()
        traffic = Snapshot(int(time.time()), seconds=1)
        for index in range(40):
            traffic.stack("main", 1, event="traffic", cgroup=f"traffic{index}")
        if self.storage == "v2":
            self._run("sh", "-c", 'while :; do "$@"; sleep 0.2; done', "sh", CLI, "push", self.url,
                      traffic.save(self.directory / "traffic.json.zst"), no_proxy="*")

    def ready(self) -> bool:
        try:
            return DIRECT.open(f"{self.url}/ready", timeout=10).status == 200
        except urllib.error.URLError:
            return False

    def query(self, profile_type: str = CPU, selector: str = "{}", start: float = 0) -> Stacks:
        first, last = start or time.time() - 3600, time.time() + 600
        texts = [text.encode() for text in (profile_type, selector)]
        body = b"".join([b"\x0a", varint(len(texts[0])), texts[0], b"\x12", varint(len(texts[1])),
                         texts[1], b"\x18", varint(int(first * 1000)),
                         b"\x20", varint(int(last * 1000))])
        request = urllib.request.Request(
            f"{self.url}/querier.v1.QuerierService/SelectMergeProfile", body,
            {"Content-Type": "application/proto"})
        with DIRECT.open(request, timeout=120) as response:
            return Profile(response.read()).stacks


def read_back(receiver: Mock | Pyroscope, weight: int, *query: Any) -> Stacks:
    """What a query gives once it sees that much weight."""
    if isinstance(receiver, Pyroscope):
        wait_for(lambda: receiver.query(*query).total() >= weight or time.sleep(0.5),
                 f"a weight of {weight} for {query}", 180)
    return receiver.query(*query)
