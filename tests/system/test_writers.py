"""Real collectd writes through each shipped set-up to real stores, which the dashboards query."""
import contextlib
import os
import re
import statistics
import subprocess
from types import SimpleNamespace

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.grafana import GraphiteDashboard, InfluxDashboard, PrometheusDashboard
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.processes import Cgroup, free_port, running, wait_for
from harness.programs import sample_workload
from harness.shipped import writer
from harness.stores import Graphite, InfluxDB, Prometheus, serving

HOSTILE = os.fsdecode(b'~evil \xff\xc3"x\';host=forged,a.b\n{*}\\')
TEMPLATES = "_Z4evilI" + "St6vectorIiSaIiEE" * 250 + "Evv"
FAMILIES = {f"cpustall_{name}" for name in """topdown topdown_l2 frontend metric events memload
    memload_hist probe probe_hist task task_hist function_self function_total stack health
    drops""".split()}
SECONDS = 10
STORES = ["prometheus", "influxdb-udp", "influxdb-network", "graphite"]
HOT_FUNCTION = r"_evil_+x__host_forged\w*"


def hostile_workload(directory):
    """The sample workload, with its 60% function and itself named HOSTILE."""
    program = directory / HOSTILE
    subprocess.run(["objcopy", "--redefine-sym", f"parse_request={HOSTILE.replace('=', '_')}",
                    "--redefine-sym", f"search_index={TEMPLATES}", sample_workload(), program],
                   check=True)
    return program


def loads(cgroup):
    """From DRAM, p50 and p90 are 200 cycles and p99 is 900."""
    kinds = [(200, "dram")] * 47 + [(900, "dram")] * 3 + [(400, "remote_dram")] * 25
    kinds += [(40, "l1")] * 25
    inode = cgroup.directory.stat().st_ino
    return [Load(latency, source, cgroup_id=inode) for latency, source in kinds]


def steady(daemon):
    """The series that were sent in each of the last intervals."""
    return set.intersection(*map(set, daemon.rounds()[-SECONDS // 2:]))


def run_hosts(site, directory, ports):
    """A server with everything on and a VM with no PMU, until each has sent SECONDS intervals."""
    with contextlib.ExitStack() as stack:
        parent = stack.enter_context(Cgroup())
        service = parent.child(HOSTILE.replace("\n", ""))
        socket = stack.enter_context(itt.socket_path())
        server = Machine(directory / "server", "spr", cpus=2, sockets=2)
        server.stream_loads(loads(service), per_second=1e6)
        writers = (writer("write-influxdb", site.influxdb.udp_port)
                   + writer("write-network", site.influxdb.network_port)
                   + writer("write-graphite", site.graphite.line_port))
        target = f'Target "cgroup" "{parent.path}"\nProfileDir ""\n'
        everything = f"""{target}
            Cgroup "{parent.path}/*"
            MaxCpuPercent 50
            <Counters>\nReportFrontendCauses true\n</Counters>
            <MemLoads>\nPeriod 1009\n</MemLoads>
            <Tasks>\nSocket "{socket}"\n</Tasks>"""
        site.metal = stack.enter_context(Collectd(
            directory / "metal", everything, hostname="metal", **server.options(),
            extra=writers + writer("write-prometheus", ports[0])
            + writer("write-graphite-tags", site.graphite.line_port)))
        site.vm = stack.enter_context(Collectd(
            directory / "guest", target, hostname="vm",
            extra=writers + writer("write-prometheus", ports[1]),
            **Machine(directory / "vm", "none", cpus=2, guest=True).options()))
        itt.wait_listening(site.metal)
        for command in [hostile_workload(directory)], itt.emitter(socket, 1, name=HOSTILE):
            stack.enter_context(running(service.wrap(server.confine(command))))

        wait_for(lambda: site.prometheus.value("count(up == 1)") == 2, "the first scrapes")
        first = site.metal.wait_round(lambda values: {key[0] for key in values} == FAMILIES,
                                      "every family of values")
        site.start, site.end = int(first.time), int(first.time) + SECONDS
        for daemon in site.metal, site.vm:
            daemon.wait_round(lambda values: values.time > site.end + 1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    ports = [free_port(), free_port()]
    with serving(Prometheus(directory / "prometheus", ports), InfluxDB(directory / "influxdb"),
                 Graphite(directory / "graphite")) as (prometheus, influxdb, graphite):
        site = SimpleNamespace(prometheus=prometheus, influxdb=influxdb, graphite=graphite)
        run_hosts(site, directory, ports)
        paths = {".".join(["collectd", host, *key])
                 for host, daemon in [("metal", site.metal), ("vm", site.vm)]
                 for key in steady(daemon)}
        whisper = graphite.directory / "whisper"
        wait_for(lambda: all((whisper / f"{path.replace('.', '/')}.wsp").exists()
                             for path in paths), "carbon to create its files", 120)
        yield site


def dashboard(site, store, view, **chosen):
    span = view, site.start, site.end
    if store == "prometheus":
        return PrometheusDashboard(site.prometheus, *span, **chosen)
    if store == "graphite":
        return GraphiteDashboard(site.graphite, *span, **chosen)
    return InfluxDashboard(site.influxdb, store.split("-")[1], *span, **chosen)


def in_prometheus(plugin, instance, kind, name):
    """The name and labels that docs/writers.md promises for a collectd identifier."""
    family = plugin.removeprefix("cpustall_").split("_")[0]
    labels = {"scope": instance}
    if family == "probe":
        labels = {"node": instance.removeprefix("local-node-")}
    elif family in ("memload", "task", "function", "stack"):
        subject = {"memload": "source", "task": "task"}.get(family, "event")
        labels = dict(zip([subject, "scope"], instance.split("-", 1)))
    if plugin.endswith("_hist"):
        start = f"cpustall_{family}_{'cycles' if family == 'memload' else 'ns'}"
        if name == "sum":
            return {"__name__": f"{start}_sum", **labels}
        return {"__name__": f"{start}_bucket", **labels,
                "le": "+Inf" if name == "inf" else str(int(name))}
    if kind == "count":
        return {"__name__": f"{plugin}_{name}", **labels}
    if family in ("function", "stack"):
        labels |= {family: name} if name == "other" else zip(["process", family, "hash"],
                                                             name.split("-"))
    else:
        labels["type"] = name
    return {"__name__": plugin + {"gauge": "", "derive": "_total"}.get(kind, f"_{kind}"), **labels}


@pytest.mark.sanitized
def test_the_hostile_names_are_among_those_sent(site):
    keys = steady(site.metal)
    assert {key[0] for key in keys} == FAMILIES
    functions = [key[3] for key in keys if key[0] == "cpustall_function_self"]
    assert any(re.fullmatch(rf"_evil\w+-{HOT_FUNCTION}-\w{{8}}", name) for name in functions)
    assert any("vector" in name or "6vectorIi" in name for name in functions), functions
    assert any(re.fullmatch(r"demo__evil\w+-cgroup-\w*evil\w+", key[1]) for key in keys)


def test_prometheus_has_every_series_with_plain_labels(site):
    stored = site.prometheus.api("series", {"match[]": '{__name__=~".*cpustall.*"}'})
    assert {series["instance"] for series in stored} == {"metal", "vm"}
    assert not [series for series in stored if series["__name__"].startswith("collectd_")]
    stored = {frozenset(series.items()) for series in stored}
    for key in steady(site.metal):
        labels = {"job": "collectd", "instance": "metal", **in_prometheus(*key)}
        assert key[2] == "bucket" or frozenset(labels.items()) in stored, (key, labels)


def test_histogram_quantile_recovers_a_known_p99(site):
    def rate(series):
        return f'rate(cpustall_memload_cycles_{series}, source="dram", scope="all"}}[{SECONDS}s])'
    buckets = rate('bucket{instance="metal"')
    p99 = site.prometheus.value(f"histogram_quantile(0.99, {buckets})", time=site.end)
    assert 768 < p99 <= 1024
    mean = rate('sum{instance="metal"') + " / ignoring (le) " + rate('bucket{le="+Inf"')
    assert site.prometheus.value(mean, time=site.end) == pytest.approx(242, rel=0.2)


@pytest.mark.parametrize("database, suffix", [("udp", ""), ("network", "_value")])
def test_influxdb_has_every_series_and_its_values(site, database, suffix):
    stored = {}
    for series in site.influxdb.query(database, "SELECT value FROM /cpustall/ GROUP BY *"):
        tags = series["tags"]
        assert set(tags) == {"host", "instance", "type", "type_instance"}
        assert tags["host"] in ("metal", "vm")
        key = series["name"].removesuffix(suffix), tags["instance"], tags["type"]
        stored[tags["host"], (*key, tags["type_instance"])] = dict(series["values"])
    rounds = site.metal.rounds()
    for key in steady(site.metal):
        points = stored["metal", key]
        pairs = [(points[int(values.time)], values[key]) for values in rounds
                 if key in values and int(values.time) in points]
        assert any(got == pytest.approx(sent, abs=1e-5) for got, sent in pairs), (key, pairs)
    assert not re.search("unable to parse|Failed to (parse|write)|conflict", site.influxdb.log())


def test_graphite_has_every_path(site):
    assert site.graphite.find("collectd.*") == ["metal", "vm"]
    found = site.graphite.render("removeEmptySeries(collectd.metal.*.*.*.*)", site.start,
                                 site.end + 2)
    assert steady(site.metal) <= {tuple(series["target"].split(".")[2:]) for series in found}


def test_graphite_has_every_tagged_series(site):
    parts = ["plugin", "plugin_instance", "type", "type_instance"]

    def all_tagged():
        found = site.graphite.render("removeEmptySeries(seriesByTag('plugin=~cpustall'))",
                                     site.start, site.end + 2)
        keys = {tuple(series["tags"][part] for part in parts) for series in found}
        return steady(site.metal) <= keys and found
    for series in wait_for(all_tagged, "every tagged series", 120):
        assert set(series["tags"]) == {"name", "host", *parts}
        assert series["tags"]["host"] == "metal"


@pytest.mark.parametrize("view", ["host", "fleet"])
@pytest.mark.parametrize("store", STORES)
def test_every_variable_and_panel_has_data(site, store, view):
    page = dashboard(site, store, view, **({"host": "metal"} if view == "host" else {}))
    assert all(page.choices.values()), page.choices
    assert [panel["title"] for panel in page.panels if not page.show(panel)] == []


@pytest.mark.parametrize("store", STORES)
def test_host_panels_show_what_was_simulated(site, store):
    page = dashboard(site, store, "host", host="metal")
    cgroup, = {key[1] for key in steady(site.metal) if key[1].startswith("cgroup-")}
    assert page.choices["host"] == ["metal", "vm"]
    assert page.choices["scope"] == ["all", cgroup, "socket-0", "socket-1"]
    shares = {name: statistics.median(values) for name, values in page.show("Top-down").items()}
    assert shares == pytest.approx({"retiring": 40, "bad_speculation": 10, "frontend_bound": 20,
                                    "backend_bound": 30}, abs=1)
    percentiles = page.show("Load percentiles: $source")
    assert statistics.median(percentiles["p99_cycles"]) == pytest.approx(900, rel=0.03)

    page = dashboard(site, store, "host", host="metal", scope=cgroup)
    for title in ["Top-down", "Load p99 by source", "Task percentiles: $task", "Stacks: $event"]:
        assert page.show(title), title


@pytest.mark.parametrize("store", STORES)
def test_function_tables_show_the_share_over_the_range(site, store):
    rounds = [values for values in site.metal.rounds() if site.start < values.time <= site.end]
    sent = statistics.mean(
        sum(share for name, share in values.family("function_self", "cpu-all").items()
            if re.search(f"-{HOT_FUNCTION}-", name)) for values in rounds)
    rows = dashboard(site, store, "host", host="metal").show("Functions by their own share: $event")
    shown, = (values[-1] for name, values in rows.items()
              if name.count("_evil") == 2 and "vector" not in name)
    assert shown == pytest.approx(sent, rel=0.3)


@pytest.mark.parametrize("store", STORES)
def test_fleet_percentiles_come_from_the_buckets(site, store):
    page = dashboard(site, store, "fleet")
    shown = page.show("Load latency: $source")
    medians = {name: statistics.median_low(values) for name, values in shown.items()}
    assert 192 < medians["p50"] <= 256 and 192 < medians["p90"] <= 256
    assert 768 < medians["p99"] <= 1024
    task = page.values["task"] + "-all"
    sent = statistics.median(values.family("task", task)["p50_ns"]
                             for values in site.metal.rounds()[-SECONDS:])
    assert sent / 2.1 < statistics.median(page.show("Task latency: $task")["p50"]) < sent * 2.1
    assert page.show("Hosts: backend bound") == {"metal": [pytest.approx(30, abs=1)]}
    working = page.show("Hosts on which each signal works")
    assert (max(working["stacks"]), max(working["topdown"])) == (2, 1)


@pytest.mark.parametrize("store", STORES)
def test_a_host_with_no_pmu_has_a_useful_page_that_explains_the_rest(site, store):
    page = dashboard(site, store, "host", host="vm")
    empty = {panel["title"]: panel["fieldConfig"]["defaults"]["noValue"]
             for panel in page.panels if not page.show(panel)}
    assert {"Top-down", "Load latency: $source, whole host"} <= set(empty)
    for title, reason in empty.items():
        assert re.search("PMU|PEBS|CPU|<Tasks>", reason) or title == "Tasks", title
    assert not {"Probe latency", "Stacks: $event", "Switches, migrations and faults",
                "CPU use"} & set(empty)
