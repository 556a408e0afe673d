"""A running guest, with no network, and collectd inside it."""
import contextlib
import os
import select
import shlex
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Iterable, Iterator

import pytest

from guest.image import build_initramfs, fetch_kernel, output_of
from harness.collectd import COLLECTD, STOCK_PLUGIN_DIR, TYPES_DB, Collectd
from harness.paths import PLUGIN_DIR, SYMBOLIZER, sanitizer_runtime
from harness.processes import running

CPUS = 3
LOG_PORTS = range(2, 6)
SETPRIV = "/usr/bin/setpriv"
# Neither has a PMU, so both kinds of host test the same thing.
MACHINES = {
    "amd64": ("qemu-system-x86_64", "-M", "q35", "-cpu", "qemu64,+rdtscp"),
    "arm64": ("qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72,pmu=off"),
}
# With a thread for each CPU, the guest has been seen to lock up as events open and close, which
# is when its kernel patches its own running code.
ACCELERATOR = "tcg,thread=single"
CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
END = b"\n-- exit status "


class Guest:
    def __init__(self, directory: Path, process: subprocess.Popen):
        self.directory, self.process = directory, process
        self.free_ports = list(LOG_PORTS)
        self.timeout = 120

    def console(self) -> str:
        return (self.directory / "console").read_text(errors="replace")

    def try_run(self, command: str) -> tuple[int, str]:
        """Runs a line in the guest's one shell, and returns its exit status and output."""
        line = f'{{ {command}\n}} </dev/null; echo "{END.decode()}$?"\n'
        self.process.stdin.write(line.encode())
        self.process.stdin.flush()
        return self.await_answer(command)

    def await_answer(self, command: str) -> tuple[int, str]:
        output, deadline = b"", time.monotonic() + self.timeout
        while not (END in output and output.endswith(b"\n")):
            ready, _, _ = select.select([self.process.stdout], [], [],
                                        max(deadline - time.monotonic(), 0))
            fresh = os.read(self.process.stdout.fileno(), 1 << 16) if ready else b""
            assert fresh, f"no answer to `{command}`: {output!r}\n{self.console()}"
            output += fresh
        text, _, status = output.rpartition(END)
        return int(status), text.decode(errors="replace").strip()

    def run(self, command: str) -> str:
        status, output = self.try_run(command)
        assert status == 0, f"`{command}` failed: {output}"
        return output

    def start(self, command: Iterable[Any], output: str = "/dev/null") -> int:
        return int(self.run(f"{shlex.join(map(str, command))} >{output} 2>&1 & echo $!"))

    @contextlib.contextmanager
    def running(self, command: Iterable[Any]) -> Iterator[int]:
        pid = self.start(command)
        try:
            yield pid
        finally:
            self.try_run(f"kill -9 {pid}; wait {pid}")

    def time(self) -> float:
        """The guest's wall clock, to a hundredth of a second."""
        fields = dict(line.split(":") for line in self.run("adjtimex").splitlines()
                      if "time.tv_" in line)
        seconds, microseconds = map(int, fields.values())
        return seconds + microseconds / 1e6


@contextlib.contextmanager
def boot(directory: Path, files: Iterable[str | Path], disk: Path | None = None) -> Iterator[Guest]:
    architecture = output_of("dpkg", "--print-architecture").strip() if shutil.which("dpkg") else ""
    if architecture not in MACHINES or not all(
            map(shutil.which, [MACHINES[architecture][0], "busybox"])):
        pytest.skip("needs Debian, with the packages of tests/packages/guest.txt")
    kernel = fetch_kernel(architecture)
    plugins = [f"{STOCK_PLUGIN_DIR}/{name}.so" for name in ["logfile", "write_log"]]
    # glibc loads it for collectd's pthread_exit, so ldd does not list it.
    libgcc = os.path.normpath(output_of("gcc", "-print-file-name=libgcc_s.so.1").strip())
    build_initramfs(directory / "initramfs", kernel, [
        COLLECTD, TYPES_DB, SETPRIV, *plugins, PLUGIN_DIR / "cpustall.so", SYMBOLIZER,
        libgcc, *sanitizer_runtime(), *files])
    command = [
        *MACHINES[architecture], "-accel", ACCELERATOR, "-smp", CPUS, "-m", "1024",
        "-nic", "none",
        "-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{directory}/console",
        "-kernel", kernel / "vmlinuz", "-initrd", directory / "initramfs",
        "-append", f"console={CONSOLES[architecture]} quiet panic=-1 cryptomgr.notests",
        "-device", "virtio-serial-pci",
        "-chardev", "stdio,id=shell,signal=off", "-device", "virtserialport,chardev=shell,nr=1"]
    if disk:
        command += ["-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe",
                    "-device", "nvme,drive=disk,serial=1"]
    for port in LOG_PORTS:
        command += ["-chardev", f"file,id=log{port},path={directory}/port{port}",
                    "-device", f"virtserialport,chardev=log{port},nr={port}"]
    (directory / "console").touch()
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        guest = Guest(directory, process)
        guest.await_answer("boot")
        yield guest


def as_user(uid: int, *capabilities: str) -> list[str]:
    """A command prefix that drops root and keeps these capabilities, as systemd's User= would."""
    kept = ",".join(["-all", *(f"+{name.lower().removeprefix('cap_')}" for name in capabilities)])
    return [SETPRIV, f"--reuid={uid}", f"--regid={uid}", "--clear-groups", f"--inh-caps={kept}",
            f"--ambient-caps={kept}"]


class GuestCollectd(Collectd):
    """Its log comes out through a serial port. With `plugin` None, our block is left out."""

    def __init__(self, guest: Guest, directory: Path, plugin: str | None, **options: Any):
        super().__init__(directory, plugin or "", **options)
        self.guest, self.port = guest, guest.free_ports.pop()
        text = self.config.read_text().replace(f'"{self.log_file}"', "stdout")
        if plugin is None:
            text = text[:text.index("<Plugin cpustall>")]
        guest.run(f"mkdir -p -m 777 {self.directory} && echo {shlex.quote(text)} >{self.config}")
        self.output_file.touch()
        self.trusted_until = 0.0
        self.log_file = guest.directory / f"port{self.port}"
        self._offset = self.log_file.stat().st_size

    def start(self) -> "GuestCollectd":
        self.pid = self.guest.start(self.command, f"/dev/vport0p{self.port}")
        return self

    def alive(self) -> bool:
        """Asked far more often than a slow guest can afford to answer."""
        if time.monotonic() < self.trusted_until:
            return True
        self.trusted_until = time.monotonic() + 2
        return self.guest.try_run(f"kill -0 {self.pid}")[0] == 0

    def stop(self) -> None:
        status, _ = self.guest.try_run(f"kill {self.pid} && wait {self.pid}")
        self.pid = None
        assert status == 0, self.report()

    def kill(self) -> None:
        if self.pid:
            self.guest.try_run(f"kill -9 {self.pid}; wait {self.pid}")
        self.guest.free_ports.insert(0, self.port)
