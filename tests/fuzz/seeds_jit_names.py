"""A perf map and a jitdump, with code that is replaced and moved."""
import struct


def record(kind, *words, rest=b""):
    body = struct.pack(f"<II{len(words)}Q", 1, 1, *words) + rest
    return struct.pack("<IIQ", kind, 16 + len(body), 0) + body


def write_seeds(directory):
    starts = [0x1000 + 0x20 * (n * 7 % 12) for n in range(14)]
    (directory / "map").write_text("".join(f"{start:x} 0x30 JS:*f{start} a.js:1\r\n"
                                           for start in starts))
    loads = [record(0, start, start, 0x20, 1, rest=b"f\0\xc3") for start in starts]
    (directory / "dump").write_bytes(
        struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) + b"".join(loads)
        + record(1, 0x1180, starts[-1], 0x1180, 0x20, 1) + record(3))
