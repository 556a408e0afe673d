"""`cpustall run`: one command, measured with no collectd."""
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import itt
from harness.command import cpustall, parse_folded, report_folded, share
from harness.paths import CLI, SYMBOLIZER
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.processes import cpu_seconds, wait_for
from harness.programs import compile_program, sample_workload


@pytest.fixture(scope="module")
def spin_for():
    return compile_program("spin_for.c")


def run_json(*arguments, **options):
    return json.loads(cpustall("run", "--format", "json", *arguments, **options).stdout)


@pytest.mark.sanitized
def test_a_command_and_its_children_are_profiled(spin_for, tmp_path):
    snapshot = tmp_path / "kept"
    result = cpustall("run", "--format", "folded", "--save", snapshot, "--", "sh", "-c",
                      'echo chatter; "$0" 600 & "$0" 600; wait', spin_for)
    folded = parse_folded(result.stdout)
    assert "chatter" in result.stderr
    assert sum(folded.values()) == pytest.approx(1.2 * 999, rel=0.35)
    assert share(folded, "main", "descend", "work", "major_part") == pytest.approx(0.75, abs=0.08)
    assert report_folded(snapshot) == folded


def test_the_text_report_follows_the_commands_own_output(spin_for):
    text = cpustall("run", "sh", "-c", 'cat; exec "$0" 100', spin_for, input=b"typed\n").stdout
    assert text.startswith("typed\n") and "major_part" in text


def test_a_private_program_is_named_although_it_is_soon_gone(spin_for, tmp_path):
    program = Path(shutil.copy(spin_for, tmp_path))
    program.chmod(0o700)
    folded = parse_folded(cpustall("run", "--format", "folded", program, 30).stdout)
    assert share(folded, "main", "descend", "work") > 0.5


def test_a_command_that_ends_at_once_still_has_a_report():
    assert run_json("true")["lost"] == 0


def test_frequency_events_and_stack_size(spin_for):
    events = run_json("-F", "250", "--event", "cpu", "--event", "page-faults", "--stack-size", "64",
                      spin_for, 400)["events"]
    assert list(events) == ["cpu", "page-faults"]
    assert events["cpu"]["shortest_period"] == 4e6
    assert events["cpu"]["samples"] == pytest.approx(100, rel=0.2)
    assert events["cpu"]["cut_samples"] > 0.9 * events["cpu"]["samples"]


def test_an_event_that_cannot_be_sampled_fails_before_the_command_runs(tmp_path):
    result = cpustall("run", "--event", "page-fualts", "touch", tmp_path / "ran", status=1)
    assert "page-fualts" in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("script, message", [("exit 3", "sh exited with status 3"),
                                             ("kill -TERM $$", "sh was ended by signal 15")])
def test_a_failing_command_gives_a_report_and_status_1(script, message):
    result = cpustall("run", "--format", "json", "sh", "-c", script, status=1)
    assert message in result.stderr
    assert json.loads(result.stdout)["command_failure"].startswith(message)


@pytest.mark.sanitized
def test_a_missing_command_gives_no_report(tmp_path):
    result = cpustall("run", "--", "no-such-program", status=1)
    assert "cannot run no-such-program: No such file" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("option", ["-o", "--save", "--diff", "--config"])
def test_a_bad_path_is_found_before_the_command_runs(tmp_path, option):
    result = cpustall("run", option, tmp_path / "absent/file", "touch", tmp_path / "ran", status=1)
    assert "absent/file" in result.stderr and not (tmp_path / "ran").exists()


def test_the_command_inherits_nothing_of_ours():
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd"
    plain = subprocess.check_output(["sh", "-c", script], text=True)
    assert cpustall("run", "-o", "/dev/null", "sh", "-c", script).stdout == plain


def start_busy(spawn, output, *wrapper, **options):
    """Returns once the workload has had time enough to be sampled."""
    process = spawn([*options.pop("prefix", []), CLI, "run", "-o", output, "--", *wrapper,
                     sample_workload()], stderr=subprocess.PIPE, text=True,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options)
    child = wait_for(lambda: subprocess.run(["pgrep", "-P", str(process.pid), "sample_workload"],
                                            capture_output=True).stdout, "the workload")
    wait_for(lambda: cpu_seconds(int(child)) > 0.2, "the workload to run")
    return process, int(child)


def has_profile(path):
    return share(parse_folded(path.read_text()), "accept_client", "parse_request") > 0.3


def test_ctrl_c_still_gives_the_report(spawn, cleanup, tmp_path):
    keyboard, terminal = pty.openpty()
    cleanup.callback(os.close, keyboard)
    cleanup.callback(os.close, terminal)
    # The first terminal that the leader of a session opens becomes the one that controls it.
    process, child = start_busy(spawn, tmp_path / "out.folded",
                                prefix=["sh", "-c", 'exec "$@" <"$0"', os.ttyname(terminal)])
    os.write(keyboard, b"\3")
    assert process.wait(60) == 0
    assert has_profile(tmp_path / "out.folded") and not Path(f"/proc/{child}").exists()


def test_a_signal_to_cpustall_alone_is_passed_on(spawn, tmp_path):
    process, child = start_busy(spawn, tmp_path / "out.folded")
    process.terminate()
    assert process.wait(60) == 0
    assert has_profile(tmp_path / "out.folded") and not Path(f"/proc/{child}").exists()


def test_a_command_that_ignores_the_signal_does_not_hold_the_report(spawn, tmp_path):
    process, child = start_busy(spawn, tmp_path / "out.folded", "env", "--ignore-signal=INT")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    os.kill(child, signal.SIGKILL)
    assert f"still running, as process {child}" in process.stderr.read()
    assert has_profile(tmp_path / "out.folded")


@pytest.mark.sanitized
def test_tasks_are_collected_through_a_private_socket():
    result = cpustall("run", "--format", "json", "sh", "-c", 'echo "at $CPUSTALL_ITT_SOCKET"; "$@"',
                      "sh", itt.build("itt_emitter.c", intel=False), "request", 2, 25)
    assert json.loads(result.stdout)["tasks"]["demo.request"]["samples"] == 25
    [socket] = [line[3:] for line in result.stderr.splitlines() if line.startswith("at /")]
    assert not Path(socket).parent.exists()


def test_the_tasks_of_a_child_that_is_gone_before_we_look_are_counted():
    report = run_json("sh", "-c", 'kill -STOP $PPID; "$@"; kill -CONT $PPID', "sh",
                      itt.build("itt_emitter.c", intel=False), "brief", 0, 3)
    assert report["tasks"]["demo.brief"]["samples"] == 3


@pytest.fixture
def prefix():
    """The programs and the collector as `make install` lays them out, for any user to run."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        for file, folder in ((CLI, "bin"), (itt.COLLECTOR, "lib/cpustall"),
                             (SYMBOLIZER, "libexec/cpustall")):
            Path(directory, folder).mkdir(parents=True)
            shutil.copy(file, Path(directory, folder))
        yield Path(directory)


def test_an_installed_program_finds_its_collector(prefix):
    printed = subprocess.check_output([prefix / "bin/cpustall", "run", "-o", "/dev/null",
                                       "printenv", "INTEL_LIBITTNOTIFY64"], text=True)
    assert printed == f"{prefix}/lib/cpustall/libcpustall-itt.so\n"


def test_an_ordinary_user_can_profile_their_own_command(prefix, spin_for):
    if os.geteuid() or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("needs root, to become another user, and perf_event_paranoid of 2 or less")
    program = shutil.copy(spin_for, prefix)
    folded = subprocess.check_output(
        [prefix / "bin/cpustall", "run", "--format", "folded", program, "200"],
        text=True, user=65534, group=65534, extra_groups=[], cwd="/")
    assert share(parse_folded(folded), "main", "descend", "work") > 0.9


def test_topdown_and_loads_on_sapphire_rapids(spin_for, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=min(os.sched_getaffinity(0)) + 1)
    machine.set_topdown({"retiring": 10, "bad_spec": 5, "fe_bound": 15, "be_bound": 70})
    machine.stream_loads([Load(400, "dram"), Load(50, "l2")], per_second=1e7, real_stacks=True)
    config = tmp_path / "collectd.conf"
    config.write_text("LoadPlugin cpustall\n<Plugin cpustall>\n"
                      "<MemLoads>\nThreshold 100\n</MemLoads>\n</Plugin>\n")
    report = run_json("--config", config, *machine.confine([spin_for, 300]), machine=machine)
    assert report["topdown"]["backend_bound"]["percent"] == pytest.approx(70, abs=0.1)
    assert set(report["memloads"]) == {"all", "dram"} and report["memloads"]["dram"]["max"] == 400
    for event in "cpu", "memloads":
        assert report["events"][event]["self"][0]["function"] == "major_part"


def test_cpu_time_that_a_set_uid_program_hides_is_reported(prefix, spin_for):
    if os.geteuid() or os.statvfs(prefix).f_flag & os.ST_NOSUID or \
            "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("needs root, and a place where set-uid works")
    program = Path(shutil.copy(spin_for, prefix))
    assert "cover only" not in cpustall("run", program, 200).stderr
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    assert re.search(r"cover only 0\.0\d s of the 0\.[12]\d s .* set-uid",
                     cpustall("run", program, 200).stderr)


def test_a_process_that_is_left_behind_is_named(tmp_path):
    script = ('sleep 60 >/dev/null 2>&1 & echo $! >"$0"; '
              'until grep -qx sleep /proc/$!/comm; do :; done')
    message = cpustall("run", "sh", "-c", script, tmp_path / "pid").stderr
    pid = int((tmp_path / "pid").read_text())
    os.kill(pid, signal.SIGKILL)
    assert f"sh left process {pid} (sleep) running" in message


def test_a_daemon_that_ends_meanwhile_is_reaped_and_not_named():
    script = 'pid=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.05; done'
    assert "left process" not in cpustall("run", "sh", "-c", script).stderr
