"""The simulator's fidelity, as judged by a client that we did not write: Debian's perf."""
import errno
import json
import re
import subprocess
from collections import Counter

import pytest

from harness.paths import recorded
from harness.pmu_figures import Load, golden_cove_loads, lulesh_loads, published_topdown
from harness.pmu_models import MODELS, Guest
from harness.pmu_sim import Machine
from harness.processes import running, wait_for
from harness.programs import sample_workload

TYPE_SOFTWARE = 1
LEVEL_1 = ["retiring", "bad-spec", "fe-bound", "be-bound"]
METRICS = ",".join(f"cpu/topdown-{name}/" for name in LEVEL_1)
LOADS = "cpu/event=0xcd,umask=1,ldlat={},period=1000/"
AUXILIARY = "cpu/event=3,umask=0x82/"


def perf(machine, *arguments):
    return subprocess.run(machine.command(["perf", *arguments], sanitized=False), text=True,
                          capture_output=True, stdin=subprocess.DEVNULL, timeout=60)


def stat(machine, events, *, where=("-a",)):
    """(count, percent of the time running) for each event; a count may be perf's remark."""
    result = perf(machine, "stat", "-x;", *where, "-e", events, "sleep", "0.02")
    rows = [line.split(";") for line in result.stderr.splitlines() if line.count(";") >= 4]
    assert rows, result.stderr
    return [(int(row[0]) if row[0].isdigit() else row[0], float(row[4])) for row in rows]


def refusals(machine):
    return {-call.result for call in machine.calls("open")
            if call.result < 0 and call.type != TYPE_SOFTWARE}


def branch_events(count):
    return ",".join(f"r{umask:x}c4" for umask in range(1, count + 1))


def record(machine, events, *options, samples):
    """Records until so many samples were played, and returns the file."""
    output = machine.directory / "perf.data"
    command = ["perf", "record", "-o", output, "-e", events, "-a", "-d", "-W", "--sample-cpu",
               "--synth=no", "--no-buildid", "--no-bpf-event", *options, "cat"]
    with running(machine.command(command, sanitized=False), stdin=subprocess.PIPE) as process:
        wait_for(lambda: process.poll() is not None or machine.samples_played() >= samples,
                 "the samples")
        process.stdin.close()
        assert process.wait(60) == 0
    return output


def script(path, fields):
    return subprocess.run(["perf", "script", "-i", path, "-F", fields], text=True, check=True,
                          capture_output=True).stdout.splitlines()


@pytest.mark.parametrize("model, name", [("spr", "spr-sched-host"), ("icx", "icl-syswide")])
def test_perf_reads_a_published_topdown_group(tmp_path, model, name):
    machine, row = Machine(tmp_path, model), published_topdown(name)
    machine.set_topdown(row)
    (slots, running_percent), *metrics = stat(machine, f"{{cpu/slots/,{METRICS}}}")
    assert running_percent == 100
    for metric, (count, _) in zip(LEVEL_1, metrics, strict=True):
        expected = int(row[metric.replace("-", "_")]) / int(row["slots"])
        assert count / slots == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model, options, events, error", [
    ("spr", {}, "{cycles,r8000}", errno.EINVAL),
    ("spr", {}, "r8200", errno.EINVAL),
    ("spr", {}, "{r400,r1008200}", errno.EINVAL),
    ("icx", {}, "{r400,r8400}", errno.EINVAL),
    ("spr", {"guest": True}, "r400", errno.EINVAL),
    ("spr", {}, f"{{{branch_events(9)}}}", errno.EINVAL),
    ("icx", {}, "{r480,r483,r187,r2ab,r1e6}", errno.EINVAL),
    ("spr", {}, "{cpu/config=0x40ad,config1=7/,cpu/config=0x1c6,config1=0x11/}", errno.EINVAL),
    ("spr", {"guest": True}, "cpu/config=0x40ad,config1=7/", errno.ENXIO),
    ("spr", {"guest": Guest(counters=4)}, f"{{{branch_events(5)}}}", errno.EINVAL),
    ("none", {}, "cycles", errno.ENOENT),
])
def test_perf_is_refused_what_the_kernel_refuses(tmp_path, model, options, events, error):
    machine = Machine(tmp_path, model, cpus=1, **options)
    assert stat(machine, events)[-1][0] == "<not supported>"
    assert refusals(machine) == {error}


@pytest.mark.parametrize("model, options, events, error", [
    ("spr", {}, LOADS.format(30) + "pp", errno.ENODATA),
    ("spr", {}, f"{{{AUXILIARY},{LOADS.format(30)}ppp}}", errno.EINVAL),
    ("icx", {"guest": True}, "cpu/config=0x1cd,period=1000/pp", errno.EOPNOTSUPP),
    ("icx", {"guest": Guest(pebs=True)}, LOADS.format(30) + "pp", errno.ENXIO),
])
def test_perf_is_refused_a_wrong_load_sampler(tmp_path, model, options, events, error):
    machine = Machine(tmp_path, model, cpus=1, **options)
    result = perf(machine, "record", "-o", tmp_path / "perf.data", "-a", "-d", "-e", events, "true")
    assert result.returncode != 0
    assert refusals(machine) == {error}


def test_groups_rotate_when_counters_are_short(tmp_path):
    machine = Machine(tmp_path, "spr", cpus=1)
    for count, held, expected in [(8, 0, 100), (16, 0, 50), (16, 4, 25)]:
        machine.hold_counters(held)
        percents = sorted(percent for _, percent in stat(machine, branch_events(count)))
        assert percents[count // 2] == pytest.approx(expected, abs=10)


@pytest.mark.parametrize("watchdog", [True, False])
def test_a_group_that_needs_the_watchdogs_counter_opens_but_never_runs(tmp_path, watchdog):
    machine = Machine(tmp_path, "icx", cpus=1, watchdog=watchdog)
    count, percent = stat(machine, f"{{cycles,{branch_events(8)}}}")[0]
    assert (count == "<not counted>", percent) == (watchdog, 0 if watchdog else 100)
    assert not refusals(machine)


def test_a_cgroup_shares_the_one_slots_counter_with_the_host(tmp_path, cgroup):
    machine = Machine(tmp_path, "spr", cpus=1)
    machine.set_busy(0.5, cgroup=cgroup.path)
    result = perf(machine, "stat", "-x;", "-a", "-e", "r400,r400", "-G", f"{cgroup.path},",
                  "sleep", "0.5")
    inside, host = (float(line.split(";")[-3]) for line in result.stderr.splitlines())
    assert inside == pytest.approx(50, abs=10) and host == pytest.approx(75, abs=10)


def test_idle_time_adds_running_time_but_no_counts(tmp_path, cgroup):
    machine = Machine(tmp_path, "spr", cpus=1)
    machine.set_busy(0.2)
    result = perf(machine, "stat", "-x;", "-a", "-e", "r400,r400", "-G", f"{cgroup.path},",
                  "sleep", "0.5")
    count, _, _, _, running_ns, percent = result.stderr.splitlines()[1].split(";")[:6]
    assert float(percent) == pytest.approx(90, abs=3)
    # It counted for half of the busy time, and perf scales that up by the running time.
    assert int(count) / int(running_ns) == pytest.approx(6 * 2.5 * 0.1 / 0.9**2, rel=0.1)


def test_a_threads_group_displaces_a_cpus_only_when_pinned(tmp_path):
    def opened_by(name, events, where):
        other = Machine(tmp_path / name, "spr", cpus=2)
        stat(other, events, where=where)
        return [call for call in other.calls("open") if call.config == 0x400][-2 if where else -1:]

    machine = Machine(tmp_path / "beside a CPU's", "spr", cpus=2)
    machine.share_with(opened_by("CPU", "r400", ["-a"]))
    assert stat(machine, "r400", where=[])[0][0] == "<not counted>"
    assert stat(machine, "r400:D", where=[])[0][1] == 100

    machine = Machine(tmp_path / "beside a thread's", "spr", cpus=2)
    machine.share_with(opened_by("flexible", "r400", []))
    assert stat(machine, "r400")[0][1] == 100
    machine.share_with(opened_by("pinned", "r400:D", []))
    assert stat(machine, "r400")[0][1] == pytest.approx(50, abs=1)


def test_a_guests_metrics_may_echo_slots(tmp_path):
    machine = Machine(tmp_path, "icx", cpus=1, guest=Guest(metrics_echo_slots=True))
    counts = {count for count, _ in stat(machine, f"{{cpu/slots/,{METRICS}}}")}
    assert len(counts) == 1 and counts.pop() > 0


def test_a_guests_last_counter_stands_still_when_the_host_needs_one(tmp_path):
    machine = Machine(tmp_path, "icx", cpus=1, guest=Guest(host_watchdog=True))
    rows = stat(machine, "{%s}" % ",".join(["rc4"] * 8))
    assert [(count > 0, percent) for count, percent in rows] == [(True, 100)] * 7 + [(False, 100)]


def test_each_hybrid_pmu_counts_on_its_own_cpus(tmp_path):
    machine = Machine(tmp_path, "hybrid", cpus=4)
    assert all(count > 0 for count, _ in stat(machine, "cpu_core/r3c/,cpu_atom/r3c/"))
    assert {(call.type, call.cpu) for call in machine.calls("open") if call.config == 0x3c} == {
        (4, 0), (4, 1), (10, 2), (10, 3)}


def test_a_cpu_that_went_offline_never_counts_again(tmp_path):
    machine = Machine(tmp_path, "spr", cpus=3, offline=[1])
    command = ["perf", "stat", "-x;", "-a", "-A", "-I", "100", "-e", "cycles"]
    with running(machine.command(command, sanitized=False), stderr=subprocess.PIPE,
                 text=True) as process:
        def counted():
            """CPUs 0 and 2, by their order: perf leaves out the name of one that is offline."""
            rows = [process.stderr.readline().split(";") for _ in range(2)]
            return [row[row.index("cycles") - 2].isdigit() for row in rows]
        assert counted() == [True, True]
        machine.set_online([2], False)
        machine.set_online([2], True)
        wait_for(lambda: counted() == [True, False], "CPU 2 to stop")
        assert counted() == [True, False]


def test_perf_records_every_played_load_through_a_small_ring(tmp_path):
    machine, loads = Machine(tmp_path, "icx", cpus=2), lulesh_loads()
    machine.play_loads(loads)
    expected = Counter(load.latency for load in loads if load.latency > 25)
    path = record(machine, LOADS.format(25) + "pp", "-m", "32", samples=expected.total())
    assert Counter(map(int, script(path, "weight"))) == expected


def test_perf_decodes_both_weights_and_the_source(tmp_path):
    machine, loads = Machine(tmp_path, "spr", cpus=1), golden_cove_loads()
    machine.play_loads(loads)
    machine.play_lost(7)
    machine.play_throttle()
    machine.play_loads([Load(400, "dram", 380)])
    path = record(machine, f"{{{AUXILIARY},{LOADS.format(31)}pp}}", samples=len(loads) + 1)
    if not any(call.sample_type >> 24 & 1 for call in machine.calls("open")):
        pytest.skip("this perf asks for two weights only on x86")
    lines = script(path, "data_src,weight,ins_lat")
    assert [tuple(map(int, line.split()[-2:])) for line in lines] == [
        *((load.cache_latency, load.latency) for load in loads), (380, 400)]
    assert "L1 hit" in lines[0] and "RAM hit" in lines[-1]
    dump = subprocess.run(["perf", "report", "-D", "-i", path], text=True, capture_output=True)
    assert re.search(r"PERF_RECORD_LOST: id:\d+: lost:7\b", dump.stdout)
    assert "PERF_RECORD_THROTTLE" in dump.stdout


def test_a_stream_of_loads_is_sampled_once_a_period(tmp_path):
    machine = Machine(tmp_path, "icx", cpus=1)
    machine.stream_loads([Load(10), Load(50), Load(300), Load(20)], per_second=4e6)
    path = record(machine, LOADS.format(30) + "pp", samples=2000)
    rows = [line.replace(":", "").split() for line in script(path, "time,weight")]
    assert {weight for _, weight in rows} == {"50", "300"}
    assert len(rows) / (float(rows[-1][0]) - float(rows[0][0])) == pytest.approx(2000, rel=0.3)


def test_sampling_on_cycles_gives_real_functions_and_periods_in_cycles(tmp_path):
    machine, path = Machine(tmp_path, "spr"), tmp_path / "perf.data"
    workload = machine.confine(["prlimit", "--cpu=1", sample_workload()])
    perf(machine, "record", "-o", path, "--no-buildid", "--no-bpf-event", "-e", "cycles:u",
         "-F", "500", *workload)
    rows = [line.split() for line in script(path, "period,ip,sym,dso")]
    assert {row[0] for row in rows} == {str(int(2.5e9 / 500))}
    assert sum("sample_workload" in row[-1] for row in rows) > 0.8 * len(rows) > 100


@pytest.mark.parametrize("model, name", [
    ("icl", "icelake"), ("icx", "icelakex"), ("spr", "sapphirerapids"), ("gnr", "graniterapids")])
def test_counter_constraints_agree_with_intels_lists(model, name):
    core = MODELS[model].cores[0]
    used = {code[0] if isinstance(code, tuple) else code for code in core.codes.values()}
    checked = 0
    for event in json.loads(recorded(f"intel/{name}_core.json").read_text())["Events"]:
        if "Fixed" in event["Counter"] or "," in event["EventCode"]:
            continue
        code = int(event["EventCode"], 16) | int(event["UMask"], 16) << 8
        if code in used:
            allowed = next((counters for mask, first, last, counters in core.all_constraints()
                            if first <= code & mask <= last), 0xff) & 0xff
            assert allowed == sum(1 << int(n) for n in event["Counter"].split(",")), event
            checked += 1
    assert checked > 20
