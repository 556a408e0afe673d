"""A page with a rule of each kind, and addresses with no frame, one and two."""
import platform
import struct

SLOTS = {"x86_64": 7, "aarch64": 13}[platform.machine()]
KINDS = 8


def rule(kind):
    return struct.pack(f"<2i4B5H{SLOTS}h", 16, 8, kind, 7, 255, 6, 16, 3, 2, 4, 1, *[-1] * SLOTS)


def name(*functions):
    return struct.pack("<QII", 0x1000, len(functions), 0) + b"".join(
        struct.pack("<I", 12) + function + b"\0src/cart.c\0" for function in functions)


def write_seeds(directory):
    for kind in range(KINDS):
        (directory / f"rows{kind}").write_bytes(
            struct.pack("<II", 2, 3) + rule(1) + rule(kind) + struct.pack("<6H", 0, 0, 8, 1, 99, 0))
    (directory / "names").write_bytes(name() + name(b"total") + name(b"add", b"total"))
    (directory / "description").write_bytes(bytes(20) + b"\x14\0\0\0")
