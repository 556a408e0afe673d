"""Clients that break the protocol, each as a user of its own, beside one that keeps to it."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.faults import Faults
from harness.itt import dropped, expect_counts, figures

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with itt.shared_daemon(tmp_path_factory) as shared:
        yield shared


@pytest.fixture
def rogue(daemon, spawn):
    def start(misdeed, uid):
        program, socket = itt.build("itt_rogue.c", intel=False), daemon.task_socket
        command = itt.unprivileged(socket, program, socket, misdeed, uid=uid)
        process = spawn(command, stdout=subprocess.PIPE, text=True)
        answer = process.stdout.readline().strip()
        assert answer, f"it ended with {process.wait()}"
        return process, answer
    return start


def start_script(daemon, spawn):
    return itt.Script(spawn, itt.measured(daemon.task_socket, [itt.script_program()]))


def expect_a_newcomer_to_be_counted(daemon, spawn, name):
    script = start_script(daemon, spawn)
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
    daemon.wait_until(lambda: dropped(daemon, "refused_task_clients") == 9, "nine refusals")
    daemon.wait_until(lambda: descriptor_count(daemon) <= before, "descriptors to be closed")
    [warning] = daemon.messages("not measuring")
    assert "user 60001" in warning and "sealed" in warning


def test_holes_in_a_region_are_not_filled_at_our_expense(daemon, rogue):
    assert rogue("hollow", uid=60002)[1] == "0"
    expect_counts(daemon, {"rogue.task": 1})


def test_a_page_cannot_be_taken_away_once_we_read(rogue):
    assert rogue("punching", uid=60008)[1] == "refused"


def test_connecting_early_does_not_get_round_a_users_share_of_work(daemon, rogue):
    before = dropped(daemon, "refused_task_clients")
    rogue("laborious", uid=60009)
    daemon.wait_until(lambda: dropped(daemon, "refused_task_clients") >= before + 15, "refusals")


def test_scribbling_spoils_only_the_scribbler(daemon, rogue, spawn):
    stray = start_script(daemon, spawn)
    stray("tasks", 5, "stray")
    expect_counts(daemon, {"script.stray": 5})
    with itt.stopped(daemon):
        stray("scribble", 1)
    stray("names", 300, "stray")
    stray("threads_in_turn", 10)
    rogue("scribbling", uid=60003)
    expect_a_newcomer_to_be_counted(daemon, spawn, "beside_scribbler")
    stray.finish()
    assert dropped(daemon, "bad_task_records") > 0
    assert daemon.rounds()[-1].instances("task") <= {
        itt.series_name(task) for task in ("rogue.task", "script.stray", "script.beside_scribbler")}


def test_descriptors_that_are_slow_to_close_hold_up_nothing(daemon, rogue, spawn):
    with itt.stopped(daemon):
        rogue("lingering", uid=60004)
    expect_a_newcomer_to_be_counted(daemon, spawn, "beside_lingerer")


def test_a_clogged_closing_thread_shows_in_health_and_delays_only_newcomers(daemon, rogue, spawn):
    script = start_script(daemon, spawn)
    script("tasks", 1, "beside_clog")
    expect_counts(daemon, {"script.beside_clog": 1})
    with itt.stopped(daemon):
        clog, _ = rogue("clogging", uid=60007)
    daemon.wait_round(lambda values: values.family("health")["tasks"] == 0, "the stuck thread")
    script("tasks", 20, "beside_clog")
    expect_counts(daemon, {"script.beside_clog": 21})
    subprocess.run(itt.emitter(daemon.task_socket, 0, "delayed", count=3), check=True)
    clog.kill()
    expect_counts(daemon, {"demo.delayed": 3})
    assert daemon.wait_round().family("health")["tasks"] == 1


@pytest.mark.threads
def test_memory_that_will_not_be_sealed_shows_in_health_and_delays_only_newcomers(tmp_path, spawn,
                                                                                  cleanup):
    socket, faults = cleanup.enter_context(itt.socket_path()), Faults(tmp_path)
    daemon = itt.wait_listening(cleanup.enter_context(Collectd(
        tmp_path, itt.tasks_only(socket), interval=0.25, **faults.options(tmp_path))))
    script = itt.Script(spawn, itt.measured(socket, [itt.script_program()]))
    script("tasks", 1, "early")
    expect_counts(daemon, {"script.early": 1})

    def hang_on_a_newcomer():
        faults.hang("cpustall-seal")
        subprocess.run(itt.emitter(socket, 0, "delayed", count=3), check=True)
        daemon.wait_round(lambda values: values.family("health")["tasks"] == 0, "the stuck thread")
    hang_on_a_newcomer()
    script("tasks", 20, "early")
    expect_counts(daemon, {"script.early": 21, "demo.delayed": 0})
    faults.hang("")
    expect_counts(daemon, {"demo.delayed": 3})
    assert daemon.wait_round().family("health")["tasks"] == 1
    hang_on_a_newcomer()  # collectd must stop cleanly all the same.


def test_a_flood_is_capped_and_leaves_nothing_behind(daemon, rogue, spawn):
    descriptors, refused = descriptor_count(daemon), dropped(daemon, "refused_task_clients")
    flood, _ = rogue("flooding", uid=60005)
    daemon.wait_until(lambda: dropped(daemon, "refused_task_clients") > refused + 2000, "refusals")
    expect_a_newcomer_to_be_counted(daemon, spawn, "beside_flood")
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
