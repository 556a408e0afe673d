"""Compiles the workloads that tests profile."""
import hashlib
import os
import subprocess

import pytest

from harness.paths import BUILD, SOURCE


def compile_program(source, *flags, name=None, compiler="gcc"):
    """Builds a file of tests/system/programs, or an absolute path, once for each set of flags."""
    source = SOURCE / "tests/system/programs" / source
    command = [compiler, "-O2", "-g", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread",
               str(source), *map(str, flags)]
    digest = hashlib.sha256(repr(command).encode() + source.read_bytes()).hexdigest()[:16]
    program = BUILD / "programs" / digest / (name or source.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        partial = program.with_name(f"{program.name}.{os.getpid()}")
        subprocess.run([*command, "-o", partial], check=True)
        try:
            os.link(partial, program)  # Never replaces one that a parallel test is running.
        except FileExistsError:
            pass
        partial.unlink()
    return program


def sample_workload():
    """Spends 60%, 30% and 10% of its time in three functions, until it is killed."""
    return compile_program(SOURCE / "packaging/sample-workload.c", name="sample_workload")


def reuse_pid(spawn, old, command, wrap=list):
    """Ends the process `old`, and starts `command` under its pid."""
    old.kill()
    old.wait()
    parent = spawn(wrap([compile_program("with_pid.c"), old.pid, *command]), stdout=subprocess.PIPE)
    if not parent.stdout.readline():
        pytest.skip("needs clone3 with a chosen pid")
