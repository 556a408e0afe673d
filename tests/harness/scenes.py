"""Runs programs with call stacks of a known shape in a cgroup that one collectd samples."""
import contextlib
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from harness.collectd import Collectd
from harness.processes import Cgroup, running
from harness.profiles import stop_and_read
from harness.programs import compile_program

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
AS_A_CHILD = ["sh", "-c", 'STACK_SCENES_EXIT=1 "$@" && echo done && exec sleep 600', "sh"]
# What a perf map says of the "jit" scene's code.
JIT_RANGE = "200000000 1000"


def scenes_program(*flags):
    return compile_program("stack_scenes.c", "-g0", *flags)


def library(inner, *flags):
    return compile_program("stack_library.c", "-shared", "-fPIC", f"-DINNER={inner}", *flags,
                           name=f"lib{inner}.so")


def run(*command):
    subprocess.run([str(word) for word in command], check=True, stderr=subprocess.DEVNULL)


def move_symbols_out(program):
    symbols = program.with_suffix(".symbols")
    run("objcopy", "--only-keep-debug", program, symbols)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", program)
    return symbols


def add_symbols(program, count, name_size=24):
    """Out of order. The longer tables go at the end of the file."""
    elf = bytearray(program.read_bytes())
    headers = range(int.from_bytes(elf[40:48], "little"), len(elf), 64)
    symbols = next(at for at in headers if elf[at + 4:at + 8] == b"\2\0\0\0")
    names = headers[int.from_bytes(elf[symbols + 40:symbols + 44], "little")]

    def extend(header, more):
        offset, size = struct.unpack_from("<QQ", elf, header + 24)
        struct.pack_into("<QQ", elf, header + 24, len(elf), size + len(more))
        elf.extend(elf[offset:offset + size] + more)
        elf.extend(bytes(-len(elf) % 8))
        return size
    first = extend(names, b"".join(b"added_%0*d\0" % (name_size - 7, n) for n in range(count)))
    extend(symbols, b"".join(struct.pack("<IBBHQQ", first + name_size * n, 0x12, 0, 1,
                                         2**32 + 16 * (n * 7919 % count), 16)
                             for n in range(count)))
    program.write_bytes(elf)
    return program


def with_map(prepare):
    """`prepare` is shell code that makes "$map", the perf map of the command that follows."""
    return ["sh", "-c", f'map=/tmp/perf-$$.map && {prepare} && exec "$@"', "sh"]


class Stage(contextlib.ExitStack):
    """Each program gets a name of its own, by which its stacks are told from the others'."""

    def __enter__(self):
        super().__enter__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.directory.chmod(0o755)
        self.cgroup = self.enter_context(Cgroup())
        self.unfinished = []
        return self

    def install(self, name, program=None):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(program or scenes_program(), path))

    def start(self, *command, gated=False, finishes=True):
        gate = {"STACK_SCENES_GATE": "1"} if gated else {}
        process = self.enter_context(running(
            self.cgroup.wrap(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            cwd=self.directory, env={**os.environ, **gate}))
        if gated:
            assert process.stdout.readline() == b"ready\n"
        if finishes:
            self.unfinished.append(process)
        return process

    def start_with_map(self, prepare, *command):
        process = self.start(*with_map(prepare), *command)
        self.callback(Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        return process

    def watch(self, stacks="", plugin="", **options):
        self.daemon = self.enter_context(Collectd(self.directory / "collectd", f"""
            Target "cgroup" "{self.cgroup.path}"
            MaxCpuPercent 100
            {plugin}
            <Stacks>
              Frequency 999
              {stacks}
            </Stacks>""", interval=0.5, favoured=True, **options))
        self.daemon.wait_round(lambda values: values.family("health").get("stacks") == 1)

    def finish(self):
        """Lets every program run to its end."""
        for process in self.unfinished:
            process.stdin.write(b"\n")
        for process in self.unfinished:
            assert process.stdout.readline() == b"done\n", process.args
        self.unfinished = []

    def settle(self):
        """Also waits until their samples have been named."""
        self.finish()
        return self.daemon.wait_named()

    def stacks(self, *options):
        self.finish()
        return stop_and_read(self.daemon, *options)


def assert_mostly(stacks, *frames, share=0.6):
    """The rest is the program's start, and the kernel's work on its behalf."""
    found = stacks.through(*frames).whole().total()
    assert found >= 10 and found >= share * stacks.total(), f"not {frames}:\n{stacks!r}"
