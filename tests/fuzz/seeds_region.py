"""Steps that build a small, valid region and then read it; fuzz_region.c gives their encoding."""
from pathlib import Path
from struct import pack

WRITE, LABEL, TAKE, DROP_BACKLOG, JOIN, REST = range(6)
HEADER, TIDS, NAMES, THREADS, BLOCKS, PAGES = range(6)
NAME = 2


def write(part: int, offset: int, data: bytes) -> bytes:
    return pack("=HHIH", WRITE, part, offset, len(data)) + data


def write_seeds(directory: Path) -> None:
    start = write(HEADER, 32, pack("=II", 1, 1)) + write(NAMES, 256 * NAME, b"domain.task\0")
    # Three tasks of 65 or 66 ns.
    block = pack("=HHBB", LABEL, 0, NAME, 2) + write(BLOCKS, 8, pack("=QQQ", 66, 1, 3 << 33 | 2))
    history = (write(TIDS, 0, pack("=I", 7)) + write(THREADS, 0, pack("=IIQH", 3, 3, 50, 0))
               + write(PAGES, 0, pack("=QQQ", 100 << 8 | NAME, 200 << 8 | 1, 300 << 8)))
    joins = b"".join(pack("=HIQ", JOIN, 7, time) for time in (60, 150, 250, 350))
    take = pack("=H", TAKE)
    seeds = {"take": block + take + pack("=H", REST) + block + take,
             "backlog": block + pack("=HQ", DROP_BACKLOG, 10**12) + take,
             "join": history + joins}
    for name, steps in seeds.items():
        (directory / name).write_bytes(start + steps)
