"""Go programs: names, lines and callers from the runtime's own table."""
import os
import platform
import re
import shutil
import subprocess

import pytest

from harness.command import cpustall, report_json
from harness.go_programs import (SOURCES, go_command, go_environment, go_minor_version, go_scenes,
                                 marked_line)
from harness.profiles import Stacks, read_stacks, samples_so_far, stop_and_read

STRIPPED = "-ldflags=-s -w"
BUILDS = {
    "cgo": lambda: go_scenes("cgo", cgo=True),
    "stripped-pie": lambda: go_scenes("stripped-pie", "-buildmode=pie", STRIPPED),
    "old-stripped": lambda: go_scenes("old-stripped", STRIPPED, old=True),
    # lld leaves the pointers to the table to the loader.
    "old-cgo-pie": lambda: go_scenes("old-cgo-pie", "-buildmode=pie",
                                     "-ldflags=-w -extldflags=-fuse-ld=lld", old=True, cgo=True),
}
TO_MAIN = r"^runtime\.goexit;runtime\.main;main\.main;"
TO_LEAF = r"main\.middle;main\.leaf"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64",
                            reason="stack switches are followed on x86-64 alone")


def run_scene(tmp_path, program, scene, milliseconds=150, **environment):
    saved = tmp_path / "snapshot"
    cpustall("run", "-F", 1999, "--save", saved, "--", program, scene, milliseconds,
             env=os.environ | environment)
    return saved


def assert_callers(stacks, among, expected, share=1):
    """Of the stacks that match `among`, that share match `expected`, and the rest are cut."""
    def matching(pattern):
        return lambda stack: re.search(pattern, ";".join(stack[1:]))
    chosen = stacks.where(matching(among))
    right = chosen.where(matching(expected))
    assert chosen.total() >= 20, repr(stacks)
    wrong = Stacks(chosen.whole() - right)
    assert not wrong, repr(wrong)
    assert right.total() >= share * chosen.total(), repr(chosen)


def caller_of_switch(program, name):
    """Before Go 1.21 the functions that switch stacks have no frame, which hides their caller."""
    return name if go_minor_version(program) >= 21 else r"\[unknown\]"


@pytest.mark.parametrize("build", ["cgo", pytest.param("stripped-pie"), "old-cgo-pie",
                                   pytest.param("old-stripped", marks=pytest.mark.sanitized)])
def test_a_leaf_without_a_frame_keeps_its_caller_and_inlined_calls_are_frames(build, tmp_path):
    program = BUILDS[build]()
    assert_callers(read_stacks(run_scene(tmp_path, program, "plain")), r"main\.leaf$",
                   TO_MAIN + r"main\.outer;" + TO_LEAF, share=0.95)
    saved = run_scene(tmp_path, program, "inlined")
    assert_callers(read_stacks(saved), r"main\.leaf$",
                   TO_MAIN + r"main\.host;main\.inlinedOuter;main\.inlinedInner;main\.leaf",
                   share=0.95)
    top = report_json(saved)["events"]["cpu"]["lines"][0]
    assert (top["function"], top["file"]) == ("main.leaf", str(SOURCES / "scenes.go"))


@pytest.mark.parametrize("build", ["stripped-pie", "old-stripped"])
def test_pprof_has_the_line_of_each_inlined_call(build, tmp_path):
    profile = tmp_path / "profile.pb.gz"
    cpustall("report", run_scene(tmp_path, BUILDS[build](), "inlined"), "-o", profile)
    traces = subprocess.check_output([go_command(False), "tool", "pprof", "-traces", "-lines",
                                      profile], env=go_environment(), text=True)
    source = SOURCES / "scenes.go"
    assert re.search(r"\n +".join(f"main.{name} {source}:{marked_line(source, name)}"
                                  for name in ("inlinedInner", "inlinedOuter", "host")), traces)


@on_x86
@pytest.mark.parametrize("build", ["stripped-pie", "old-stripped"])
def test_stacks_go_on_past_the_copy_and_from_the_system_and_signal_stacks(build, tmp_path):
    program = BUILDS[build]()

    def stacks(*scene, **environment):
        return read_stacks(run_scene(tmp_path, program, *scene, **environment))

    assert_callers(stacks("deep"), r"main\.leaf$",
                   TO_MAIN + r"[^;]*func1;(main\.recurse;){60}" + TO_LEAF, share=0.95)
    # The runtime lists callers for itself too, whenever it makes a thread.
    listed = stacks("system").where(lambda stack: "runtime.mcommoninit" not in stack)
    assert_callers(listed, r"runtime\.systemstack;runtime\.callers\.func1",
                   TO_MAIN + r"main\.listCallers;runtime\.Callers;"
                   + caller_of_switch(program, r"runtime\.callers") + r";runtime\.systemstack;",
                   share=0.9)
    # The runtime preempts with the same signal, which would give the handler other callers too.
    signalled = stacks("signalled", 400, GODEBUG="asyncpreemptoff=1")
    # The interrupted function has no frame, which hides its caller. The dot keeps out RawSyscall6:
    # for an instant the kernel has set the handler's address but not yet its stack, and the handler
    # then stands in Syscall6's place.
    assert_callers(signalled, r"\.Syscall6;.*runtime\.sigtramp",
                   TO_MAIN + r"main\.raiseSignals;syscall\.Tgkill;syscall\.RawSyscall;\[unknown\];"
                   r"[^;]*Syscall6;runtime\.sigreturn\w*;runtime\.sigtramp", share=0.9)
    assert_callers(stacks("clock"), r"main\.readClock|time\.now",
                   TO_MAIN + r"main\.readClock($|;(?!time\.now)|.*time\.Now;.*time\.now)",
                   share=0.8)


@on_x86
@pytest.mark.parametrize("build", ["cgo", "old-cgo-pie"])
def test_c_lies_under_its_go_caller_or_is_cut(build, tmp_path):
    program = BUILDS[build]()

    def stacks(scene):
        return read_stacks(run_scene(tmp_path, program, scene))

    assert_callers(stacks("cgo"), "c_leaf$",
                   TO_MAIN + r"main\.goCaller;main\._Cfunc_c_entry;"
                   + caller_of_switch(program, r"runtime\.cgocall")
                   + r";runtime\.asmcgocall;.*c_entry;c_leaf", share=0.95)
    assert_callers(stacks("clobbered"), "c_leaf$",
                   r"^\[cut\];runtime\.asmcgocall;.*c_without_frame_pointer;c_leaf", share=0.95)
    assert_callers(stacks("callback"), r"main\.leaf$",
                   TO_MAIN + r"main\.goCallerOfCallback;.*runtime\.cgocall;.*"
                   r"main\.calledFromC;main\.outer;" + TO_LEAF, share=0.95)


@pytest.mark.sanitized
def test_collectd_names_a_stripped_service_that_is_gone_from_the_disk(spawn, collectd, tmp_path):
    program = tmp_path / "service"
    shutil.copy(BUILDS["old-stripped"](), program)
    service = spawn([program, "inlined", 600000])
    program.unlink()
    daemon = collectd(f'Target "pid" {service.pid}\nMaxCpuPercent 100\n'
                      "<Stacks>\nFrequency 999\n</Stacks>", interval=0.5, favoured=True)
    daemon.wait_round(lambda values: any(
        name.startswith("service-main_leaf-") and percent > 80
        for name, percent in values.family("function_self", "cpu-all").items()), "the name")
    daemon.wait_until(lambda: samples_so_far(daemon) >= 100, "samples")
    assert_callers(stop_and_read(daemon), r"main\.leaf$",
                   TO_MAIN + r"main\.host;main\.inlinedOuter;main\.inlinedInner;main\.leaf",
                   share=0.95)
