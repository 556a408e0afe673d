"""The process that parses files has no privileges, and its troubles cost names but nothing else."""
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.paths import BUILD, CLI, PLUGIN_DIR, sanitizers
from harness.pmu_sim import Machine
from harness.processes import children, cpu_seconds, open_files, thread_files, wait_for
from harness.profiles import CUT
from harness.scenes import AS_NOBODY, Stage, assert_mostly, library, scenes_program

PLAIN = ("main", "plain", "exported", "leaf")
EI_PAD = 9


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage


def symbolizer_of(daemon):
    daemon.wait_round(lambda values: values.family("health").get("symbolizer") == 1)
    [pid] = children(daemon.pid)
    return pid


def test_neither_the_plugin_nor_the_command_links_a_parser():
    for file in PLUGIN_DIR / "cpustall.so", CLI:
        assert not re.findall(r"lib(?:elf|dw|lzma|unwind)\S*", subprocess.check_output(
            ["readelf", "-d", file], text=True)), file
        symbols = subprocess.check_output(["nm", file], text=True)
        assert "stacks_add" in symbols and "demangle" not in symbols


def test_it_has_a_user_of_its_own_and_no_privileges(stage):
    stage.watch()
    stage.start(stage.install("program"), "plain")
    stage.settle()
    pid = symbolizer_of(stage.daemon)
    for text in thread_files(pid, "status"):
        status = dict(re.findall(r"(\w+):\s*?(.*)", text))
        assert set(status["Uid"].split() + status["Gid"].split()) == {"65529"}
        assert not status["Groups"].strip()
        assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
        assert (int(status["NoNewPrivs"]), int(status["Seccomp"])) == (1, 2)
    limit = re.search(r"address space +(\w+)", Path(f"/proc/{pid}/limits").read_text())[1]
    assert sanitizers() or int(limit) < 512 << 20
    names = open_files(pid).values()
    assert str(stage.directory / "program") in names
    assert not [name for name in names if "perf_event" in name or "collectd.log" in name]


def test_a_file_is_open_once_whoever_maps_it_and_whenever(stage):
    program = stage.install("shared")
    stage.start(program, "plain", gated=True)
    stage.watch()
    stage.settle()
    stage.start(program, "plain")
    stage.start(*AS_NOBODY, program, "plain")
    stage.settle()
    names = [Path(name).name for name in open_files(symbolizer_of(stage.daemon)).values()]
    assert (names.count("shared"), names.count("libc.so.6")) == (1, 1)


def test_a_mount_is_not_kept_busy_once_its_programs_have_ended(stage):
    stage.watch()
    pid = symbolizer_of(stage.daemon)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as mount:
        program = shutil.copy(scenes_program(), f"{mount}/visitor")
        process = stage.start(program, "plain")
        stage.settle()
        assert program in open_files(pid).values()
        process.kill()
        process.wait()
        wait_for(lambda: program not in open_files(pid).values(), "the file to be closed")
    assert_mostly(stage.stacks().of("visitor"), *PLAIN)


@pytest.mark.sanitized
@pytest.mark.threads
@pytest.mark.parametrize("how, told", [(signal.SIGKILL, "died"), (signal.SIGSTOP, "hung")])
def test_killing_or_wedging_it_loses_no_sample_and_no_counter(stage, how, told):
    machine = Machine(stage.directory / "machine", "spr", cpus=2)
    stage.watch(**machine.options())
    first = symbolizer_of(stage.daemon)
    os.kill(first, how)
    victim = stage.start(*machine.confine(["env", "STACK_SCENES_BURN_MS=500",
                                           stage.install("victim"), "plain"]))
    stage.daemon.wait_until(lambda: stage.daemon.messages(f"cpustall-symbolizer {told}"), "the log")
    assert symbolizer_of(stage.daemon) != first
    stage.start(stage.install("later"), "plain")
    stacks = stage.stacks()
    rounds = stage.daemon.rounds()
    assert 0 in [values.family("health").get("symbolizer") for values in rounds]
    assert all(values.family("health")["counters"] == 1 and values.family("events")
               for values in rounds[1:])
    drops = rounds[-1].family("drops")
    assert (drops["lost_samples"], drops["folded_stacks"]) == (0, 0)
    assert stacks.of("victim").total() == pytest.approx(999 * cpu_seconds(victim.pid), rel=0.1)
    assert_mostly(stacks.of("later"), *PLAIN)
    if how == signal.SIGKILL:
        assert_mostly(stacks.of("victim"), *PLAIN)


def marked(stage, name, mark):
    program = stage.install(name)
    with open(program, "r+b") as elf:
        elf.seek(EI_PAD)
        elf.write(mark)
    return program


def watch_with_faulty_symbolizer(stage):
    shutil.copy(PLUGIN_DIR / "cpustall.so", stage.directory)
    shutil.copy(BUILD / "tests/stacks/faulty-symbolizer", stage.directory / "cpustall-symbolizer")
    stage.watch(plugin="Debug true", plugin_dir=stage.directory)


def keep_busy(stage, program):
    return stage.start("nice", "env", "STACK_SCENES_BURN_MS=600000", program, "plain",
                       finishes=False)


def is_named(values, process):
    return any(name.startswith(f"{process}-leaf-")
               for name in values.family("function_self", "cpu-all"))


@pytest.mark.sanitized
def test_a_file_that_crashes_it_is_not_tried_again_at_once(stage):
    watch_with_faulty_symbolizer(stage)
    keep_busy(stage, marked(stage, "crasher", b"C"))
    stage.start(marked(stage, "babbler", b"B"), "plain")
    stage.daemon.wait_until(lambda: stage.daemon.messages("crasher: it made the symbolizer crash"),
                            "the debug log")
    stage.daemon.wait_round(lambda values: any(
        name.startswith("crasher-") for name in values.family("function_self", "cpu-all")))
    survivor = symbolizer_of(stage.daemon)
    stage.start(stage.install("bystander"), "plain")
    for _ in range(6):  # longer than the pause before rows are asked for again
        stage.daemon.wait_round()
    assert children(stage.daemon.pid) == [survivor]
    stacks = stage.stacks()
    assert_mostly(stacks.of("bystander"), *PLAIN)
    for process in "crasher", "babbler":
        assert stacks.of(process).through(CUT, process).total() >= 10
        assert "leaf" not in stacks.of(process).frames()


@pytest.mark.threads
def test_a_file_that_hangs_delays_no_other(stage):
    watch_with_faulty_symbolizer(stage)
    pid = symbolizer_of(stage.daemon)
    stage.start(marked(stage, "hanger", b"H"), "plain")
    stage.daemon.wait_round(lambda values: values.family("health")["file_wait_seconds"] > 0.2)
    keep_busy(stage, stage.install("bystander"))
    stage.daemon.wait_round(lambda values: is_named(values, "bystander"), "the bystander's names")
    assert children(stage.daemon.pid) == [pid]


def test_the_debug_log_says_which_file_was_unreadable_and_why(stage):
    stage.watch(plugin="Debug true")
    program = stage.install("run_only")
    program.chmod(0o711)
    stage.start(*AS_NOBODY, program, "plain")
    stage.settle()
    [message] = stage.daemon.messages("stacks: cannot read")
    assert f"{program}: the process's user may not read it" in message


def test_the_command_has_a_debug_log_too(stage):
    program = stage.install("doomed")
    command = ["run", "-o", "/dev/null", "sh", "-c",
               'kill -STOP $PPID; STACK_SCENES_EXIT=1 "$0" plain; rm "$0"; kill -CONT $PPID',
               program]
    logs = []
    for options in [], ["--debug"]:
        stage.install("doomed")
        logs.append(subprocess.run([CLI, *options, *command], stderr=subprocess.PIPE, text=True,
                                   check=True).stderr)
    assert [f"cannot read {program}: No such file" in log for log in logs] == [False, True]


def test_a_library_that_is_rewritten_in_place_gives_none_of_its_new_names(stage):
    """Without a build-id and of the same size, so that only its time shows the change."""
    flags = ["-Wl,--build-id=none"]
    shared = stage.install("libchanging.so", library("aaaaa", *flags))
    command = [CLI, "run", "--format", "folded", "sh", "-c",
               f'STACK_SCENES_EXIT=1 "$0" libraries {shared} {shared} && sleep 0.3 && '
               f'cat {library("bbbbb", *flags)} >{shared}', scenes_program()]
    folded = subprocess.check_output(command, text=True)
    assert ";leaf" in folded and "bbbbb" not in folded
