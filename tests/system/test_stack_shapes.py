"""Stacks of known shapes come out whole, in order and under their own names."""
import os
import platform
import shutil
import subprocess

import pytest

from harness.profiles import CUT
from harness.programs import compile_program
from harness.scenes import JIT_RANGE, Stage, assert_mostly, library, run, scenes_program

pytestmark = pytest.mark.sanitized

PLAIN = ("main", "plain", "exported", "leaf")
LAYOUTS = {f"{linker}_{kind}": [f"-fuse-ld={linker}", *flags]
           for linker in ("bfd", "lld", "mold")
           for kind, flags in (("pie", ["-pie"]), ("fixed", ["-no-pie"]))}
IN_NAMESPACE = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"']


def other_program():
    return scenes_program("-DLEAF=other_leaf")


def static_program():
    return scenes_program("-static", "-Wl,--no-eh-frame-hdr")


def stripped(stage, name, *flags):
    program = stage.install(name, scenes_program(*flags))
    run("objcopy", "--only-keep-debug", program, f"{program}.symbols")
    run("strip", program)
    return program


def start_shapes(stage):
    for scene in ("vdso", "kernel", "signalled", "realigned", "threads", "ends_in_a_call",
                  "mangled_cplus", "fiber"):
        stage.start(stage.install(scene), scene)
    stage.start(stage.install("stubs", compile_program("plt_stub.c")))
    stage.start(stage.install("shallow"), "recursive", 5)
    stage.start(stage.install("deep"), "recursive", 100)
    stage.start(stage.install("a_name_longer_than_the_kernel_keeps"), "plain")
    (stage.directory / "alias").symlink_to(stage.install("aliased"))
    stage.start(stage.directory / "alias", "plain")
    stage.start(stage.install("static", static_program()), "signalled")
    stage.start(stage.install("storm"), "storm", library("first"), library("second"))
    stage.start(stage.install("parent"), "forks", stage.install("execed", other_program()), "plain")
    for name, flags in LAYOUTS.items():
        stage.start(stage.install(name, scenes_program(*flags)), "libraries",
                    library("first", flags[0]), library("second", flags[0]))
    stage.start("sh", "-c", 'for i in $(seq 12); do "$0" brief; done; echo done; exec sleep 600',
                stage.install("brief"))


def start_other_tables(stage):
    stage.start(stage.install("debug_frame", compile_program(
        "stack_scenes.c", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")), "plain")
    for name, flags in ("musl", []), ("musl_static", ["-static"]):
        program = stage.install(name, compile_program("stack_scenes.c", "-g0", *flags,
                                                      compiler="musl-gcc"))
        stage.start(program, "plain")
        stage.start(program, "threads")


def start_copied_text(stage, when):
    stage.start(stage.install(f"copied_{when}", compile_program("copied_text.c")), gated=True)


def start_symbol_sources(stage):
    stage.start(stripped(stage, "dynsym", "-rdynamic"), "plain")

    program = stripped(stage, "debuglink", "-Wl,--build-id=none")
    run("objcopy", f"--add-gnu-debuglink={program}.symbols", program)
    stage.start(program, "plain")

    program = stripped(stage, "wrong_link", "-Wl,--build-id=none")
    run("objcopy", f"--add-gnu-debuglink={program}.symbols", program)
    shutil.copy(other_program(), f"{program}.symbols")
    stage.start(program, "plain")

    program = stripped(stage, "debugdata", "-rdynamic")
    run("xz", f"{program}.symbols")
    run("objcopy", "--add-section", f".gnu_debugdata={program}.symbols.xz", program)
    stage.start(program, "plain")

    program = stripped(stage, "build_id", "-Wl,--build-id=0x" + "5c" * 20)
    stage.install(f"debug/.build-id/5c/{'5c' * 19}.debug", f"{program}.symbols")
    os.makedirs("/usr/lib/debug", exist_ok=True)
    stage.start(*IN_NAMESPACE, stage.directory / "debug", "/usr/lib/debug", program, "plain")

    program = stage.install("no_sections")
    with open(program, "r+b") as elf:
        elf.seek(40)
        elf.write(bytes(8))  # e_shoff
        elf.seek(60)
        elf.write(bytes(4))  # e_shnum and e_shstrndx
    stage.start(program, "plain")


def start_containers(stage):
    outside = stage.install("outside/twin")
    stage.start(outside, "plain")
    stage.start(*IN_NAMESPACE, stage.install("inside/twin", other_program()).parent, outside.parent,
                outside, "plain")
    root = stage.install("root/boxed_jit", static_program()).parent
    (root / "tmp").mkdir()
    (root / "tmp/perf-1.map").write_text(f"{JIT_RANGE} stale\n{JIT_RANGE} compiled in a box\n")
    stage.start("unshare", "--pid", "--fork", f"--root={root}", "/boxed_jit", "jit")


def start_then_change(stage, when):
    for change in "deleted", "replaced":
        program = stage.install(f"{change}_{when}")
        stage.start(program, "plain", gated=True)
        program.unlink()
        if change == "replaced":
            shutil.copy(other_program(), program)


def start_32_bit(stage):
    if platform.machine() == "x86_64":
        program = stage.install("narrow", compile_program(
            "stack_32bit.c", "-m32", "-nostdlib", "-static", "-fno-pie", "-ffreestanding"))
        try:
            subprocess.run([program], timeout=0.01, stdout=subprocess.DEVNULL)
        except subprocess.TimeoutExpired:
            stage.start(program)
        except OSError:
            pass  # This kernel runs no 32-bit programs.


@pytest.fixture(scope="module")
def stacks():
    with Stage() as stage:
        start_then_change(stage, "early")
        stage.start(stage.install("early_parent"), "forks", gated=True)
        start_copied_text(stage, "early")
        stage.watch()
        start_copied_text(stage, "late")
        rewritten = stage.install("rewritten")
        first_run = stage.start(rewritten, "plain")
        start_then_change(stage, "late")
        for start in (start_shapes, start_other_tables, start_symbol_sources, start_containers,
                      start_32_bit):
            start(stage)
        stage.settle()
        first_run.kill()
        first_run.wait()
        shutil.copyfile(other_program(), rewritten)
        stage.start(rewritten, "plain")
        return stage.stacks()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_linker_gives_the_same_frames_through_reloaded_libraries(stacks, layout):
    for name in "first", "second":
        under = stacks.of(layout).through("main", "libraries", f"{name}_library")
        assert_mostly(under, "enter", name, "leaf")
        assert {stack[1] for stack in under} == {"_start"}
        assert not under.frames() & {"first", "second"} - {name}


def test_a_storm_of_dlopen_and_malloc_is_followed_without_a_signal(stacks):
    assert_mostly(stacks.of("storm"), "main", "storm", share=0.9)


def test_the_vdso_unwinds_to_its_caller(stacks):
    inside = stacks.of("vdso").where(lambda stack: "clock_gettime" in stack[:-1])
    assert_mostly(inside, "main", "vdso", share=0.95)
    assert inside.total() > stacks.of("vdso").total() / 2


def test_kernel_frames_stand_on_the_user_frames(stacks):
    in_read = stacks.of("kernel").through("vfs_read")
    assert_mostly(in_read, "main", "kernel", share=0.95)
    assert all(stack.index("main") < stack.index("vfs_read") for stack in in_read.through("main"))


@pytest.mark.parametrize("process", ["signalled", "static"])
def test_a_signal_handler_leads_back_to_the_interrupted_code(stacks, process):
    assert_mostly(stacks.of(process).through("handler", "leaf"), "main", "signalled", share=0.95)


def test_debug_frame_serves_where_there_is_no_eh_frame(stacks):
    assert_mostly(stacks.of("debug_frame"), *PLAIN)


@pytest.mark.parametrize("process", ["musl", "musl_static"])
def test_musl_stacks_that_reach_their_start_are_whole(stacks, process):
    assert_mostly(stacks.of(process).through("plain"), *PLAIN, share=0.95)
    assert_mostly(stacks.of(process).through("thread_body"), "thread_body", "leaf", share=0.95)


def test_a_fiber_that_reaches_its_start_is_whole(stacks):
    assert_mostly(stacks.of("fiber"), "fiber_body", "leaf")


def test_a_plt_stub_has_a_name_and_a_caller(stacks):
    stub = "pthread_getconcurrency@plt"
    in_stub = stacks.of("stubs").through(stub)
    assert in_stub.total() >= 10, stacks.of("stubs")
    assert in_stub == in_stub.whole().through("main", stub)


@pytest.mark.parametrize("when", ["early", "late"])
def test_code_that_was_copied_onto_other_pages_keeps_its_names(stacks, when):
    assert_mostly(stacks.of(f"copied_{when}"), "main", "outer", "leaf")


def test_a_realigned_stack(stacks):
    assert_mostly(stacks.of("realigned"), "main", "realigned", "leaf")


def test_a_call_that_ends_its_function_belongs_to_that_function(stacks):
    assert_mostly(stacks.of("ends_in_a_call"), "main", "ends_in_a_call", "never_returns", "leaf")


def test_threads_go_by_the_name_of_their_program(stacks):
    assert_mostly(stacks.of("threads"), "thread_body", "leaf")
    assert not {"a thread", "main thread", "renamed"} & {stack[0] for stack in stacks}


def test_a_program_keeps_the_whole_name_that_it_was_started_by(stacks):
    assert_mostly(stacks.of("a_name_longer_than_the_kernel_keeps"), *PLAIN)
    assert_mostly(stacks.of("alias"), *PLAIN)


@pytest.mark.parametrize("parent", ["parent", "early_parent"])
def test_a_child_has_the_mappings_of_its_parent(stacks, parent):
    assert_mostly(stacks.of(parent), "main", "forks", "in_child", "leaf")


def test_exec_brings_a_new_name_and_new_mappings(stacks):
    assert_mostly(stacks.of("execed"), "main", "plain", "exported", "other_leaf")


def test_processes_that_end_before_their_samples_are_read(stacks):
    assert_mostly(stacks.of("brief"), "main", "brief", "leaf", share=0.5)


def test_recursion_keeps_every_frame(stacks):
    assert_mostly(stacks.of("shallow"), "recursive", *["recurse"] * 6, "leaf")


def test_a_stack_deeper_than_the_copy_is_marked_as_cut(stacks):
    deep = stacks.of("deep").through("recurse", "leaf")
    assert deep.total() >= 10 and {stack[1] for stack in deep} == {CUT}
    assert "main" not in deep.frames()


def test_cplus_and_rust_names_are_demangled(stacks):
    assert_mostly(stacks.of("mangled_cplus"), "main", "shop::Cart<int>::total", "shop::cart::total",
                  "shop::order::submit", "leaf")


@pytest.mark.parametrize("process", ["debuglink", "debugdata", "build_id"])
def test_a_stripped_program_is_named_from_its_debug_symbols(stacks, process):
    assert_mostly(stacks.of(process), *PLAIN)


def test_a_function_without_a_symbol_is_named_by_its_start_not_by_a_neighbour(stacks):
    listing = subprocess.check_output(["nm", scenes_program("-rdynamic")], text=True).splitlines()
    start = {line.split()[-1]: f"dynsym+0x{line.split()[0].lstrip('0')}" for line in listing}
    assert_mostly(stacks.of("dynsym"), "main", start["plain"], "exported", start["leaf"])


@pytest.mark.parametrize("process", ["wrong_link", "no_sections"])
def test_without_symbols_stacks_are_still_whole(stacks, process):
    ours = stacks.of(process).where(lambda stack: stack[-1].startswith(f"{process}+0x"))
    assert ours.whole().total() >= 10, stacks.of(process)
    assert not stacks.of(process).frames() & {"leaf", "other_leaf"}


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_running_program_keeps_its_names_when_its_file_changes(stacks, change, when):
    assert_mostly(stacks.of(f"{change}_{when}"), *PLAIN)
    assert "other_leaf" not in stacks.of(f"{change}_{when}").frames()
    assert not any("(deleted)" in name for stack in stacks for name in stack)


@pytest.mark.parametrize("process", ["twin", "rewritten"])
def test_two_programs_at_one_path_each_have_their_own_names(stacks, process):
    for leaf in "leaf", "other_leaf":
        assert_mostly(stacks.of(process), "main", "plain", "exported", leaf, share=0.2)


def test_a_perf_map_inside_a_container(stacks):
    assert_mostly(stacks.of("boxed_jit"), "main", "jit", "compiled in a box", "leaf")


def test_a_32_bit_process_has_its_leaf_and_no_callers(stacks):
    if not stacks.of("narrow"):
        pytest.skip("this machine runs no 32-bit x86 programs")
    in_leaf = stacks.of("narrow").through("narrow_leaf")
    assert in_leaf.total() >= 10
    assert {stack[:3] for stack in in_leaf} == {("narrow", CUT, "narrow_leaf")}
