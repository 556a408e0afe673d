"""Writes perf.data captures, for the cases that no recorded one covers."""
import platform
import struct
from dataclasses import dataclass

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK, REGS_USER,
 STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER) = (1 << bit for bit in range(17))
WEIGHT_STRUCT = 1 << 24
HARDWARE, SOFTWARE, TRACEPOINT, CORE_PMU = 0, 1, 2, 4
KERNEL, USER = 1, 2
BUILD_ID, HOSTNAME, OSRELEASE, ARCH, EVENT_DESC, STAT, DIR_FORMAT, CLOCK_DATA = (
    2, 3, 4, 6, 12, 19, 24, 29)
INHERIT, EXCLUDE_USER, EXCLUDE_KERNEL = 1 << 1, 1 << 4, 1 << 5
SAMPLE_ID_ALL, PRECISE = 1 << 18, 2 << 15
FORMAT_TIMES, FORMAT_ID, FORMAT_GROUP, FORMAT_LOST = 3, 4, 8, 16
USER_CALL_STACK = 1 | 1 << 11


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def padded(text):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % 8)


def string(text):
    return struct.pack("I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("IHH", kind, misc, 8 + len(body)) + body


ROUND = record(68)


@dataclass
class Event:
    """Makes the records of one event, in its layout."""
    name: str = "cpu-clock"
    type: int = SOFTWARE
    config: int = 0
    fields: int = IP | TID | TIME | ID | CALLCHAIN
    id: int = 1
    period: int = 1000
    config1: int = 0
    flags: int = SAMPLE_ID_ALL
    read_format: int = 0
    branch_type: int = 0

    def attr(self, size):
        """Whatever a newer perf adds after the fields of Linux 6.1 is set to ones."""
        known = struct.pack("II", self.type, size) + words(
            self.config, self.period, self.fields, self.read_format, self.flags, 0, self.config1, 0,
            self.branch_type)
        return known.ljust(128, b"\0").ljust(size, b"\xff")[:size]

    def _present(self, parts):
        return b"".join(part for field, part in parts if self.fields & field)

    def _other(self, kind, body, time, misc=0):
        return record(kind, body + self._present([
            (TID, words(0)), (TIME, words(time)), (ID, words(self.id)), (STREAM_ID, words(0)),
            (CPU, words(0)), (IDENTIFIER, words(self.id))]), misc)

    def sample(self, time, ip, *callers, pid=1, weight=0, source=0, raw=b"", misc=USER, values=(),
               branches=((7, 8),)):
        """`values` are the words that read_format describes; `branches` are (from, to)."""
        context = 2**64 - (128 if misc == KERNEL else 512)
        raw += bytes(-(len(raw) + 4) % 8)
        return record(9, self._present([
            (IDENTIFIER, words(self.id)), (IP, words(ip)), (TID, struct.pack("II", pid, pid)),
            (TIME, words(time)), (ADDR, words(0)), (ID, words(self.id)), (STREAM_ID, words(0)),
            (CPU, words(0)), (PERIOD, words(self.period)), (READ, words(*values)),
            (CALLCHAIN, words(2 + len(callers), context, ip, *callers)),
            (RAW, struct.pack("I", len(raw)) + raw),
            (BRANCH_STACK, words(len(branches)) + b"".join(words(*pair, 0) for pair in branches)),
            (REGS_USER, words(0)), (STACK_USER, words(0)), (WEIGHT | WEIGHT_STRUCT, words(weight)),
            (DATA_SRC, words(source))]), misc)

    def mmap(self, time, path, start, length, offset=0, *, pid=1, inode=0, generation=0, misc=USER):
        return self._other(10, struct.pack("II", pid, pid) + words(
            start, length, offset, 0, inode, generation, 5) + padded(str(path)), time, misc)

    def exec(self, time, name, pid=1):
        return self._other(3, struct.pack("II", pid, pid) + padded(name), time, 1 << 13)

    def lost(self, time, count):
        return self._other(2, words(self.id, count), time)

    def lost_samples(self, time, count):
        return self._other(13, words(count), time)


def build_id(path, identity, *, sized=True, misc=USER):
    field = identity.ljust(20, b"\0") + struct.pack("I", len(identity) if sized else 0)
    return record(67, struct.pack("i", -1) + field + padded(str(path)), misc | sized << 15)


def tracing_data(systems):
    """The record of a pipe, for {system: {tracepoint: id}}."""
    def file(text):
        return words(len(text)) + text.encode()
    data = b"\x17\x08Dtracing0.6\0\0\x08" + struct.pack("I", 4096) + b"header_page\0" + file("a")
    data += b"header_event\0" + file("b") + struct.pack("II", 0, len(systems))
    for system, events in systems.items():
        data += system.encode() + b"\0" + struct.pack("I", len(events)) + b"".join(
            file(f"name: {name}\nID: {number}\nformat:\n") for name, number in events.items())
    data += bytes(-len(data) % 8)
    return record(66, words(len(data))) + data


def origin(host="elsewhere"):
    """The features that say where a capture was made."""
    return {HOSTNAME: string(host), OSRELEASE: string(platform.release()),
            ARCH: string(platform.machine())}


def compressed(records, kind=81, piece=100):
    """One zstd frame of stored blocks, split over records with no regard for those inside."""
    data = b"".join(records)
    blocks = (data[at:at + 1000] for at in range(0, len(data), 1000))
    frame = b"\x28\xb5\x2f\xfd\0\x50" + b"".join(
        (len(block) << 3).to_bytes(3, "little") + block for block in blocks)
    pieces = [frame[at:at + piece] for at in range(0, len(frame), piece)]
    return [record(kind, part if kind == 81 else words(len(part)) + part + bytes(-len(part) % 8))
            for part in pieces]


def _with_names(events, features, attr_size):
    names = struct.pack("II", len(events), attr_size) + b"".join(
        event.attr(attr_size) + struct.pack("I", 1) + string(event.name) + words(event.id)
        for event in events)
    return dict(sorted({EVENT_DESC: names, **origin(), **(features or {})}.items()))


def pipe_form(events, records, features=None, attr_size=128):
    return b"".join([
        b"PERFILE2", words(16),
        *(record(64, event.attr(attr_size) + words(event.id)) for event in events),
        *(body if number == BUILD_ID else record(80, words(number) + body)
          for number, body in _with_names(events, features, attr_size).items()), *records])


def file_form(events, records, features=None, attr_size=128):
    features = _with_names(events, features, attr_size)
    ids = words(*(event.id for event in events))
    attrs = b"".join(event.attr(attr_size) + words(104 + 8 * i, 8)
                     for i, event in enumerate(events))
    data = b"".join(records)
    data_at = 104 + len(ids) + len(attrs)
    at, table = data_at + len(data) + 16 * len(features), b""
    for body in features.values():
        table += words(at, len(body))
        at += len(body)
    header = b"PERFILE2" + words(104, attr_size + 16, 104 + len(ids), len(attrs), data_at,
                                 len(data), 0, 0, sum(1 << number for number in features), 0, 0, 0)
    return b"".join([header, ids, attrs, data, table, *features.values()])
