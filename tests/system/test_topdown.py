"""Top-down under real collectd, on each simulated CPU."""
import errno
import json

import pytest

from harness.counting import (DEFAULT_LEVEL_1, DEFAULT_LEVEL_2, INTERVAL, LEVEL_1, SOFTWARE_EVENTS,
                              count, counted, fresh, near, wait_metrics)
from harness.pmu_figures import DEFAULT_TOPDOWN, read_rows
from harness.pmu_sim import Machine

PUBLISHED = {"pct_retiring": "retiring", "pct_bad_spec": "bad_speculation",
             "pct_frontend": "frontend_bound", "pct_backend": "backend_bound",
             "pct_heavy_ops": "heavy_operations", "pct_light_ops": "light_operations",
             "pct_br_mispredict": "branch_mispredicts", "pct_machine_clears": "machine_clears",
             "pct_fetch_latency": "fetch_latency", "pct_fetch_bandwidth": "fetch_bandwidth",
             "pct_memory_bound": "memory_bound", "pct_core_bound": "core_bound"}
FETCH = ["fetch_latency", "fetch_bandwidth"]
SLOTS, METRICS = 0x400, range(0x8000, 0x8800, 0x100)


@pytest.mark.sanitized
@pytest.mark.parametrize("model, formula, at_least", [("spr", "glc", 6), ("icx", "icl", 2)])
def test_published_runs_come_out_within_a_tenth_of_a_point(collectd, tmp_path, model, formula,
                                                           at_least):
    rows = [row for row in read_rows("topdown-published.csv") if row["formula"] == formula]
    assert len(rows) >= at_least
    machine = Machine(tmp_path, model, cpus=len(rows), sockets=len(rows))
    for cpu, row in enumerate(rows):
        machine.set_topdown(row, cpus=[cpu])
    values = counted(count(collectd, machine))
    for socket, row in enumerate(rows):
        shares = values.family("topdown", f"socket-{socket}")
        events = values.family("events", f"socket-{socket}")
        slots_a_cycle = (int(row["slots"]) / int(row["cycles"]) if row["cycles"]
                         else machine.model.cores[0].width)
        assert events["slots"] / events["unhalted_cycles"] == pytest.approx(slots_a_cycle, rel=0.2)
        assert {name: 100 * events[f"slots_{name}"] / events["slots"]
                for name in LEVEL_1} == near(shares, 1e-3)
        shares |= values.family("topdown_l2", f"socket-{socket}")
        expected = {name: float(row[column]) for column, name in PUBLISHED.items() if row[column]}
        assert {name: shares[name] for name in expected} == near(expected, 0.1), row["id"]


@pytest.mark.parametrize("model, general_counters", [("spr", 6), ("icx", 7)])
def test_the_defaults_run_all_the_time_beside_the_watchdog(collectd, tmp_path, model,
                                                           general_counters):
    machine = Machine(tmp_path, model, watchdog=True)
    machine.hold_counters(8 - general_counters)
    daemon = collectd("<Counters>\nLevel 2\n</Counters>", interval=INTERVAL, **machine.options())
    values = fresh(daemon)
    metrics, events = values.family("metric"), values.family("events")
    assert all(values.family("health")[signal] == 1
               for signal in ["counters", "topdown", "memloads", "stacks"])
    assert (metrics["coverage_cycles"], metrics["coverage_topdown"]) == (1, 1)
    assert (metrics["ipc"], metrics["ghz"]) == near((1.5, 2.5), 0.001)
    assert set(events) == {"unhalted_cycles", "ref_cycles", "uops_undelivered", "instructions",
                           "slots", *(f"slots_{name}" for name in LEVEL_1), *SOFTWARE_EVENTS}
    assert events["uops_undelivered"] / events["slots"] == near(0.2, 0.001)
    assert events["slots_retiring"] / events["slots"] == near(0.4, 0.001)
    wait_metrics(daemon, busy_cpus=4, frontend_stalled_cpus=0.8)

    opened = machine.open_events()
    assert not any({"pinned", "exclusive"} & event.flags for event in opened)
    precise = {event.leader for event in opened if event.precise_ip}
    assert all(("exclude_guest" in event.flags) == (event.leader in precise) for event in opened)
    leaders = {event.id for event in opened if event.config == SLOTS}
    metric_events = [event for event in opened if event.config in METRICS]
    assert {event.leader for event in metric_events} == leaders and len(leaders) == 4
    assert {event.config for event in metric_events} == set(METRICS[:8 if model == "spr" else 4])

    machine.hold_counters(9 - general_counters)
    daemon.wait_round(lambda later: later.family("metric")["coverage_topdown"] < 1)


@pytest.mark.parametrize("model, options, level_2", [
    ("icl", {}, FETCH), ("gnr", {}, DEFAULT_LEVEL_2), ("future", {}, DEFAULT_LEVEL_2),
    ("skx", {"smt": True}, FETCH), ("clx", {}, FETCH),
    ("icx", {"guest": True, "smt": True}, FETCH),
    ("spr", {"guest": True, "smt": True}, [*FETCH, "memory_bound", "core_bound"])])
def test_each_intel_design_gives_the_same_breakdown(collectd, tmp_path, model, options, level_2):
    values = counted(count(collectd, Machine(tmp_path, model, **options)))
    assert values.family("topdown") == near(DEFAULT_LEVEL_1, 0.2)
    assert values.family("topdown_l2") == near({name: DEFAULT_LEVEL_2[name] for name in level_2})
    assert values.family("metric")["ipc"] == near(1.5, 0.001)


@pytest.mark.parametrize("model, resyncs", [("zen4", 0x96), ("zen5", 0x19f)])
def test_zen_has_five_parts_and_level_2(collectd, tmp_path, model, resyncs):
    machine = Machine(tmp_path, model, smt=True)
    machine.set_topdown({"retiring": 30, "bad_spec": 10, "fe_bound": 20, "be_bound": 25,
                         "smt_contention": 15, "fetch_lat": 12})
    retired = 2.5e9 * machine.model.cores[0].width * 0.3
    machine.set_rates({"branch_misses": 4e6, resyncs: 1e6, 0x2d6: 1e9, 0xa2d6: 6e8,
                       0x1000000c2: retired / 10})
    values = counted(count(collectd, machine))
    assert values.family("topdown") == near({"retiring": 30, "bad_speculation": 10,
                                             "frontend_bound": 20, "backend_bound": 25,
                                             "smt_contention": 15})
    assert values.family("topdown_l2") == near({
        "fetch_latency": 12, "fetch_bandwidth": 8, "branch_mispredicts": 8, "machine_clears": 2,
        "memory_bound": 15, "core_bound": 10, "heavy_operations": 3, "light_operations": 27})


def test_a_guest_that_lists_slots_but_refuses_it_uses_the_general_counters(collectd, tmp_path):
    machine = Machine(tmp_path, "icx", smt=True)
    machine.refuse(errno.EINVAL, "slots")
    daemon = count(collectd, machine, inner='Metric "per_slot" "instructions / slots"')
    values = counted(daemon)
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)
    assert values.family("metric")["per_slot"] > 0
    assert daemon.messages("TOPDOWN.SLOTS_P") and not daemon.messages("not working")


def test_any_other_pmu_gives_cycles_and_ipc(collectd, tmp_path):
    daemon = count(collectd, Machine(tmp_path, "generic"))
    values = counted(daemon)
    assert set(values.family("events")) == {"unhalted_cycles", "instructions", *SOFTWARE_EVENTS}
    assert values.family("metric")["ipc"] == near(1.5, 0.001)
    assert not values.family("topdown") and "topdown" not in values.family("health")
    assert len(daemon.messages("Model file")) == 1


@pytest.mark.parametrize("model", ["spr", "icx"])
def test_frontend_causes_match_a_published_run_and_leave_top_down_alone(collectd, tmp_path, model):
    row, = read_rows("frontend-causes-published.csv")
    machine = Machine(tmp_path, model)
    machine.set_frontend_causes(row)
    settings = 'ReportFrontendCauses true\nEvent "branches" "r151"'
    values = counted(count(collectd, machine, inner=settings))
    assert values.family("frontend") == near(
        {column[4:]: float(row[column]) for column in row if column.startswith("pct_")}, 0.1)
    assert values.family("metric")["coverage_topdown"] < 1
    assert values.family("topdown") == near(DEFAULT_LEVEL_1)


def test_scopes_divide_summed_counts(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=4, sockets=2)
    machine.set_topdown(DEFAULT_TOPDOWN | {"fe_bound": 50, "retiring": 10}, ipc=0.5, cpus=[1])
    machine.set_busy(0.25, cpus=[1])
    machine.set_busy(0, cpus=[2, 3])
    daemon = count(collectd, machine, "ReportByCpu true")
    values = daemon.wait_round(
        lambda values: values.family("topdown").get("frontend_bound") == near(26, 0.3))
    wait_metrics(daemon, ipc=(1.5 + 0.5 / 4) / 1.25)
    assert values.family("topdown", "cpu-1")["frontend_bound"] == near(50)
    assert set(values.family("metric", "cpu-1")) - {"busy_cpus"} == {"ipc"}
    assert not values.family("topdown_l2", "cpu-1") and not values.family("events", "cpu-1")
    # An idle socket has no shares, but its alert series goes on.
    assert not values.family("topdown", "socket-1")
    wait_metrics(daemon, "socket-1", frontend_stalled_cpus=0)


@pytest.mark.sanitized
def test_a_model_file_adds_a_cpu(collectd, tmp_path):
    machine = Machine(tmp_path, "generic")
    machine.set_rates({0x3f: 1e10, 0x3e: 2e9, 0x3d: 3e9, 0x3a: 4e9})
    (tmp_path / "mine.json").write_text(json.dumps({
        "name": "Mine", "extends": "generic", "cpus": "OtherVendor-1",
        "events": {"STALL_SLOT_FRONTEND": "r3e"},
        "formulas": {"slots": "r3f", "frontend_bound": "STALL_SLOT_FRONTEND / slots",
                     "backend_bound": "r3d / slots", "retiring": "r3a / slots",
                     "bad_speculation": "1 - frontend_bound - backend_bound - retiring"}}))
    daemon = count(collectd, machine, inner=f'Model "{tmp_path}/mine.json"')
    assert counted(daemon).family("topdown") == near(DEFAULT_LEVEL_1)
    assert daemon.messages("with model Mine")


@pytest.mark.sanitized
@pytest.mark.parametrize("retiring, cause", [("NO_SUCH.EVENT / slots", "NO_SUCH.EVENT"),
                                             ("1 - bad_speculation", "leads back to itself")])
def test_a_missing_input_withholds_the_whole_breakdown(collectd, tmp_path, retiring, cause):
    (tmp_path / "mine.json").write_text(json.dumps({
        "extends": "sapphirerapids", "cpus": "*", "formulas": {"retiring": retiring}}))
    daemon = count(collectd, Machine(tmp_path, "spr"), inner=f'Model "{tmp_path}/mine.json"')
    values = counted(daemon)
    assert not values.family("topdown") and not values.family("topdown_l2")
    assert values.family("metric")["ipc"] == near(1.5) and values.family("health")["counters"] == 0
    assert daemon.messages(cause)
