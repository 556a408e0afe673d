"""The memory of a small Python process of each known version, with one thread in two functions."""
from pathlib import Path
from struct import pack, pack_into

VERSION, CODE_TYPE, STRING_TYPE, RUNTIME = 8, 16, 24, 32
NATIVE_ID = 7
# Of: the interpreter's threads; the thread's id and frame; the frame's code and previous frame.
OFFSETS = {11: (16, 160, 56, 32, 48), 12: (72, 144, 56, 0, 8), 13: (16, 160, 72, 0, 8),
           14: (16, 160, 72, 0, 8)}
# The words of _Py_DebugOffsets that hold the last four of those, and then the other offsets.
PLACES = {13: (25, 23, 30, 29, 21, 33, 35, 37, 45, 68, 69, 70),
          14: (28, 26, 33, 32, 24, 36, 40, 42, 51, 78, 79, 80)}


def memory_of(minor: int) -> bytes:
    threads, native_id, thread_frame, frame_code, frame_previous = OFFSETS[minor]
    memory = bytearray(RUNTIME + 800)

    def add(size: int, words: dict[int, int], tail: bytes = b"") -> int:
        address = len(memory)
        memory.extend(bytes(size) + tail + bytes(-len(tail) % 8))
        for offset, word in words.items():
            pack_into("<Q", memory, address + offset, word)
        return address

    def string(text: str) -> int:
        header = 48 if minor == 11 else 40
        if text.isascii():
            return add(header, {8: STRING_TYPE, 16: len(text), 32: 0x64}, text.encode())
        return add(header + (24 if minor == 11 else 16), {8: STRING_TYPE, 16: len(text), 32: 0x28},
                   text.encode("utf-16-le"))

    file = string("/srv/app.py")
    frame = 0 if minor == 11 else add(80, {64: 3 << 48})
    for name in "main", "Größe.λ":
        code = add(136, {8: CODE_TYPE, 112: file, 128: string(name)})
        frame = add(80, {frame_code: code, frame_previous: frame})
    if minor == 11:
        frame = add(24, {8: frame, 16: add(24, {})})
    elif minor == 12:
        frame = add(16, {0: frame})
    other_thread = add(168, {8: add(168, {native_id: NATIVE_ID, thread_frame: frame})})
    interpreter = add(80, {threads: other_thread})
    head = 40 if minor < 13 else 792
    pack_into("<Q", memory, VERSION, 0x030000f0 | minor << 16)
    pack_into("<Q", memory, RUNTIME + head, interpreter)
    if minor >= 13:
        memory[RUNTIME:RUNTIME + 8] = b"xdebugpy"
        offsets = (*OFFSETS[minor][1:], 8, 70, 112, 128, 8, 32, 16, 40)
        for place, offset in [(5, head), (9, threads), *zip(PLACES[minor], offsets)]:
            pack_into("<Q", memory, RUNTIME + 8 * place, offset)
    return bytes(memory)


def write_seeds(directory: Path) -> None:
    for minor in OFFSETS:
        (directory / f"3.{minor}").write_bytes(memory_of(minor))
    function = pack("<QHBBBBBB8s8s", 4096, 1, 0, 0, 4, 1, 6, 1, b"main", b"app.py")
    (directory / "chain").write_bytes(function + pack("<QHB5x", 8192, 0, 2))
