"""Python frames, on Debian's interpreter and on any other that this machine has.

Those are pyenv's, and the ones listed in CPUSTALL_PYTHONS with colons between them.
"""
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from struct import pack

import pytest

from harness.paths import CLI, SOURCE
from harness.processes import open_files, require_bpf, wait_for
from harness.profiles import CUT, Stacks, parse_folded, read_stacks
from harness.scenes import Stage

DEBIAN = "/usr/bin/python3"
SCENES = SOURCE / "tests/system/programs/python_scenes.py"
INTERPRETER = "_PyEval_EvalFrameDefault"
NO_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


def find_pythons():
    """By (major, minor, micro)."""
    paths = [*Path.home().glob(".pyenv/versions/3.1[0-9]*/bin/python3"),
             *filter(None, os.environ.get("CPUSTALL_PYTHONS", "").split(":"))]
    return {tuple(map(int, re.findall(r"\d+", subprocess.check_output([path, "-V"], text=True)))):
            str(path) for path in paths}


OTHERS = find_pythons()
KNOWN = {"py" + ".".join(map(str, version)): path for version, path in sorted(OTHERS.items())
         if (3, 11) <= version < (3, 15)}
# By the name of the process, which is that of a link to the interpreter.
ACTORS = {"debian": DEBIAN, "forked": DEBIAN, "contained": DEBIAN, **KNOWN}
CONTAINED = ["unshare", "--pid", "--fork"]


def frames(*names, file="python_scenes.py"):
    return tuple(f"{name} ({file})" for name in names)


def python_only(stacks):
    kept = Stacks()
    for stack, count in stacks.items():
        kept[(stack[0], *(frame for frame in stack[1:]
                          if frame == CUT or re.search(r" \(.*\)$", frame)))] += count
    return kept


def doctor(directory, wrapper=()):
    config = directory / "collectd.conf"
    config.write_text(f'LoadPlugin cpustall\n<Plugin cpustall>\nTarget "pid" {os.getpid()}\n'
                      '<Probe>\nEnable false\n</Probe>\n</Plugin>\n')
    return json.loads(subprocess.check_output([*wrapper, CLI, "doctor", "--json", "--config",
                                               config]))["python"]


def stacks_so_far(daemon, event="cpu"):
    snapshots = daemon.directory / "cpustall"
    daemon.wait_round()  # A flush with nothing new writes nothing.
    before = set(snapshots.glob("*.json.zst"))
    os.kill(daemon.pid, signal.SIGUSR1)
    wait_for(lambda: set(snapshots.glob("*.json.zst")) - before, "a snapshot")
    return read_stacks(snapshots, "--event", event)


@pytest.fixture(scope="module")
def played():
    """The stacks of every actor, under one collectd, by event."""
    require_bpf()
    with Stage() as stage:
        stage.watch(plugin="<Waits>\nFrequency 200\n</Waits>")
        for name, python in ACTORS.items():
            (stage.directory / name).symlink_to(python)
            stage.start(*(CONTAINED if name == "contained" else []), stage.directory / name, SCENES,
                        *(["fork"] if name == "forked" else []))
        stage.daemon.wait_until(
            lambda: {stack[0] for stack in stacks_so_far(stage.daemon).through(*frames("warm_up"))}
            >= set(ACTORS), "Python frames of every process")
        stage.finish()
        stage.daemon.wait_until(
            lambda: all(stacks.of(name).through(*frames("rest")).total()
                        for stacks in [stacks_so_far(stage.daemon, "wait")] for name in ACTORS),
            "a look at every process")
        return {"cpu": stage.stacks(),
                "wait": read_stacks(stage.daemon.directory / "cpustall", "--event", "wait")}


@pytest.fixture(params=ACTORS)
def stacks(request, played):
    return played["cpu"].of(request.param)


def assert_always(stacks, among, *expected):
    """Some stacks hold the frames `among`, and all of those hold the expected ones in a row."""
    chosen = stacks.through(*among)
    assert chosen.total() >= 10, repr(stacks)
    assert chosen.through(*expected) == chosen, repr(chosen)


def test_methods_and_nested_functions_have_qualified_names(stacks):
    path = frames("<module>", "main", "calls", "Shop.__init__", "Shop.stock",
                  "Shop.stock.<locals>.count")
    assert_always(python_only(stacks), path[-1:], *path)
    assert_always(stacks, path[-1:], "Py_BytesMain")
    assert_always(stacks, frames("größe_λ"), *frames("main", "größe_λ"))


def test_python_frames_replace_the_interpreters(stacks):
    scenes = stacks.through(*frames("main")).whole()
    assert scenes.through(INTERPRETER).total() <= 0.02 * scenes.total(), repr(scenes)
    assert scenes.through(*frames("spin")).total() >= 0.5 * scenes.total()


def test_native_frames_stand_between_and_after_python_ones(stacks):
    for frame, pattern in [(*frames("compare"), r";callback \(.*;ffi_call;.*qsort.*;compare \("),
                           ("deflate", r";packing \(.*;deflate")]:
        chosen = stacks.through(frame)
        assert chosen.total() >= 10
        others = chosen.where(lambda stack: not re.search(pattern, ";".join(stack)))
        assert not others, repr(others)


def test_threads_that_live_for_milliseconds(stacks):
    assert_always(python_only(stacks), frames("brief_thread"),
                  *frames("Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run",
                          file="threading.py"), *frames("brief_thread"))
    assert not stacks.through(*frames("brief_thread")).through(*frames("main"))


def test_generators_stand_under_what_resumed_them(stacks):
    assert_always(python_only(stacks), frames("produce"), *frames("generators", "relay", "produce"))


def test_a_reused_address_gets_the_new_name(stacks):
    for letter in "ab":
        assert_always(stacks, frames(f"after_{letter}"),
                      *frames("reuse", f"made_{letter}", f"after_{letter}"))


def test_recursion_is_exact_until_it_is_marked_as_cut(stacks):
    assert_always(stacks.whole(), frames("recurse", "spin"),
                  *frames("shallow", *["recurse"] * 101, "spin"))
    assert_always(stacks, frames(*["recurse"] * 102, "spin"), CUT, *frames("recurse"))


def test_python_callers_are_known_beyond_the_copied_stack(stacks):
    assert_always(python_only(stacks), frames("through_c", "spin"),
                  CUT, *frames("<module>", "main", "beyond_the_copy", *["through_c"] * 71, "spin"))


def test_a_name_in_an_absent_page_is_read_afterwards(stacks):
    assert_always(stacks, frames("paged_out"), *frames("absent_page", "paged_out"))
    assert not stacks.through(*frames("absent_page"), "[python]")


@pytest.mark.parametrize("name", ACTORS)
def test_wait_stacks_have_python_frames_too(played, name):
    resting = played["wait"].of(name).through(*frames("rest"))
    assert resting and resting.whole().through(*frames("<module>", "main", "rest")) == resting
    assert all("nanosleep" in ";".join(stack) for stack in resting), repr(resting)


SPIN = """
import time
def leaf():
    for _ in range(20000): pass
def middle(): leaf()
def outer(): middle()
while time.process_time() < 1: outer()
"""
CALLS = frames("<module>", "outer", "middle", "leaf", file="<string>")


def run(tmp_path, *command, options=(), wrapper=()):
    result = subprocess.run([*wrapper, CLI, "run", *options, "--format", "folded", "-o",
                             tmp_path / "folded", "--", *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return parse_folded((tmp_path / "folded").read_text()), result.stderr


@pytest.mark.sanitized
@pytest.mark.threads
def test_run_names_the_frames_of_a_commands_child(tmp_path):
    require_bpf()
    stacks, _ = run(tmp_path, "sh", "-c", '"$@"; :', "sh", DEBIAN, "-c", SPIN)
    assert_always(stacks, CALLS[-1:], *CALLS)


NAPS = """
import threading, time
def nap(): time.sleep(0.1)
def doze():
    for _ in range(20): nap()
def spin():
    while time.process_time() < 0.3: pass
spin()
threading.Thread(target=doze).start()
"""


@pytest.mark.sanitized
@pytest.mark.threads
@pytest.mark.parametrize("prefix", [[], CONTAINED], ids=["host", "contained"])
def test_sleeping_threads_have_python_frames_without_bpf(tmp_path, prefix):
    require_bpf()
    stacks, _ = run(tmp_path, *prefix, DEBIAN, "-c", NAPS, options=["--event", "wait", "-F", "99"],
                    wrapper=[] if prefix else NO_BPF)
    nap = frames("doze", "nap", file="<string>")
    assert_always(python_only(stacks), nap[-1:], *frames("Thread.run", file="threading.py"), *nap)


STUCK = """
import fcntl, time
def descend(depth):
    if depth: return descend(depth - 1)
    for lock in open("lock", "w"), open("lock"): fcntl.flock(lock, fcntl.LOCK_EX)
while time.process_time() < 1.5: pass
descend(200)
"""


def test_a_thread_that_stays_stuck_costs_no_python_frames():
    require_bpf()
    with Stage() as stage:
        stage.watch(plugin="MaxMemoryMiB 32\n<Waits>\nFrequency 1000\n</Waits>")
        stage.start(DEBIAN, "-c", STUCK, finishes=False)
        stuck = frames("descend", file="<string>")
        stage.daemon.wait_until(
            lambda: stacks_so_far(stage.daemon, "wait").through(*stuck).total() >= 2000,
            "looks at the stuck thread")
        assert stage.daemon.wait_round().family("drops")["lost_python_chains"] == 0


def test_run_inside_a_pid_namespace(tmp_path):
    require_bpf()
    stacks, _ = run(tmp_path, DEBIAN, "-c", SPIN,
                    wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    assert_always(stacks, CALLS[-1:], *CALLS)


def assert_native(stacks):
    assert stacks.through(INTERPRETER).whole().total() >= 0.8 * stacks.total() > 0, repr(stacks)
    assert python_only(stacks).frames() <= {CUT}


def test_without_the_capability_frames_are_native_and_the_remedy_is_named(tmp_path):
    require_bpf()
    stacks, messages = run(tmp_path, DEBIAN, "-c", SPIN, wrapper=NO_BPF)
    assert_native(stacks)
    assert messages.count("grant CAP_BPF") == 1
    assert doctor(tmp_path)["state"] == "working"
    found = doctor(tmp_path, wrapper=NO_BPF)
    assert found["state"] == "broken" and "grant CAP_BPF" in found["remedy"]


def test_an_unknown_version_gets_native_frames_and_one_message(tmp_path):
    """Debian's interpreter, which is made to claim that it is 3.99, twice over."""
    python = tmp_path / "python3"
    version = int(subprocess.check_output([DEBIAN, "-c", "import sys; print(sys.hexversion)"]))
    python.write_bytes(Path(DEBIAN).read_bytes().replace(pack("=Q", version),
                                                         pack("=Q", 0x036300f0)))
    python.chmod(0o755)
    stacks, messages = run(tmp_path, "sh", "-c", '"$@" & "$@"; wait', "sh", "env",
                           "PYTHONHOME=/usr", python, "-c", SPIN.replace("< 1", "< 0.7"))
    assert_native(stacks)
    assert messages.count("Python 3.99") == 1, messages


def programs_loaded_by(pid):
    return sum("bpf-prog" in name for fd, name in open_files(pid).items() if fd >= 1024)


@pytest.mark.parametrize("runtimes", [True, False])
def test_nothing_is_loaded_before_python_runs_or_with_runtimes_off(runtimes):
    require_bpf()
    with Stage() as stage:
        stage.watch(f"Runtimes {str(runtimes).lower()}", "<Waits>\nEnable false\n</Waits>")
        stage.start("sh", "-c", "head -c 20M /dev/zero | md5sum >/dev/null; echo done")
        stage.settle()
        assert programs_loaded_by(stage.daemon.pid) == 0
        stage.start(DEBIAN, SCENES, finishes=False)
        wanted = frames("warm_up") if runtimes else [INTERPRETER]
        stage.daemon.wait_until(lambda: stacks_so_far(stage.daemon).through(*wanted).total() > 50,
                                "stacks of Python")
        assert programs_loaded_by(stage.daemon.pid) == (1 if runtimes else 0)


WORKER = """
import os, time, zlib
def work():
    data = os.urandom(100_000)
    while time.process_time() < 0.6: zlib.compress(data)
def serve():
    print("ready", flush=True), input(), work(), print("done", flush=True), input()
os.wait() if os.fork() else serve()
"""


def test_a_forked_worker_has_python_frames_from_its_first_request():
    """At this rate the worker is unlikely to have been sampled before."""
    require_bpf()
    with Stage() as stage:
        stage.watch("Frequency 49", "<Waits>\nEnable false\n</Waits>")
        stage.start(DEBIAN, "-c", WORKER, gated=True)
        stage.daemon.wait_named()
        stacks = stage.stacks()
    assert_always(stacks, ["deflate"], *frames("serve", "work", file="<string>"))


@pytest.mark.parametrize("name", [name for name in KNOWN if not name.startswith("py3.11")])
def test_stacks_pass_through_the_trampolines_of_x_perf(tmp_path, name):
    script = 'echo $$ >"$0" && exec "$@"'
    try:
        stacks, _ = run(tmp_path, "sh", "-c", script, tmp_path / "pid", KNOWN[name], "-X", "perf",
                        "-c", SPIN)
    finally:
        Path(f"/tmp/perf-{(tmp_path / 'pid').read_text().strip()}.map").unlink(missing_ok=True)
    leaves = stacks.through("py::leaf:<string>")
    right = leaves.whole().where(lambda stack: re.search("py::outer.*py::middle.*py::leaf",
                                                         ";".join(stack)))
    assert right.total() >= 0.98 * leaves.total() >= 100, repr(stacks)
