"""The collector in programs that misbehave in ordinary ways, and with a daemon that comes and goes.
Each task must be counted once, and the program must not notice."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import itt
from harness.itt import expect_counts, figures
from harness.processes import open_files


@pytest.fixture
def socket(cleanup):
    return cleanup.enter_context(itt.socket_path())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with itt.shared_daemon(tmp_path_factory) as shared:
        yield shared


@pytest.fixture
def script(daemon, spawn):
    return itt.Script(spawn, itt.measured(daemon.task_socket, [itt.script_program()]))


def run_until_seen(daemon, script, name):
    """Runs tasks until the collector has found the daemon, and returns how many."""
    count = 0

    def seen():
        nonlocal count
        script("tasks", 1, name)
        count += 1
        return any(figures(daemon, f"script.{name}"))
    daemon.wait_until(seen, "the collector to connect")
    return count


def private_kib(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(status[field].split()[0]) for field in ("RssAnon", "RssShmem"))


@pytest.mark.sanitized
def test_forks_beside_a_busy_thread_count_each_task_once(daemon, script):
    script("start_background", word="beside_fork")
    script("open_task", word="around_fork")
    script("children", 100, "child")
    script("close_task")
    [beside] = script("stop_background")
    script("daemonize")
    script("tasks", 7, "daemonized")
    expect_counts(daemon, {"script.child": 1000, "script.around_fork": 1,
                           "script.beside_fork": beside, "script.daemonized": 7})


def test_exec_and_sigkill_lose_nothing(daemon, script):
    for _ in range(3):
        script("tasks", 100, "exec")
        script("execute")
    assert sorted(os.listdir(f"/proc/{script.process.pid}/fd")) == ["0", "1", "2"]
    script("tasks", 100, "exec")
    script.process.kill()
    expect_counts(daemon, {"script.exec": 400})


def test_threads_that_come_and_go_are_all_counted_in_bounded_memory(daemon, script):
    script("threads_in_turn", 1000, "churn")
    before = private_kib(script.process.pid)
    script("threads_in_turn", 3000, "churn")
    assert private_kib(script.process.pid) - before < 3000
    # More threads than have histories, and more blocks than they may have to themselves.
    script("threads_at_once", 1100, "crowd")
    expect_counts(daemon, {"script.churn": 40000, **{f"script.crowd{i}": 1100 for i in range(16)}})


def test_libraries_with_static_parts_of_their_own_share_one_connection(daemon, script):
    script("open_task", word="around_libraries")
    for _ in range(2):
        for name, count in (("one", 10), ("two", 200)):
            script("library", count, itt.build("itt_library.c", "-shared", "-fPIC",
                                               "-Wl,--exclude-libs=ALL", f'-DDOMAIN="{name}"'))
    script("close_task")
    assert len(os.listdir(f"/proc/{script.process.pid}/fd")) == 5
    expect_counts(daemon, {"one.call": 20, "two.call": 400, "script.around_libraries": 1})


@pytest.mark.sanitized
@pytest.mark.parametrize("command", ["close_descriptors", "reuse_descriptors"])
def test_a_program_may_take_our_descriptors(daemon, script, command):
    script("start_background", word=command)
    daemon.wait_until(lambda: any(figures(daemon, f"script.{command}")), "the first tasks")
    script(command)
    daemon.wait_until(lambda: any("cpustall-itt" in name for name in
                                  open_files(script.process.pid).values()), "a new region")
    [count] = script("stop_background")
    if command == "reuse_descriptors":
        script("check_descriptors")
    script.finish()
    expect_counts(daemon, {f"script.{command}": count})


def test_a_program_that_is_rearranging_its_descriptors_is_given_time(daemon, script):
    """The daemon sees the hangup at once, and asks for a new connection."""
    script("start_background", word="rearranging")
    daemon.wait_until(lambda: any(figures(daemon, "script.rearranging")), "the first tasks")
    assert script("time_reopening")[0] >= 100
    [count] = script("stop_background")
    script.finish()
    expect_counts(daemon, {"script.rearranging": count})


@pytest.mark.parametrize("call", ["socket", "memfd_create"])
def test_a_file_put_in_place_of_our_new_descriptor_is_left_alone(daemon, script, call):
    script("snatch_descriptor", word=call)
    script.finish()
    expect_counts(daemon, {f"script.{call}": 1})


def test_tasks_never_ended_cost_only_the_outermost(daemon, script):
    before = itt.dropped(daemon, "missed_tasks")
    for _ in range(300):
        script("open_task", word="deep")
    for _ in range(310):
        script("close_task")
    expect_counts(daemon, {"script.deep": 256})
    assert itt.dropped(daemon, "missed_tasks") - before == 44


def test_a_stopped_daemon_holds_nobody_up(daemon, script):
    with itt.stopped(daemon):
        script("tasks", 100_000, "stopped")
        script("children", 50, "stopped")
        script.finish()
    expect_counts(daemon, {"script.stopped": 100_500})


def test_a_kernel_that_cannot_populate_pages_loses_nothing(daemon, script):
    script("refuse_advice")
    script("names", 14, "old")
    expect_counts(daemon, {f"script.old{i}": 1 for i in range(14)})


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to lock any amount of memory")
def test_a_program_that_locks_its_memory_does_not_get_the_whole_region(daemon, script):
    script("lock_memory")
    before = private_kib(script.process.pid)
    script("tasks", 10, "locked")
    assert private_kib(script.process.pid) - before < 2048
    expect_counts(daemon, {"script.locked": 10})


@pytest.mark.parametrize("limit", ["--nofile=4", "--fsize=4096", "--as=30000000"])
def test_tight_limits_do_not_harm_the_program(daemon, spawn, limit):
    command = ["prlimit", limit, itt.script_program()]
    script = itt.Script(spawn, itt.measured(daemon.task_socket, command))
    script("tasks", 1000, "limited")
    script("children", 1, "limited")
    script.finish()


@pytest.mark.parametrize("path", ["absent.sock", "x" * 200], ids=["absent", "too long"])
def test_a_program_runs_with_no_daemon_at_all(socket, spawn, path):
    script = itt.Script(spawn, itt.measured(socket.parent / path, [itt.script_program()]))
    script("names", 100_000, "name")
    script("children", 3)
    assert private_kib(script.process.pid) < 12 * 1024
    script.finish()


@pytest.mark.sanitized
def test_a_late_and_then_restarted_daemon_counts_each_task_once(collectd, spawn, socket):
    def start():
        return itt.wait_listening(collectd(itt.tasks_only(socket), interval=0.25))
    script = itt.Script(spawn, itt.measured(socket, [itt.script_program()]))
    script("shift_clock", -40)
    script("tasks", 5000, "stale")
    script("shift_clock", 0)
    script("tasks", 300, "work")

    daemon = start()
    count = 300 + run_until_seen(daemon, script, "work")
    expect_counts(daemon, {"script.work": count, "script.stale": 0})
    assert itt.dropped(daemon, "missed_tasks") == 5000

    daemon.kill()
    script("tasks", 20, "work")
    daemon = start()
    expect_counts(daemon, {"script.work": 20 + run_until_seen(daemon, script, "work")})

    daemon.stop()
    assert not socket.exists()
    script("tasks", 7, "work")
    daemon = start()
    script.finish()
    expect_counts(daemon, {"script.work": 7})


def test_a_daemon_that_stops_leaves_its_unfinished_interval_to_the_next(collectd, spawn, socket):
    first = collectd(itt.tasks_only(socket).replace('ProfileDir ""', ""), interval=3600)
    first.wait_until(socket.exists, "the socket")
    script = itt.Script(spawn, itt.measured(socket, [itt.script_program()]))
    script("start_background", word="work")
    first.wait_until(lambda: "cpustall-itt" in Path(f"/proc/{first.pid}/maps").read_text(),
                     "the region to be mapped")
    [count] = script("stop_background")
    first.stop()
    if "cpustall_task" in first.log_file.read_text():
        pytest.skip("the machine is so busy that collectd's first read came after the tasks")
    second = itt.wait_listening(collectd(itt.tasks_only(socket), interval=0.25))
    script.finish()
    expect_counts(second, {"script.work": count})


def test_the_socket_is_made_kept_and_never_taken_from_another(collectd, socket):
    path = socket.parent / "run" / "itt.sock"
    first = itt.wait_listening(collectd(itt.tasks_only(path), interval=0.25,
                                        wrapper=["sh", "-c", 'umask 077; exec "$@"', "sh"]))
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o755, 0o666)
    second = collectd(itt.tasks_only(path), interval=0.25)
    assert second.wait_round().family("health")["tasks"] == 0
    assert second.messages("another process listens there")
    second.stop()

    path.unlink()
    first.wait_until(path.exists, "a new socket")
    first.wait_round()
    subprocess.run(itt.emitter(path, 0, count=3), check=True)
    expect_counts(first, {"demo.request": 3})
