"""Clients that break the protocol, each as a user of its own, beside one that keeps to it."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.itt import dropped, expect_counts, figures

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with itt.socket_path() as path, Collectd(
            tmp_path_factory.mktemp("collectd"), itt.tasks_only(path, itt.NO_BUCKETS),
            interval=0.25) as daemon:
        yield itt.wait_listening(daemon), path


@pytest.fixture
def daemon(shared):
    return shared[0]


@pytest.fixture
def rogue(shared, spawn):
    def start(misdeed, uid):
        command = itt.unprivileged(shared[1], itt.build("itt_rogue.c", intel=False), shared[1],
                                   misdeed, uid=uid)
        process = spawn(command, stdout=subprocess.PIPE, text=True)
        answer = process.stdout.readline().strip()
        assert answer, f"it ended with {process.wait()}"
        return process, answer
    return start


def expect_a_newcomer_to_be_counted(daemon, socket, spawn, name):
    script = itt.Script(spawn, itt.measured(socket, [itt.script_program()]))
    script("start_background", word=name)
    daemon.wait_until(lambda: any(figures(daemon, f"script.{name}")), "the newcomer")
    [count] = script("stop_background")
    expect_counts(daemon, {f"script.{name}": count})


def descriptor_count(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def region_count(daemon):
    return Path(f"/proc/{daemon.pid}/maps").read_text().count("/memfd:")


def test_anything_but_one_sealed_region_is_refused(daemon, rogue):
    before = descriptor_count(daemon)
    rogue("bad_messages", uid=60001)
    expect_counts(daemon, {"rogue.task": 0})
    daemon.wait_until(lambda: dropped(daemon, "refused_task_clients") == 8, "eight refusals")
    daemon.wait_until(lambda: descriptor_count(daemon) <= before, "descriptors to be closed")
    [warning] = daemon.messages("not measuring")
    assert "user 60001" in warning and "sealed" in warning


def test_holes_in_a_region_are_not_filled_at_our_expense(daemon, rogue):
    assert rogue("hollow", uid=60002)[1] == "0"
    expect_counts(daemon, {"rogue.task": 1})


def test_scribbling_spoils_only_the_scribbler(shared, daemon, rogue, spawn):
    stray = itt.Script(spawn, itt.measured(shared[1], [itt.script_program()]))
    stray("tasks", 5, "stray")
    expect_counts(daemon, {"script.stray": 5})
    with itt.stopped(daemon):
        stray("scribble", 1)
    stray("names", 300, "stray")
    stray("threads_in_turn", 10)
    rogue("scribbling", uid=60003)
    expect_a_newcomer_to_be_counted(*shared, spawn, "beside_scribbler")
    stray.finish()
    assert dropped(daemon, "bad_task_records") > 0
    assert daemon.rounds()[-1].instances("task") <= {
        itt.series_name(task) for task in ("rogue.task", "script.stray", "script.beside_scribbler")}


def test_descriptors_that_are_slow_to_close_hold_up_nothing(shared, daemon, rogue, spawn):
    with itt.stopped(daemon):
        rogue("lingering", uid=60004)
    expect_a_newcomer_to_be_counted(*shared, spawn, "beside_lingerer")


def test_a_clogged_closing_thread_shows_in_health_and_delays_only_newcomers(shared, daemon, rogue,
                                                                            spawn):
    script = itt.Script(spawn, itt.measured(shared[1], [itt.script_program()]))
    script("tasks", 1, "beside_clog")
    expect_counts(daemon, {"script.beside_clog": 1})
    with itt.stopped(daemon):
        clog, _ = rogue("clogging", uid=60007)
    daemon.wait_round(lambda values: values.family("health")["tasks"] == 0, "the stuck thread")
    script("tasks", 20, "beside_clog")
    expect_counts(daemon, {"script.beside_clog": 21})
    subprocess.run(itt.emitter(shared[1], 0, "delayed", count=3), check=True)
    clog.kill()
    expect_counts(daemon, {"demo.delayed": 3})
    assert daemon.wait_round().family("health")["tasks"] == 1


def test_a_flood_is_capped_and_leaves_nothing_behind(shared, daemon, rogue, spawn):
    descriptors, refused = descriptor_count(daemon), dropped(daemon, "refused_task_clients")
    flood, _ = rogue("flooding", uid=60005)
    daemon.wait_until(lambda: dropped(daemon, "refused_task_clients") > refused + 2000, "refusals")
    expect_a_newcomer_to_be_counted(*shared, spawn, "beside_flood")
    assert descriptor_count(daemon) < descriptors + 512 + 256 + 10
    flood.kill()
    daemon.wait_until(lambda: descriptor_count(daemon) <= descriptors + 1, "descriptors to close")
    daemon.wait_until(lambda: region_count(daemon) == 1, "regions to be unmapped")


def test_one_users_names_fold_into_other_and_leave_room_for_the_next(collectd, spawn, cleanup):
    socket = cleanup.enter_context(itt.socket_path())
    daemon = itt.wait_listening(collectd(itt.tasks_only(socket, itt.NO_BUCKETS), interval=0.5))
    wordy = itt.Script(spawn, itt.unprivileged(socket, itt.script_program(), uid=60006))
    wordy("names", 1000, "name")
    wordy("tasks", 1, "long" * 500)
    daemon.wait_until(lambda: any(figures(daemon, "other")), "the surplus")
    itt.Script(spawn, itt.measured(socket, [itt.script_program()]))("tasks", 3, 'a/b "c"\té')
    expect_counts(daemon, {**{f"script.name{i}": 1 for i in range(64)}, "other": 1001 - 64,
                           'script.a/b "c"?é': 3})
    assert dropped(daemon, "folded_task_names") > 0
