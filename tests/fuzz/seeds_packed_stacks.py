from harness import snapshots
from harness.paths import SOURCE


def write_seeds(directory):
    _, packed = snapshots.split(SOURCE / "tests/system/released/version-2.json.zst")
    (directory / "released").write_bytes(packed)
    # Two texts, a stack that defines its labels and a frame, and one that calls on from there.
    (directory / "small").write_bytes(b"\2\0f\0" + b"\0\0\1\0\0\0\0\1\5\0\1\0\1\1\0\0\20"
                                      + b"\1\1\5\1\2\1\0\1\0\3")
