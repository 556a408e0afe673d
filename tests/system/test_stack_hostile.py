"""Files that a monitored user controls cost a short stack and a count, and leak nothing."""
import os
import signal
import threading

import pytest

from harness.profiles import CUT
from harness.scenes import (AS_A_CHILD, AS_NOBODY, JIT_RANGE, Stage, add_symbols, assert_mostly,
                            library, move_symbols_out, run, scenes_program)

pytestmark = pytest.mark.sanitized

RULES = {
    # DW_CFA_def_cfa_expression: DW_OP_skip -3
    "looping": "0x0f,3,0x2f,0xfd,0xff",
    # DW_CFA_def_cfa_expression: (1 << 63) / -1
    "dividing": "0x0f,7,0x31,0x08,63,0x24,0x09,0xff,0x1b",
    # DW_CFA_undefined for register 100,000,000
    "huge_register": "0x07,0x80,0xc2,0xd7,0x2f",
    # DW_CFA_def_cfa_offset 0: its caller's frame is its own
    "standing_still": "0x0e,0",
}
BAD_MAPS = {
    "fifo": 'mkfifo "$map"',
    "device": 'ln -s /dev/zero "$map"',
    "linked": 'ln -s "$PWD/secret.map" "$map"',
    "hidden": 'ln -s "$PWD/private/open.map" "$map"',
    "planted": 'cp private/open.map "$map" && chown 1 "$map"',
}
TABLES = ["absent", "cut_off", "corrupt"]


def damage_table(program, how):
    section = program.with_suffix(".eh_frame")
    run("objcopy", "--dump-section", f".eh_frame={section}", program)
    table = section.read_bytes()
    damaged = {"absent": bytes(len(table)),
               "cut_off": table[:30].ljust(len(table), b"\xff"),
               "corrupt": bytes(byte ^ 0x5a for byte in table)}[how]
    program.write_bytes(program.read_bytes().replace(table, damaged))
    return program


def start_secrets(stage):
    (stage.directory / "private").mkdir(mode=0o700)
    for name, mode in ("secret.map", 0o600), ("private/open.map", 0o644):
        (stage.directory / name).write_text(f"{JIT_RANGE} secret_name\n")
        (stage.directory / name).chmod(mode)
    for name, prepare in BAD_MAPS.items():
        stage.start_with_map(prepare, *AS_NOBODY, stage.install(name), "jit")
    stage.start_with_map(f'echo "{JIT_RANGE} own_name" >"$map" && chown 65534 "$map"', *AS_NOBODY,
                         stage.install("honest"), "jit")

    # Root runs it too, so its names are in memory.
    program = stage.install("run_only", scenes_program("-DLEAF=secret_name"))
    program.chmod(0o711)
    stage.start(program, "recursive", 1)
    stage.start(*AS_NOBODY, program, "threads")

    for name in "debug_secret", "debug_fifo":
        program = stage.install(name, scenes_program("-DLEAF=secret_name"))
        symbols = move_symbols_out(program)
        symbols.chmod(0o600)
        if name == "debug_fifo":
            symbols.unlink()
            os.mkfifo(symbols)
        stage.start(*AS_NOBODY, program, "plain")


def keep_truncating(paths, stop):
    contents = {path: path.read_bytes() for path in paths}
    while not stop.wait(0.001):
        for path, whole in contents.items():
            path.write_bytes(whole)
            os.truncate(path, int.from_bytes(os.urandom(4), "little") % len(whole))


def start_truncated(stage):
    """A running program cannot be truncated, but its debug file and its perf map can, and so can
    a library, which the program survives as long as it stays in its own code."""
    program = stage.install("truncated")
    symbols, names = move_symbols_out(program), program.with_suffix(".map")
    names.write_text(f"{JIT_RANGE} shrinking\n" * 20000)
    stop = threading.Event()
    thread = threading.Thread(target=keep_truncating, args=([symbols, names], stop))
    thread.start()
    stage.callback(thread.join)
    stage.callback(stop.set)
    stage.start_with_map(f'ln -s {names} "$map"', program, "jit")

    shared = stage.install("libshrunk.so", library("first"))
    user = stage.start("env", "STACK_SCENES_BURN_MS=600000", stage.install("shrunk"), "libraries",
                       shared, finishes=False)
    stage.daemon.wait_round(lambda values: any(
        "__first__" in name for name in values.family("stack", "cpu-all")))
    os.truncate(shared, 100)
    stage.daemon.wait_round()
    user.kill()


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        stage.watch(plugin="MaxMemoryMiB 32")
        start_truncated(stage)
        for name, rule in RULES.items():
            stage.start(stage.install(name, scenes_program(f'-DHOSTILE_RULE="{rule}"')), "hostile")
        for how in TABLES:
            stage.start(damage_table(stage.install(how), how), "plain")
        stage.start(add_symbols(stage.install("million", scenes_program("-rdynamic")), 10**6),
                    "plain")
        start_secrets(stage)
        stage.start(stage.install("bystander"), "plain")
        stage.result = stage.stacks()
    return stage


@pytest.mark.parametrize("process", [*RULES, *TABLES])
def test_a_bad_unwind_table_gives_a_short_stack(stage, process):
    in_leaf = stage.result.of(process).through("leaf")
    assert in_leaf.total() >= 10
    assert {stack[1] for stack in in_leaf} == {CUT}, in_leaf
    assert max(stack.index("leaf") for stack in in_leaf) <= 4, in_leaf


def test_a_million_symbols_leave_the_exported_ones(stage):
    assert_mostly(stage.result.of("million"), "exported")
    for values in stage.daemon.rounds():
        assert values.family("health")["memory_bytes"] < 32 << 20


@pytest.mark.parametrize("process", BAD_MAPS)
def test_a_perf_map_that_is_not_the_owners_to_read_gives_no_names(stage, process):
    assert_mostly(stage.result.of(process), "main", "jit", "[jit]", "leaf")


def test_the_owners_own_perf_map_is_read(stage):
    assert_mostly(stage.result.of("honest"), "main", "jit", "own_name", "leaf")


def test_no_name_leaks_from_a_file_that_the_owner_cannot_read(stage):
    for process in "debug_secret", "debug_fifo":
        assert stage.result.of(process).whole().total() >= 10
    assert stage.result.of("run_only").through("run_only").total() >= 10
    named = stage.result.through("secret_name")
    assert named.total() >= 10 and named == named.through("recurse", "secret_name"), named


def test_a_program_swapped_for_something_else_gives_a_short_stack():
    """Its process has gone, so its path is all that there is to go by."""
    swaps = {"fifo": os.mkfifo, "device": lambda path: path.symlink_to("/dev/zero"),
             "linked": lambda path: path.symlink_to("secret")}
    with Stage() as stage:
        stage.install("secret", scenes_program("-DLEAF=secret_name")).chmod(0o600)
        stage.watch()
        os.kill(stage.daemon.pid, signal.SIGSTOP)
        for name in swaps:
            stage.start(*AS_A_CHILD, *AS_NOBODY, stage.install(name), "plain")
        stage.finish()
        for name, swap in swaps.items():
            (stage.directory / name).unlink()
            swap(stage.directory / name)
        os.kill(stage.daemon.pid, signal.SIGCONT)
        stacks = stage.stacks()
    for name in swaps:
        assert stacks.of(name).through(CUT, name).total() >= 10
    assert not stacks.frames() & {"leaf", "secret_name"}
    assert stage.daemon.rounds()[-1].family("drops")["unreadable_files"] >= len(swaps)


def test_files_truncated_under_us_do_no_harm(stage):
    assert stage.result.of("truncated").whole().total() >= 10
    assert_mostly(stage.result.of("shrunk"), "enter", "first", "leaf", share=0.9)


def test_the_damage_is_counted_and_others_are_unharmed(stage):
    drops = stage.daemon.rounds()[-1].family("drops")
    refused_rules, damaged_tables, million, run_only = 3, 2, 1, 1
    assert drops["unreadable_files"] >= (refused_rules + damaged_tables + million + run_only
                                         + len(BAD_MAPS))
    assert drops["truncated_stacks"] >= 10 * len([*RULES, *TABLES])
    assert_mostly(stage.result.of("bystander"), "main", "plain", "exported", "leaf")
