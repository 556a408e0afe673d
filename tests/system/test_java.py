"""Java frames, read from real JVMs that were given no flag for it."""
import json
import platform
import re
import subprocess
from itertools import product
from pathlib import Path

import pytest

from harness.command import cpustall
from harness.java import is_java_method, java, jdk
from harness.processes import open_files, wait_for
from harness.paths import sanitizers
from harness.profiles import parse_folded, read_stacks, samples_so_far, stop_and_read

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="Java is read on x86-64")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

# Who calls whom in Relay.java.
CALLERS = {
    "Relay.lap": "Relay.race",
    "Relay.leg": "Relay.lap",
    "Relay$First.pass": "Relay.leg",
    "Relay$Second.pass": "Relay.leg",
    "Relay$Third.pass": "Relay.leg",
    "Relay.manyArguments": "Relay$First.pass",
    "Relay.finish": "Relay.manyArguments",
    "Relay.copy": "Relay$Second.pass",
    "Relay$$Lambda.applyAsLong": "Relay$Third.pass",
    "Relay.locked": "Relay$$Lambda.applyAsLong",
    "Relay.throughHandle": "Relay.leg",
    "Relay.fail": "Relay.leg",
    "Relay.callNative": "Relay.leg",
}
# The JVM records inlining only at calls and safepoints, so these two stay calls.
LEAVES = ["-XX:CompileCommand=dontinline,Relay::finish",
          "-XX:CompileCommand=dontinline,Relay::locked"]
MODES = {
    "inlined": [*LEAVES, "-XX:CompileCommand=inline,Relay::manyArguments"],
    "interpreted": ["-Xint"],
    "c1": [*LEAVES, "-XX:TieredStopAtLevel=3"],
    "not-inlined": ["-XX:-Inline"],
    "mixed": [*LEAVES, "-XX:CompileCommand=exclude,Relay*::pass",
              "-XX:CompileCommand=exclude,Relay::finish"],
}


def run(command, tmp_path, frequency=2999):
    output = tmp_path / "stacks.folded"
    cpustall("run", "--frequency", frequency, "--format", "folded", "--output", output, "--",
             *command)
    return parse_folded(output.read_text())


def watch(collectd, process, stacks=""):
    """Samples wait while a JVM is read for the first time. The default memory holds only a third of
    a second of them at 999 Hz, and ThreadSanitizer's build cannot keep up with that rate."""
    frequency = 199 if "thread" in sanitizers() else 999
    return collectd(f"""
        Target "pid" {process.pid}
        MaxCpuPercent 100
        MaxMemoryMiB 2048
        <Stacks>
          Frequency {frequency}
          {stacks}
        </Stacks>""", interval=0.25, favoured=True)


def wait_for_function(daemon, pattern):
    return daemon.wait_round(lambda values: any(
        re.search(pattern, name) for name in values.family("function_total", "cpu-all")), pattern)


def breaks_the_order(stack):
    ours = [frame for frame in stack[1:] if frame.startswith("Relay")]
    return any(CALLERS.get(callee, caller) != caller for caller, callee in zip(ours, ours[1:]))


def assert_relay_is_true(stacks):
    racing = stacks.where(lambda stack: "Relay.lap" in stack or stack[-1] in CALLERS)
    assert racing.total() > 300, stacks
    assert not racing.where(breaks_the_order)
    unnamed = stacks.where(lambda stack: "[jit]" in stack)
    whole = racing.whole().through("Relay.race")
    assert whole.total() > 0.98 * (racing.total() + unnamed.total()), racing - whole + unnamed
    return whole


@x86_only
@pytest.mark.parametrize("version, mode", [*product([17], MODES),
                                           *product([21, 25], ["inlined", "mixed"])])
def test_every_call_is_in_its_place(version, mode, tmp_path):
    whole = assert_relay_is_true(run(java(version, *MODES[mode], "Relay", 0.5), tmp_path))
    assert whole.through("Relay.main", "Relay.race").total() == whole.total()
    assert whole.through("JavaMain").total() == whole.total() or version != 17
    assert whole.through("Relay$Third.pass", "Relay$$Lambda.applyAsLong", "Relay.locked")
    assert whole.through("Relay$First.pass", "Relay.manyArguments", "Relay.finish")


@x86_only
def test_a_method_keeps_its_name_in_the_entry_barrier(tmp_path):
    """After each full collection, every compiled method's first call goes through the barrier."""
    collecting = ["-XX:+UseG1GC", "-Xmx16m", "-XX:G1PeriodicGCInterval=1",
                  "-XX:-G1PeriodicGCInvokesConcurrent"]
    stacks = run(java(21, *MODES["mixed"], "-XX:TieredStopAtLevel=1", *collecting, "Relay", 3),
                 tmp_path)
    in_barrier = stacks.through("BarrierSetNMethod::nmethod_stub_entry_barrier")
    assert in_barrier.total() >= 20, stacks
    assert not in_barrier.where(breaks_the_order)


@x86_only
def test_a_virtual_thread_shows_on_its_carrier(tmp_path):
    """Warming up leaves a dozen samples unnamed, which would be 2% of half a second's."""
    whole = assert_relay_is_true(run(java(21, "Relay", 1.5, "virtual"), tmp_path))
    assert whole.through("java.util.concurrent.ForkJoinWorkerThread.run").total() == whole.total()


@x86_only
@pytest.mark.sanitized
@pytest.mark.threads
def test_a_running_jvm_is_named_in_collectd(spawn, collectd):
    process = spawn(java(17, "Relay", 600))
    daemon = watch(collectd, process)
    wait_for_function(daemon, r"-Relay_")
    daemon.wait_until(lambda: samples_so_far(daemon) > 1500, "samples")
    whole = assert_relay_is_true(stop_and_read(daemon))
    native_call = whole.through("Relay.callNative", "java.io.File.lastModified")
    assert any(frame.startswith("Java_java_io_") for frame in native_call.frames()), native_call


@x86_only
def test_javac_has_whole_stacks_in_its_first_seconds(tmp_path):
    sources = sorted(Path(__file__).parent.glob("programs/*.java"))
    stacks = run([jdk(17) / "bin/javac", "-d", tmp_path, *sources], tmp_path, frequency=999)
    in_javac = stacks.where(
        lambda stack: any(frame.startswith("com.sun.tools.javac.") for frame in stack))
    assert in_javac.total() > 100, stacks
    assert in_javac.through("com.sun.tools.javac.Main.main").total() > 0.8 * in_javac.total()
    # Java calls the JVM to load a class, and the JVM calls Java.
    assert in_javac.whole().through("JavaCalls::call_virtual"), in_javac


@x86_only
@pytest.mark.parametrize("version", [17, 21])
def test_a_class_does_not_get_the_name_of_the_one_unloaded_before(version, spawn, collectd):
    process = spawn(java(version, "-XX:CompileCommand=dontinline,*::applyAsLong",
                         "-XX:+UseSerialGC", "Turnover"), **PIPES)
    daemon = watch(collectd, process)
    for name in "Odd", "Evn", "Odd":
        process.stdin.write(b"<")
        wait_for_function(daemon, f"-Turnover_{name}_applyAsLong-")
        process.stdin.write(b">")
        daemon.wait_round(lambda values: not any(
            "Turnover" in series for series in values.family("function_total", "cpu-all")))
    stacks = stop_and_read(daemon)
    assert not stacks.through("Turnover.odd").through("Turnover$Evn.applyAsLong")
    assert not stacks.through("Turnover.evn").through("Turnover$Odd.applyAsLong")


@x86_only
@pytest.mark.parametrize("version, flags", [
    (17, ["-Xint"]),
    (17, ["-Xcomp", "-XX:TieredStopAtLevel=1"]),
    (21, ["-Xcomp", "-XX:-TieredCompilation"])], ids=["interpreted", "c1", "c2"])
def test_a_wait_is_laid_to_the_method_that_waits(version, flags, tmp_path):
    snapshot = tmp_path / "waits.snapshot"
    compiled = [f"-XX:CompileCommand=compileonly,{methods}"
                for methods in ("Blocked::*", "*Unsafe::park", "*::read0")]
    cpustall("run", "--event", "wait", "--frequency", 199, "--save", snapshot, "--",
             *java(version, *flags, *compiled, "Blocked", 0.7))
    stacks = read_stacks(snapshot, "--event", "wait")
    report = json.loads(cpustall("report", snapshot, "--event", "wait", "--format", "json").stdout)
    waiters = {row["function"] for row in report["events"]["wait"]["self"]}
    for method, root, inner in [
            ("Blocked.enterMonitor", "java.lang.Thread.run", "[lock]"),
            ("Blocked.takeLock", "java.lang.Thread.run", "jdk.internal.misc.Unsafe.park"),
            ("Blocked.readPipe", "java.lang.Thread.run", "sun.nio.ch.SourceChannelImpl.read"),
            ("Blocked.sleepHoldingBoth", "Blocked.main", "java.lang.Thread.sleep")]:
        found = stacks.through(method)
        assert found.through(inner), stacks
        assert found.whole().through(root) == found
        assert method in waiters


def assert_only_native_frames(daemon):
    wait_for_function(daemon, "-_jit_-")
    daemon.wait_round()
    assert not [frame for frame in stop_and_read(daemon).frames() if is_java_method(frame)]


def test_runtimes_false_leaves_memory_alone(spawn, collectd):
    daemon = watch(collectd, spawn(java(17, "Relay", 600)), "Runtimes false")
    wait_for_function(daemon, "-_jit_-")
    assert not [name for name in open_files(daemon.pid).values() if name.endswith("/mem")]
    assert_only_native_frames(daemon)


@x86_only
def test_without_the_right_to_read_the_log_names_the_capability(spawn, collectd, cgroup):
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"\nMaxCpuPercent 100', interval=0.25,
                      wrapper=["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"])
    daemon.wait_round()
    spawn(cgroup.wrap(java(17, "Relay", 600)))
    daemon.wait_until(lambda: daemon.messages("Java frames"), "the notice")
    assert_only_native_frames(daemon)
    message, = daemon.messages("Java frames")
    assert "CAP_SYS_PTRACE" in message


def set_version(process, version):
    """Overwrites the number in the JVM's memory."""
    maps = Path(f"/proc/{process.pid}/maps")
    start, library = wait_for(lambda: re.search(r"^(\w+)-.* (/\S+/libjvm.so)$", maps.read_text(),
                                                re.M), "libjvm.so").groups()
    symbol = re.search(r"^(\w+) . _ZN19Abstract_VM_Version17_vm_major_versionE$",
                       subprocess.run(["nm", library], capture_output=True, text=True).stdout, re.M)
    if not symbol:
        pytest.skip("needs a libjvm.so with its symbols")
    with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(start, 16) + int(symbol[1], 16))
        memory.write(version.to_bytes(4, "little"))


def test_an_unknown_jvm_keeps_native_frames_and_is_logged_once(spawn, collectd):
    process = spawn(java(17, "Turnover"), **PIPES)
    set_version(process, 99)
    process.stdin.write(b"<")
    daemon = watch(collectd, process)
    assert_only_native_frames(daemon)
    message, = daemon.messages("Java frames")
    assert ("99" if platform.machine() == "x86_64" else "x86-64") in message
