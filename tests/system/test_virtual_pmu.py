"""A cloud guest gets true top-down from whatever counters it has, or a stated reason."""
import json

import pytest

from harness.command import cpustall
from harness.counting import (DEFAULT_LEVEL_1, DEFAULT_LEVEL_2, INTERVAL, count, counted, fresh,
                              near)
from harness.pmu_figures import DEFAULT_TOPDOWN
from harness.pmu_models import METRICS, Guest
from harness.pmu_sim import Machine

FETCH = ["fetch_latency", "fetch_bandwidth"]
LEVEL_2 = {"icx": FETCH, "spr": [*FETCH, "memory_bound", "core_bound"]}


def assert_never_false(daemon):
    for values in daemon.rounds():
        for scope in values.instances("topdown"):
            assert values.family("topdown", scope) == near(DEFAULT_LEVEL_1, 0.2)
        for scope in values.instances("topdown_l2"):
            shares = values.family("topdown_l2", scope)
            assert shares == near({name: DEFAULT_LEVEL_2[name] for name in shares}, 0.2)
        assert values.family("metric").get("ipc", 1.5) == near(1.5)


@pytest.mark.parametrize("model, guest", [
    pytest.param("icx", Guest(metrics_echo_slots=True), marks=pytest.mark.sanitized, id="m6i"),
    pytest.param("spr", Guest(host_watchdog=True), id="one counter short"),
    pytest.param("icx", Guest(host_watchdog=True), id="icx, one counter short"),
    pytest.param("spr", Guest(counters=6), id="6 counters"),
    pytest.param("icx", Guest(counters=6), id="icx, 6 counters"),
    pytest.param("spr", Guest(counters=4), marks=pytest.mark.sanitized, id="4 counters"),
    pytest.param("icx", Guest(counters=4, metrics_echo_slots=True), id="icx, 4 counters")])
def test_a_guest_gets_true_shares_from_the_counters_that_it_has(collectd, tmp_path, model, guest):
    daemon = collectd("", interval=INTERVAL, **Machine(tmp_path, model, guest=guest).options())
    values = daemon.wait_round(lambda values: values.family("topdown"), "top-down", 20)
    assert set(values.family("topdown_l2")) == set(LEVEL_2[model])
    assert (values.family("health")["counters"], values.family("health")["topdown"]) == (1, 1)
    assert_never_false(daemon)


def test_metrics_that_read_zero_give_way_to_general_counters(collectd, tmp_path):
    machine = Machine(tmp_path, "icx", guest=Guest(metrics_echo_slots=True))
    machine.set_rates(dict.fromkeys(METRICS[:4], 0))
    daemon = count(collectd, machine)
    daemon.wait_round(lambda values: values.family("topdown"), "top-down", 20)
    assert_never_false(daemon)


def test_a_group_that_the_guests_own_watchdog_starves_is_split(collectd, tmp_path):
    machine = Machine(tmp_path, "zen4", guest=Guest(counters=5))
    daemon = count(collectd, machine)
    values = daemon.wait_round(lambda values: values.family("topdown"), "top-down", 20)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1 | {"smt_contention": 0})


def test_a_short_command_gets_true_shares_where_the_metrics_echo_slots(tmp_path):
    machine = Machine(tmp_path, "icx", guest=Guest(metrics_echo_slots=True))
    report = json.loads(cpustall("run", "--format", "json", "sleep", "0.1", machine=machine).stdout)
    assert {name: report["topdown"][name]["percent"]
            for name in DEFAULT_LEVEL_1} == near(DEFAULT_LEVEL_1)


@pytest.mark.parametrize("event, name, cpus", [
    ("backend_bound_slots", "TOPDOWN.BACKEND_BOUND_SLOTS", None),
    ("uops_undelivered", "IDQ_UOPS_NOT_DELIVERED.CORE", [1])])
def test_a_dead_counter_of_level_1_is_named_and_its_zero_never_sent(collectd, tmp_path, event, name,
                                                                    cpus):
    machine = Machine(tmp_path, "icx", guest=True)
    machine.set_rates({event: 0}, cpus=cpus)
    daemon = count(collectd, machine)
    values = daemon.wait_round(lambda values: values.family("health")["topdown"] == 0, timeout=20)
    assert not values.family("topdown") and values.family("metric")["ipc"] == near(1.5)
    machine.set_busy(1e-5)
    assert fresh(daemon).family("health")["topdown"] == 0
    assert len(daemon.messages(f"the counter of {name} stands still")) == 1
    assert_never_false(daemon)
    machine.set_topdown(DEFAULT_TOPDOWN)
    machine.set_busy(1)
    assert fresh(daemon).family("topdown") == near(DEFAULT_LEVEL_1)


@pytest.mark.parametrize("event, lost, counters_health", [
    ("memory_bound_slots", "memory_bound", 1), ("cycles", "ipc", 0), ("ref_cycles", "ghz", 1)])
def test_any_other_dead_counter_costs_only_what_needs_it(collectd, tmp_path, event, lost,
                                                         counters_health):
    machine = Machine(tmp_path, "spr", guest=True)
    machine.set_rates({event: 0})
    daemon = count(collectd, machine)
    values = fresh(daemon)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert lost not in values.family("topdown_l2") | values.family("metric")
    assert values.family("metric").get("busy_cpus", 4) == near(4, 0.2)
    assert values.family("health")["counters"] == counters_health
    assert len(daemon.messages("the counter of")) == 1


def test_events_whose_register_a_guest_lacks_are_unsupported_and_not_broken(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", guest=Guest(pebs=True))
    daemon = collectd("<Counters>\nReportFrontendCauses true\n</Counters>", interval=INTERVAL,
                      **machine.options())
    values = counted(daemon)
    assert values.family("health")["counters"] == 1 and "memloads" not in values.family("health")
    assert set(values.family("frontend")) == {"icache", "itlb", "dsb_switches", "lcp"}
    assert not daemon.messages("cgroup") and not daemon.messages("not working")


def test_a_guest_is_warned_once_of_what_cgroup_scopes_cost(collectd, cgroup, tmp_path):
    for name in ["a", "b"]:
        cgroup.child(name)
    daemon = count(collectd, Machine(tmp_path, "spr", guest=True), f'Cgroup "{cgroup.path}/*"')
    counted(daemon)
    assert len(daemon.messages("costly in a virtual machine")) == 1
