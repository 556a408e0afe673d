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
    try:
        yield
    finally:
        os.kill(stage.daemon.pid, signal.SIGCONT)


def install_secret(stage, name, reader=0):
    """Its names are in a debug file that only `reader` may read."""
    program = stage.install(name, scenes_program("-DLEAF=secret_name"))
    symbols = move_symbols_out(program)
    symbols.chmod(0o600)
    os.chown(symbols, reader, reader)
    return program


def start_obedient(stage, program):
    process = stage.start_with_map(PRIVATE_MAP, program, "obedient", *THEN_SLEEP)
    stage.unfinished.remove(process)
    return process


def tell(process, *orders):
    for order in orders:
        process.stdin.write(f"{order}\n".encode())
        assert process.stdout.readline() == b"done\n", order


def run_sudo_in(cgroup, process):
    """Outside the cgroup that is sampled, the exec leaves no record."""
    (cgroup.directory / "cgroup.procs").write_text(str(process.pid))
    tell(process, "user 0", "exec")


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
        process = start_obedient(stage, install_secret(stage, "climber"))
        tell(process, "user 65534", "work")
        run_sudo_in(stage.cgroup if exec_is == "recorded" else cgroup, process)
    assert_sampled_without_secrets(stage.stacks(), "climber")


def test_a_process_whose_pid_goes_to_root_does_not_get_the_rights_of_root(stage, spawn):
    with unheard(stage):
        process = stage.start_with_map(PRIVATE_MAP, *AS_NOBODY, install_secret(stage, "former"),
                                       "jit")
        stage.finish()
        reuse_pid(spawn, process, ["/bin/sleep", "600"])
    assert_sampled_without_secrets(stage.stacks(), "former")


@pytest.mark.parametrize("install", [install_secret, Stage.install], ids=["program", "map_alone"])
def test_rights_given_up_with_root_are_lost_and_sudo_does_not_restore_them(stage, cgroup, install):
    process = start_obedient(stage, install(stage, "server"))
    tell(process, "work")
    stage.settle()
    tell(process, "user 65534", "work")
    stage.settle()
    with unheard(stage):
        tell(process, "work")
        run_sudo_in(cgroup, process)
    stacks = stage.stacks().of("server")
    named = stacks.where(lambda stack: SECRETS & set(stack))
    assert named.total() >= 10 and stacks.through("[jit]").total() >= 20
    assert named == named.through("as_root", "jit", "secret_code")


def test_a_groups_names_do_not_reach_the_same_user_outside_that_group(stage):
    program = install_secret(stage, "member")
    os.chown(program.with_suffix(".symbols"), 0, 1)
    program.with_suffix(".symbols").chmod(0o640)
    stage.start(*AS_NOBODY[:-1], "--groups=1", program, "recursive", 1)
    stage.settle()
    stage.start(*AS_NOBODY, program, "plain")
    stacks = stage.stacks().of("member")
    named = stacks.through("secret_name")
    assert named.total() >= 10 and named == named.through("recurse", "secret_name"), named
    assert stacks.total() - named.total() >= 10


def test_collectds_capabilities_are_not_lent_to_other_processes_of_its_user():
    granted = "+sys_admin,+sys_ptrace,+dac_read_search"
    with Stage() as stage:
        (stage.directory / "collectd").mkdir()
        os.chown(stage.directory / "collectd", 65534, 65534)
        stage.watch(wrapper=[*AS_NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}"])
        stage.start(*AS_NOBODY, install_secret(stage, "colleague"), "plain")
        stage.start(install_secret(stage, "roots"), "plain")
        stacks = stage.stacks()
    assert_sampled_without_secrets(stacks, "colleague")
    assert_mostly(stacks.of("roots"), "main", "plain", "exported", "secret_name")


def test_root_does_not_follow_a_link_that_another_user_left_in_tmp(stage):
    (stage.directory / "secret.map").write_text(f"{JIT_RANGE} secret_code\n")
    (stage.directory / "secret.map").chmod(0o600)
    stage.start_with_map('ln -s "$PWD/secret.map" "$map" && chown -h 65534 "$map"',
                         stage.install("lured"), "jit")
    assert_mostly(stage.stacks().of("lured"), "main", "jit", "[jit]", "leaf")
