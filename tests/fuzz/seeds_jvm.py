"""Samples in each kind of blob, and damage to each part of the JVM of tests/unit/jvm_image.h."""
import struct

WRITE_MEMORY, WRITE_STACK, SET_REGISTER, WAIT, SAMPLE = range(5)
PC, SP, FP, RAX, RBX, R13 = range(6)
CODE, BLOB_SIZE, STACK = 0x6000, 1024, 0x100000


def step(kind, where=0, value=0, size=8):
    return struct.pack("<HHHQ", kind, where, size - 1, value)


def write_seeds(directory):
    sample = step(SAMPLE)
    for version in range(3):
        seeds = {}
        for place in range(8):
            blob = CODE + place * BLOB_SIZE
            seeds[f"blob-{place}"] = [
                step(SET_REGISTER, PC, blob + 500), step(SET_REGISTER, FP, STACK + 192), sample,
                step(SET_REGISTER, R13, STACK + 48), step(SET_REGISTER, SP, STACK + 40), sample,
                step(SET_REGISTER, FP, STACK + 80), sample, step(WAIT, 2000),
                step(WRITE_MEMORY, blob + 88, 2, size=4), step(WRITE_STACK, 4, blob + 464)]
        for address in 0x108, 0x420, 0x1200, 0x1c00, 0x1d00, 0x6a90, 0x6eb0, 0x6f70:
            seeds[f"damage-{address:x}"] = [step(WRITE_MEMORY, address, 0xc1, size=1), sample]
        for name, steps in seeds.items():
            (directory / f"{version}-{name}").write_bytes(
                struct.pack("<H", version) + b"".join(steps))
