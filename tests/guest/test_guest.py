"""What must not be done to a shared machine: hotplug, sysctls, the clock, host-wide sampling."""
import base64
import contextlib
import re
from pathlib import Path

import pytest

from guest.qemu import CPUS, SETPRIV, GuestCollectd, as_user, boot
from harness.command import report_folded, share
from harness.processes import wait_for
from harness.programs import compile_program

PARANOID = "kernel.perf_event_paranoid"
AGENT, CUSTOMER = 900, 1000
LAST_CPU = CPUS - 1
LEAST_CAPABILITIES = ["CAP_PERFMON", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_SYSLOG",
                      "CAP_CHECKPOINT_RESTORE"]
PYTHON = Path("/usr/bin/python3").resolve()
# All that it needs to start, with -S.
PYTHON_FILES = [PYTHON, *(f"/usr/lib/{PYTHON.name}/{module}.py" for module in [
    "os", "encodings/__init__", "encodings/aliases", "encodings/utf_8"])]
# The emulated CPU is slow, so the default budget would thin out the samples.
PLAIN = 'ProfileDir ""\n<Probe>\nEnable false\n</Probe>\nMaxCpuPercent 100\n'
# Here collectd's own functions would otherwise crowd out the workload's.
EVERY_NAME = "<Stacks>\nTop 50\nMaxNewNamesPerDay 10000\n</Stacks>\n"
FEW_NAMES = "<Stacks>\nTop 1\n</Stacks>\n"


@pytest.fixture(scope="module")
def metronome():
    return compile_program("metronome.c")


@pytest.fixture(scope="module")
def lock_memory():
    return compile_program("lock_memory.c")


@pytest.fixture(scope="module")
def booted(tmp_path_factory, metronome, lock_memory):
    files = [metronome, lock_memory, *PYTHON_FILES]
    with boot(tmp_path_factory.mktemp("guest"), files) as guest:
        assert guest.run(f"sysctl -n {PARANOID}") == "3", "Debian's default"
        yield guest


@pytest.fixture
def guest(booted):
    booted.run(f"sysctl -w {PARANOID}=3; echo 1 >/sys/devices/system/cpu/cpu{LAST_CPU}/online")
    # Reading it takes seconds here, so only the test of kernel names does.
    booted.run("grep -q kallsyms /proc/mounts || mount --bind /dev/null /proc/kallsyms")
    return booted


@pytest.fixture
def start(guest, tmp_path_factory):
    return lambda plugin, **options: GuestCollectd(guest, tmp_path_factory.mktemp("collectd"),
                                                   plugin, **options)


def share_of(values, function, family="function_self", scope="all"):
    return sum(share for name, share in values.family(family, f"cpu-{scope}").items()
               if name.startswith(f"metronome-{function}-"))


def working(values):
    health = values.family("health")
    return health.get("counters") == health.get("stacks") == 1


def page_faults(guest):
    return int(guest.run("grep pgfault /proc/vmstat").split()[1])


def test_loadplugin_alone_measures_the_host(guest, start, metronome, tmp_path):
    with guest.running([*as_user(CUSTOMER), metronome]), start(None) as daemon:
        values = daemon.wait_round(lambda values: share_of(values, "beat") and working(values),
                                   "a named function")
        assert values.family("events")["context_switches"] > 0
        assert not values.instances("topdown") and not values.instances("memload")
        # An emulated CPU has no cache to miss, so the probe may rightly decline.
        daemon.wait_round(lambda values: values.instances("probe") or
                          daemon.messages("probe not available"), "the probe")
        # A starved emulator can truly take seconds over the start.
        assert daemon.messages("not working") == daemon.messages("thread does not answer")
        assert not daemon.messages("[error]")
    # At the one sample a second that the default budget can leave here, callers may get no series.
    for name in guest.run(f"ls {daemon.directory}/cpustall").split():
        (tmp_path / name).write_bytes(
            base64.b64decode(guest.run(f"base64 {daemon.directory}/cpustall/{name}")))
    assert share(report_folded(tmp_path), "main", "beat") > 0


def test_the_least_capabilities_name_everything(guest, start, metronome):
    """Another user's program, with a C library that was private and is now deleted."""
    guest.run(f"sysctl -w {PARANOID}=2; umount /proc/kallsyms; mkdir -m 700 /home")
    guest.run(f"cp /lib/*/libc.so.6 /home; chown -R {CUSTOMER} /home")
    with guest.running([*as_user(CUSTOMER), "/bin/env", "LD_LIBRARY_PATH=/home", metronome]) as pid:
        wait_for(lambda: "/home/libc" in guest.run(f"cat /proc/{pid}/maps"), "the program")
        guest.run("rm -r /home")
        with start(PLAIN + EVERY_NAME + f'Target "pid" {pid}',
                   wrapper=as_user(AGENT, *LEAST_CAPABILITIES)) as daemon:
            daemon.wait_round(lambda values: any(
                name.startswith("metronome-_start__")
                for name in values.family("stack", "cpu-all")), "stacks through the library")
            daemon.wait_round(lambda values: any(
                re.match(r"metronome-(do_syscall_64|el0_svc)-", name)
                for name in values.family("function_total", "cpu-all")), "kernel names")
            daemon.wait_round(lambda values: any(
                name.startswith("metronome-main-")
                for name in values.family("function_total", "wait-all")), "wait stacks")


def test_the_least_capabilities_copy_python_frames_on_the_whole_host(guest, start):
    """This kernel's verifier has to accept the BPF program too."""
    guest.run(f"sysctl -w {PARANOID}=2")
    guest.run(r"printf 'def whirl():\n  while True: pass\nwhirl()\n' >/tmp/whirl.py")
    with (guest.running([*as_user(CUSTOMER), PYTHON, "-S", "-X", "utf8", "/tmp/whirl.py"]),
          start(PLAIN + EVERY_NAME,
                wrapper=as_user(AGENT, *LEAST_CAPABILITIES, "CAP_BPF")) as daemon):
        daemon.wait_round(lambda values: any(
            "-whirl" in name for name in values.family("function_self", "cpu-all")), "its name")


def test_cgroups_on_a_pure_v2_host(guest, start, metronome):
    guest.run("cd /sys/fs/cgroup && mkdir -p shop shop/db shop/idle && cd /")
    inside = ["sh", "-c", f"echo $$ >/sys/fs/cgroup/shop/db/cgroup.procs && exec {metronome}"]
    with guest.running(inside), start(PLAIN + 'Target "cgroup" "shop"\nCgroup "shop/*"') as daemon:
        def scope(values, name):
            return next((scope for scope in values.instances("events") if name in scope), None)

        values = daemon.wait_round(
            lambda values: share_of(values, "beat", scope=scope(values, "shop_db")) > 0,
            "the cgroup's stacks")
        assert values.family("events", scope(values, "shop_db"))["page_faults"] > 0
        assert values.family("events", scope(values, "shop_idle"))["page_faults"] == 0

        assert values.family("pressure", scope(values, "shop_idle"))["cpu_some"] == 0
        guest.run("echo +cpu >/sys/fs/cgroup/cgroup.subtree_control")
        guest.run("echo 1000 100000 >/sys/fs/cgroup/shop/cpu.max")
        daemon.wait_round(lambda values: values.family("pressure", scope(values, "shop_db"))
                          .get("throttled", 0) > 50, "throttling by the quota above")


def two_intervals_after(daemon, when):
    """Counted in time, since a starved guest reads late and then twice in a row."""
    def enough():
        rounds = [values for values in daemon.rounds() if values.time > when]
        slowest = max((values.family("health")["read_ms"] / 1000 for values in rounds), default=0)
        for count, values in enumerate(rounds[1:-1], 2):
            if values.time > rounds[0].time + 0.8 and values.time > when + 1 + 2 * slowest:
                return rounds[:count]
        return None
    return daemon.wait_until(enough, "two more intervals")


def test_counting_and_sampling_resume_after_hotplug(guest, start, metronome):
    online = f"/sys/devices/system/cpu/cpu{LAST_CPU}/online"
    pinned = ["taskset", "-c", LAST_CPU, metronome]

    def faults(values):
        return values.family("events", f"cpu-{LAST_CPU}").get("page_faults")

    at_start = page_faults(guest)
    with start(PLAIN + EVERY_NAME + "ReportByCpu true") as daemon:
        with guest.running(pinned):
            daemon.wait_round(lambda values: share_of(values, "beat") and faults(values), "stacks")
        for stays_away in [True, False]:
            if stays_away:
                guest.run(f"echo 0 >{online}")
                assert working(daemon.wait_round(lambda values: faults(values) is None, "a gap"))
            guest.run(f"echo 0 >{online}; echo 1 >{online}")
            with guest.running(pinned) as pid:
                wait_for(lambda: guest.run(f"cat /proc/{pid}/comm") == "metronome", "the program")
                returned = guest.time()
                first, *later = two_intervals_after(daemon, returned)
            before = max(faults(values) or 0 for values in daemon.rounds()
                         if values.time <= first.time)
            assert faults(later[-1]) > before and working(later[-1])
            # The program has ended, but its samples may still be waiting for its files to be read.
            daemon.wait_until(lambda: any(share_of(values, "beat") for values in daemon.rounds()
                                          if values.time > first.time), "its samples")
        series = [faults(values) for values in daemon.rounds() if faults(values)]
        assert series == sorted(series)
        # No spike: never more than the kernel itself has counted.
        assert daemon.rounds()[-1].family("events")["page_faults"] <= page_faults(guest) - at_start


def start_as(start, *capabilities):
    return start(PLAIN + FEW_NAMES, interval=0.5, wrapper=as_user(AGENT, *capabilities))


def complaints_about_events(daemon):
    """Waits need other rights than perf events do."""
    return [line for line in daemon.messages("not working") if "waits not working" not in line]


def refusal(daemon, level):
    """The remedies in the daemon's complaint: a capability, and a value for the sysctl."""
    values = daemon.wait_round()
    assert (values.family("health")["counters"], values.family("health")["stacks"]) == (0, 0)
    assert not values.instances("events")
    complaints = complaints_about_events(daemon)
    assert complaints and all(f"{PARANOID} = {level} " in line for line in complaints)
    remedy, = {re.search(rf"grant (CAP_\w+), or run `(sysctl {PARANOID}=\S+)`", line).groups()
               for line in complaints}
    return remedy


def measures(daemon):
    return daemon.wait_round(
        lambda values: working(values) and values.family("events").get("context_switches") and
        values.family("stack", "cpu-all", "count").get("samples"), "counts and samples")


@pytest.mark.parametrize("level, held", [(4, []), (3, []), (3, ["CAP_PERFMON"]), (2, []), (1, [])])
def test_a_refusal_gives_the_level_and_both_its_remedies_work(guest, start, metronome, level, held):
    guest.run(f"sysctl -w {PARANOID}={level}")
    with guest.running([metronome]), start_as(start, *held) as refused:
        capability, command = refusal(refused, level)
        with start_as(start, *held, capability) as granted:
            measures(granted)
        guest.run(command.replace("sysctl", "sysctl -w"))
        measures(refused)


@pytest.mark.parametrize("level", [0, -1])
def test_low_levels_need_no_capability(guest, start, metronome, level):
    guest.run(f"sysctl -w {PARANOID}={level}")
    with guest.running([metronome]), start_as(start) as daemon:
        measures(daemon)
        assert not complaints_about_events(daemon)


def test_a_user_measures_a_process_of_their_own_once_the_remedy_is_applied(guest, start, metronome):
    with contextlib.ExitStack() as stack:
        pid = stack.enter_context(guest.running([*as_user(AGENT), metronome]))
        daemon = stack.enter_context(start(PLAIN + f'Target "pid" {pid}', interval=0.5,
                                           wrapper=as_user(AGENT)))
        _, command = refusal(daemon, 3)
        assert command.endswith("=2")
        guest.run(command.replace("sysctl", "sysctl -w"))
        daemon.wait_round(lambda values: share_of(values, "beat") > 0 and working(values), "stacks")
        assert daemon.messages("user mode only")


def test_a_stepped_clock_changes_no_value(guest, start, metronome):
    at_start = page_faults(guest)
    with guest.running([metronome]), start(EVERY_NAME + "MaxCpuPercent 100") as daemon:
        daemon.wait_round(lambda values: share_of(values, "beat"), "named stacks")
        started, first = float(guest.run("cut -d' ' -f1 /proc/uptime")), len(daemon.rounds())
        # collectd itself waits out a step back, so that one is short.
        for step in [86400, -2]:
            guest.run(f"date -s @$(($(date +%s) + {step}))")
            seen = len(daemon.rounds())
            daemon.wait_until(lambda: len(daemon.rounds()) >= seen + 2, "intervals after the step")
        rounds = daemon.rounds()[first:]
        elapsed = float(guest.run("cut -d' ' -f1 /proc/uptime")) - started + 3
    assert max(b.time - a.time for a, b in zip(rounds, rounds[1:])) > 86000
    faults = [values.family("events", "all").get("page_faults") for values in rounds]
    assert faults == sorted(faults) and faults[-1] <= page_faults(guest) - at_start
    seconds = sum(values.family("stack", "cpu-all", "count").get("weight", 0) for values in rounds)
    assert 0 < seconds <= CPUS * elapsed
    for values in rounds:
        health = values.family("health")
        assert working(values) and health["cpu_percent"] > 0.01
        assert health["read_ms"] < 1000 * elapsed


def test_the_rings_leave_roots_locked_memory_to_others(guest, start, lock_memory):
    """io_uring shares the account only on kernels such as 6.1.170; perf's rings do on all."""
    victim = f"{SETPRIV} --bounding-set=-ipc_lock --inh-caps=-ipc_lock {lock_memory}"
    assert guest.run(victim).split() == ["perf:", "Success", "io_uring:", "Success"]
    with start(PLAIN + FEW_NAMES) as daemon:
        daemon.wait_until(lambda: daemon.messages("sampling cpu-clock"), "the rings")
        assert guest.run(victim).split() == ["perf:", "Success", "io_uring:", "Success"]
