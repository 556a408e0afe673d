import shutil

from harness import snapshots
from harness.paths import SOURCE


def write_seeds(directory):
    shared = snapshots.Snapshot().stack("a;b;c", 2).stack("d", 1)
    shared.stacks[1][3] = 2
    seeds = {"service": snapshots.service(), "hostile": snapshots.hostile(), "shared": shared,
             "deep": snapshots.Snapshot().stack(["a", "b"] * 128, 1, cut=True)}
    for name, snapshot in seeds.items():
        (directory / f"{name}.json").write_bytes(snapshot.text())
    shared.save(directory / "compressed")
    shutil.copy(SOURCE / "tests/system/released/version-2.json.zst", directory)
