"""Debian's kernel, and an initial file system that holds this machine's own programs."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterable

import pytest

from harness.paths import BUILD

# In the order in which they load. A kernel that has one built in ships no file for it.
MODULES = ["virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci",
           "virtio_console"]


def output_of(*command: str | Path, cwd: str | None = None) -> str:
    return subprocess.run(command, cwd=cwd, text=True, check=True, capture_output=True).stdout


def current_package(architecture: str) -> str:
    needs = output_of("apt-cache", "depends", f"linux-image-cloud-{architecture}")
    return needs.split("Depends: ")[1].split()[0]


def fetch_kernel(architecture: str) -> Path:
    """A folder with `vmlinuz` and `modules`. The package is unpacked, never installed."""
    chosen = os.environ.get("CPUSTALL_KERNEL")
    kernel = BUILD / f"guest-kernel-{chosen or architecture}"
    if kernel.exists():
        return kernel
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        try:
            output_of("apt-get", "download", chosen or current_package(architecture), cwd=work)
        except subprocess.CalledProcessError as failure:
            pytest.skip(f"cannot download Debian's kernel; try `apt-get update`: {failure.stderr}")
        package, kept = Path(work, "package"), Path(work, "kept")
        output_of("dpkg", "-x", next(Path(work).glob("*.deb")), package)
        (kept / "modules").mkdir(parents=True)
        next(package.glob("boot/vmlinuz-*")).rename(kept / "vmlinuz")
        for order, name in enumerate(MODULES):
            for module in package.rglob(f"{name}.ko*"):
                module.rename(kept / "modules" / f"{order}-{module.name}")
        kept.rename(kernel)
    return kernel


def build_initramfs(path: Path, kernel: Path, files: Iterable[str | Path]) -> None:
    """Each of `files` keeps its path, and brings the libraries that it needs."""
    root, busybox = path.with_name("root"), str(shutil.which("busybox"))
    wanted = {str(file) for file in files}
    libraries = subprocess.run(["ldd", busybox, *wanted], text=True, capture_output=True).stdout
    wanted |= set(re.findall(r"(/\S+) \(0x", libraries))
    copies = {file: file for file in wanted} | {
        "/bin/busybox": busybox, "/init": str(Path(__file__).with_name("init"))}
    for inside, outside in copies.items():
        (root / inside[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(outside, root / inside[1:])
    shutil.copytree(kernel / "modules", root / "modules")
    for name in ["proc", "sys", "dev", "tmp", "run"]:
        (root / name).mkdir(exist_ok=True)
    (root / "bin/sh").symlink_to("busybox")
    output_of("chmod", "-R", "a+rX", root)
    with open(path, "wb") as archive:
        subprocess.run([busybox, "cpio", "-o", "-H", "newc", "-R", "0:0"], cwd=root, check=True,
                       input=output_of("find", ".", cwd=str(root)).encode(), stdout=archive)
    shutil.rmtree(root)
