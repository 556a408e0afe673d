"""A sample gets the rights of the user who ran that code, whatever became of its process since."""
import contextlib
import os
import signal

import pytest

from harness.programs import reuse_pid
from harness.scenes import (AS_A_CHILD, AS_NOBODY, JIT_RANGE, Stage, assert_mostly,
                            move_symbols_out, scenes_program, with_map)

pytestmark = pytest.mark.sanitized

PRIVATE_MAP = f'umask 077 && echo "{JIT_RANGE} secret_code" >"$map"'
SECRETS = {"secret_name", "secret_code"}
THEN_SLEEP = ["sh", "-c", "echo done && exec sleep 600"]


@pytest.fixture
def stage():
    with Stage() as stage:
        stage.watch()
        yield stage


@contextlib.contextmanager
def unheard(stage):
    """collectd reads the samples only afterwards, as it may for up to a second at any time."""
    os.kill(stage.daemon.pid, signal.SIGSTOP)
    yield
    os.kill(stage.daemon.pid, signal.SIGCONT)


def install_secret(stage, name, reader=0):
    """Its names are in a debug file that only `reader` may read."""
    program = stage.install(name, scenes_program("-DLEAF=secret_name"))
    symbols = move_symbols_out(program)
    symbols.chmod(0o600)
    os.chown(symbols, reader, reader)
    return program


def assert_sampled_without_secrets(stacks, *processes):
    for process in processes:
        assert stacks.of(process).total() >= 10, process
        assert not stacks.of(process).frames() & SECRETS, process


def test_a_living_process_gets_names_from_its_users_private_files(stage):
    stage.start_with_map(PRIVATE_MAP, install_secret(stage, "roots"), "jit")
    stage.start_with_map(f'{PRIVATE_MAP} && chown 65534 "$map"', *AS_NOBODY,
                         install_secret(stage, "nobodys", reader=65534), "jit")
    stacks = stage.stacks()
    for process in "roots", "nobodys":
        assert_mostly(stacks.of(process), "main", "jit", "secret_code", "secret_name")
    assert "[jit]" not in stacks.frames()


def test_a_process_that_has_gone_does_not_get_the_rights_of_its_parent(stage):
    """Each parent is root, as sshd or cron is."""
    stage.install("run_only", scenes_program("-DLEAF=secret_name")).chmod(0o711)
    install_secret(stage, "debug_secret")
    move_symbols_out(stage.install("debug_public"))
    stage.install("private/roots_own").parent.chmod(0o700)
    with unheard(stage):
        for name in "run_only", "debug_secret", "debug_public":
            stage.start(*AS_A_CHILD, *AS_NOBODY, f"./{name}", "plain")
        stage.start(*AS_A_CHILD, "private/roots_own", "plain")
        stage.start(*AS_A_CHILD, *with_map(f'{PRIVATE_MAP} && echo "$map" >made'),
                    *AS_NOBODY, stage.install("map_secret"), "jit")
        stage.finish()
        stage.callback(os.unlink, (stage.directory / "made").read_text().strip())
    stacks = stage.stacks()
    assert_sampled_without_secrets(stacks, "run_only", "debug_secret", "map_secret")
    for process in "debug_public", "roots_own":
        assert_mostly(stacks.of(process), "main", "plain", "exported", "leaf")


@pytest.mark.parametrize("exec_is", ["recorded", "out_of_sight"])
def test_a_process_that_then_runs_sudo_does_not_get_the_rights_of_root(stage, cgroup, exec_is):
    with unheard(stage):
        process = stage.start_with_map(PRIVATE_MAP, install_secret(stage, "climber"), "gains_root",
                                       *THEN_SLEEP)
        assert process.stdout.readline() == b"ready\n"
        if exec_is == "out_of_sight":
            (cgroup.directory / "cgroup.procs").write_text(str(process.pid))
        stage.finish()
    assert_sampled_without_secrets(stage.stacks(), "climber")


def test_a_process_whose_pid_goes_to_root_does_not_get_the_rights_of_root(stage, spawn):
    with unheard(stage):
        process = stage.start_with_map(PRIVATE_MAP, *AS_NOBODY, install_secret(stage, "former"),
                                       "jit")
        stage.finish()
        reuse_pid(spawn, process, ["/bin/sleep", "600"])
    assert_sampled_without_secrets(stage.stacks(), "former")


def test_a_process_that_gives_up_root_loses_its_rights(stage):
    process = stage.start_with_map(PRIVATE_MAP, install_secret(stage, "server"), "gives_up_root")
    assert process.stdout.readline() == b"ready\n"
    stage.daemon.wait_round()
    stage.daemon.wait_round()
    stacks = stage.stacks().of("server")
    assert stacks.through("as_root", "secret_name").total() >= 10
    assert stacks.through("[jit]").total() >= 10
    assert not stacks.frames() & {"as_nobody", "secret_code"}


def test_root_does_not_follow_a_link_that_another_user_left_in_tmp(stage):
    (stage.directory / "secret.map").write_text(f"{JIT_RANGE} secret_code\n")
    (stage.directory / "secret.map").chmod(0o600)
    stage.start_with_map('ln -s "$PWD/secret.map" "$map" && chown -h 65534 "$map"',
                         stage.install("lured"), "jit")
    assert_mostly(stage.stacks().of("lured"), "main", "jit", "[jit]", "leaf")
