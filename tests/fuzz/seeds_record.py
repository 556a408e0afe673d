"""One record of each kind, each behind the attribute that describes it."""
import struct

IP, TID, TIME, READ, CHAIN, CPU, PERIOD, RAW, BRANCHES, REGISTERS, STACK, DATA_SOURCE = (
    1 << bit for bit in (0, 1, 2, 4, 5, 7, 8, 10, 11, 12, 13, 15))
WEIGHTS = 1 << 24
SAMPLE_ID_ALL = 1 << 18


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def seed(fields, kind, body):
    attr = struct.pack("<IIQQQQQ", 1, 128, 0, 1000, fields, 0xf, SAMPLE_ID_ALL)
    attr = (attr.ljust(80, b"\0") + words(0b111)).ljust(128, b"\0")
    return attr + struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def write_seeds(directory):
    task, trailer = struct.pack("<II", 7, 7), words(7 << 32 | 7, 99)
    start = words(0x401000) + task + words(99)
    seeds = {
        "stack": seed(IP | TID | TIME | CHAIN | REGISTERS | STACK, 9,
                      start + words(2, 2**64 - 128, 2**64 - 4096, 2, 1, 2, 3, 16, 5, 6, 16)),
        "load": seed(IP | TID | TIME | CPU | PERIOD | WEIGHTS | DATA_SOURCE, 9,
                     start + words(1, 10007, 200 << 32 | 180, 0x11a68201042)),
        "unused": seed(IP | TID | TIME | READ | RAW | BRANCHES, 9,
                       start + words(1, 5, 5, 9, 1, 4, 1, 1, 2, 3)),
        "mapping": seed(TID | TIME, 10, task + words(0x400000, 8192, 0, 8, 12, 1, 5)
                        + b"/bin/ls\0" + trailer),
        "comm": seed(TID | TIME, 3, task + b"program\0" + trailer),
        "fork": seed(TID | TIME, 7, task + task + words(99) + trailer),
        "lost": seed(TID | TIME, 2, words(1, 30) + trailer),
    }
    for name, content in seeds.items():
        (directory / name).write_bytes(content)
