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
from harness.counting import counters_only
from harness.grafana import GraphiteDashboard, InfluxDashboard, PrometheusDashboard
from harness.level_3 import waiting_for_memory
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.pmu_uncore import Controllers
from harness.processes import free_port, running, wait_for
from harness.programs import sample_workload
from harness.shipped import writer
from harness.stores import Graphite, InfluxDB, Prometheus, serving
from harness.waits import CpuCgroup

HOSTILE = os.fsdecode(b'~evil \xff\xc3"x\';host=forged,a.b\n{*}\\')
TEMPLATES = "_Z4evilI" + "St6vectorIiSaIiEE" * 250 + "Evv"
FAMILIES = {f"cpustall_{name}" for name in """topdown topdown_l2 topdown_l3 frontend metric events
    memload memload_hist probe probe_hist task task_hist function_self function_total stack health
    drops pressure wait cgroup bottleneck bottleneck_stacks""".split()}
ONLY_BANDWIDTH = """LoadPlugin match_regex
    <Chain "PreCache">\n<Rule>
    <Match "regex">\nPlugin "^cpustall_bandwidth$"\nInvert true\n</Match>
    Target "stop"
    </Rule>\n</Chain>\n"""
SECONDS = 10
STORES = ["prometheus", "influxdb-udp", "influxdb-network", "graphite"]
HOT_FUNCTION = r"_evil_+x__host_forged\w*"
SERVICE = HOSTILE.replace("\n", "") + r"-@:\x2d.service"
SERVICE_IN_A_PATH = (r"%7Eevil%20%FF%C3%22x%27%3Bhost%3Dforged%2Ca.b%7B%2A%7D%5C"
                     r"-@:\x2d.service")
VM = "vm.example.net"
OWN_SHARES = "Functions by their own share of $event samples"
STACKS = "Stacks by share of $event samples"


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


def in_graphite(parts):
    return tuple(re.sub(r"[.,:\\]", "_", part) for part in parts)


def bandwidth_of_metal(directory, writers):
    """It needs Target "host", so a collectd that takes no samples sends it under the same name."""
    machine = Machine(directory / "controllers", "spr", cpus=2, sockets=2)
    Controllers(machine, "spr", channels=2).set_rates(1e6, 5e5)
    return Collectd(directory / "bandwidth", counters_only(),
                    hostname="metal", extra=ONLY_BANDWIDTH + writers, **machine.options())


def run_hosts(site, directory, ports):
    """A server with everything on and a VM with no PMU, until each has sent for SECONDS."""
    with contextlib.ExitStack() as stack:
        parent = stack.enter_context(CpuCgroup())
        service = parent.child(SERVICE)
        parent.set_quota(64)
        site.service = f"/{parent.path}/{SERVICE_IN_A_PATH}"
        socket = stack.enter_context(itt.socket_path())
        server = waiting_for_memory(directory / "server", sockets=2)
        server.set_rates({0x1020: 3e9, 0x1021: 1e7})  # L3 misses: their cycles, and their number
        server.stream_loads(loads(service.cgroup), per_second=1e6)
        writers = (writer("write-influxdb", site.influxdb.udp_port)
                   + writer("write-network", site.influxdb.network_port)
                   + writer("write-graphite", site.graphite.line_port))
        # On a busy machine the emitter is seldom asleep, and two looks a second can all miss it.
        target = (f'Target "cgroup" "{parent.path}"\nProfileDir ""\n'
                  "<Waits>\nFrequency 30\n</Waits>\n")
        everything = f"""{target}
            Cgroup "{parent.path}/*"
            MaxCgroups 1
            MaxCpuPercent 50
            <Counters>\nLevel 3\n</Counters>
            <Stacks>\nEvent "cpu" "bottleneck"\n</Stacks>
            <MemLoads>\nPeriod 1009\n</MemLoads>
            <Tasks>\nSocket "{socket}"\n</Tasks>"""
        site.metal = stack.enter_context(Collectd(
            directory / "metal", everything, hostname="metal", **server.options(),
            extra=writers + writer("write-prometheus", ports[0])
            + writer("write-graphite-tags", site.graphite.line_port)))
        site.vm = stack.enter_context(Collectd(
            directory / "guest", target, hostname=VM, interval=2,
            extra=writers + writer("write-prometheus", ports[1]),
            **Machine(directory / "vm", "none", cpus=2, guest=True).options()))
        site.bandwidth = stack.enter_context(
            bandwidth_of_metal(directory, writers + writer("write-prometheus", ports[2])))
        itt.wait_listening(site.metal)
        for command in [hostile_workload(directory)], itt.emitter(socket, 1, name=HOSTILE):
            stack.enter_context(running(service.wrap(server.confine(command))))

        wait_for(lambda: site.prometheus.value("count(up == 1)") == 3, "the first scrapes")
        first = site.metal.wait_round(lambda values: {key[0] for key in values} == FAMILIES,
                                      "every family of values")
        parent.child("one_too_many")
        site.start, site.end = int(first.time), int(first.time) + SECONDS
        for daemon in site.metal, site.vm:
            daemon.wait_round(lambda values: values.time > site.end + 1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    ports = [free_port() for _ in range(3)]
    with serving(Prometheus(directory / "prometheus", ports), InfluxDB(directory / "influxdb"),
                 Graphite(directory / "graphite")) as (prometheus, influxdb, graphite):
        site = SimpleNamespace(prometheus=prometheus, influxdb=influxdb, graphite=graphite)
        run_hosts(site, directory, ports)
        paths = {".".join(["collectd", *in_graphite([host, *key])])
                 for host, daemon in [("metal", site.metal), ("metal", site.bandwidth),
                                      (VM, site.vm)]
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


def vm_in(store):
    return in_graphite([VM])[0] if store == "graphite" else VM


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
        labels["type"] = name.replace(",", "/")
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
    stored = site.prometheus.api("series", {"match[]": '{__name__=~".*cpustall_.*"}'})
    assert {series["instance"] for series in stored} == {"metal", VM}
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
        assert tags["host"] in ("metal", VM)
        key = series["name"].removesuffix(suffix), tags["instance"], tags["type"]
        name = tags["type_instance"].replace("\\\\", "\\")  # write_influxdb_udp doubles it
        stored[tags["host"], (*key, name)] = dict(series["values"])
    rounds = site.metal.rounds()
    for key in steady(site.metal):
        points = stored["metal", key]
        pairs = [(points[int(values.time)], values[key]) for values in rounds
                 if key in values and int(values.time) in points]
        assert any(got == pytest.approx(sent, abs=1e-5) for got, sent in pairs), (key, pairs)
    assert not re.search("unable to parse|Failed to (parse|write)|conflict", site.influxdb.log())


def test_graphite_has_every_path(site):
    assert site.graphite.find("collectd.*") == ["metal", vm_in("graphite")]
    found = site.graphite.render("removeEmptySeries(collectd.metal.*.*.*.*)", site.start,
                                 site.end + 2)
    assert set(map(in_graphite, steady(site.metal))) <= {
        tuple(series["target"].split(".")[2:]) for series in found}


def test_graphite_has_every_tagged_series(site):
    parts = ["plugin", "plugin_instance", "type", "type_instance"]

    def all_tagged():
        found = site.graphite.render("removeEmptySeries(seriesByTag('plugin=~cpustall'))",
                                     site.start, site.end + 2)
        keys = {in_graphite(series["tags"][part] for part in parts) for series in found}
        return set(map(in_graphite, steady(site.metal))) <= keys and found
    for series in wait_for(all_tagged, "every tagged series", 120):
        assert set(series["tags"]) == {"name", "host", *parts}
        assert series["tags"]["host"] == "metal"


@pytest.mark.parametrize("view", ["host", "fleet"])
@pytest.mark.parametrize("store", STORES)
def test_every_variable_and_panel_has_data(site, store, view):
    page = dashboard(site, store, view, **({"host": "metal"} if view == "host" else {}))
    assert all(page.choices.values()), page.choices
    assert [panel["title"] for panel in page.panels if not page.show(panel)] == []


def service_scope(site):
    scope, = {key[1] for key in steady(site.metal) if key[1].startswith("cgroup-")}
    return scope


def assert_a_mean_of(site, shown, figure):
    """Which intervals a range takes in depends on the store's delay, and InfluxDB counts a step
    without one as 0. So a mean is held only to the least and the most that were sent."""
    sent = []
    for values in site.metal.rounds():
        with contextlib.suppress(KeyError):
            sent += [figure(values)] if values.time > site.start - 3 else []
    steps_filled = len({int(values.time) for values in rounds_shown(site.metal, site)}) - 1
    assert min(sent) * steps_filled / (SECONDS + 1) <= shown <= max(sent) * 1.001


def rounds_shown(daemon, site):
    return [values for values in daemon.rounds() if site.start < values.time <= site.end]


@pytest.mark.parametrize("store", STORES)
def test_host_panels_show_what_was_simulated(site, store):
    page = dashboard(site, store, "host", host="metal")
    cgroup = service_scope(site)
    assert page.choices["host"] == ["metal", vm_in(store)]
    assert page.choices["scope"] == ["all", cgroup]
    assert page.choices["part"] == ["all", "socket-0", "socket-1"]
    shares = {name: statistics.median(values) for name, values in page.show("Top-down").items()}
    assert shares == pytest.approx({"retiring": 10, "bad_speculation": 10, "frontend_bound": 20,
                                    "backend_bound": 60}, abs=1)
    assert page.show("Flagged path of the whole target") == {
        "backend_bound": [1], "memory_bound": [2], "l3_miss_bound": [3]}
    rates = {name: statistics.median(each) for name, each in page.show("Memory bandwidth").items()}
    assert {name.replace(".", " "): rate for name, rate in rates.items()} == pytest.approx({
        f"{scope} {direction}": sockets * 2 * lines * 64
        for scope, sockets in [("all", 2), ("socket-0", 1), ("socket-1", 1)]
        for direction, lines in [("read", 1e6), ("write", 5e5)]}, rel=0.3)
    percentiles = page.show("Load percentiles: $source")
    assert statistics.median(percentiles["p99_cycles"]) == pytest.approx(900, rel=0.03)

    page = dashboard(site, store, "host", host="metal", scope=cgroup)
    assert page.values["part"] == cgroup
    for title in ["Top-down", "Load p99 by source", "Percentiles of task $task", STACKS,
                  "Waiting: pressure", "Waiting: threads"]:
        assert page.show(title), title

    page = dashboard(site, store, "host", host="metal", event="wait")
    assert any("itt_emitter" in name for name in page.show(OWN_SHARES))


@pytest.mark.parametrize("store", STORES)
def test_function_tables_show_the_share_over_the_range(site, store):
    rounds = rounds_shown(site.metal, site)
    sent = statistics.mean(
        sum(share for name, share in values.family("function_self", "cpu-all").items()
            if re.search(f"-{HOT_FUNCTION}-", name)) for values in rounds)
    rows = dashboard(site, store, "host", host="metal").show(OWN_SHARES)
    shown, = (values[-1] for name, values in rows.items()
              if name.count("_evil") == 2 and "vector" not in name)
    assert shown == pytest.approx(sent, rel=0.3)


def test_function_tables_take_in_every_interval_however_long_the_step(site):
    page = dashboard(site, "prometheus", "host", host="metal")
    fine = page.show(OWN_SHARES)
    page.values["__interval"] = f"{SECONDS}s"
    assert page.show(OWN_SHARES) == {name: pytest.approx(share) for name, share in fine.items()}


@pytest.mark.parametrize("store", STORES)
def test_the_first_screen_names_the_service_and_its_function_in_cpus(site, store):
    scope = service_scope(site)
    page = dashboard(site, store, "host", host="metal", scope=scope)
    name = site.service if store == "prometheus" else scope
    (service, row), = page.table("Services").items()
    assert service == name == page.texts.get(scope, scope)
    assert set(page.show("Running: CPUs by service")) == {"all", name}
    assert row["Backend bound"] == pytest.approx(60, abs=1) and row["Throttled"] == 0
    assert_a_mean_of(site, row["CPUs"], lambda values: values.family("metric", scope)["busy_cpus"])

    def sent(values):
        shares = values.family("function_self", f"cpu-{scope}")
        share = sum(shares[name] for name in shares if re.search(f"-{HOT_FUNCTION}-", name))
        return share / 100 * values.family("stack", f"cpu-{scope}")["weight_per_second"]
    for title in "Functions that run", "Running functions over time":
        cpus, = (statistics.mean(values) for name, values in page.show(title).items()
                 if name.count("_evil") == 2 and "vector" not in name)
        assert_a_mean_of(site, cpus, sent)
    assert any("itt_emitter" in name for name in page.show("Functions that wait"))


@pytest.mark.parametrize("store", STORES)
def test_heatmaps_are_in_events_a_second(site, store):
    page = dashboard(site, store, "host", host=vm_in(store))
    page.values |= {"__interval": "2s", "__interval_ms": "2000", "__rate_interval": "8s"}
    cells = page.show("Probe latency")
    # Only the last of Prometheus's windows lie within the time that the host has been scraped.
    columns = cells["+Inf"][-3:] if store == "prometheus" else map(sum, zip(*cells.values()))
    sent = [sum(values.family("probe", node)["samples"] for node in values.instances("probe"))
            for values in rounds_shown(site.vm, site)]
    assert statistics.median(columns) == pytest.approx(statistics.median(sent) / 2, rel=0.3)


@pytest.mark.parametrize("store", STORES)
def test_only_the_drops_that_happen_are_drawn(site, store):
    rounds = site.metal.rounds()
    first, last = (values.family("drops") for values in (rounds[0], rounds[-1]))
    shown = dashboard(site, store, "host", host="metal").show("Drops")
    assert {"dropped_cgroups"} <= set(shown) <= {name for name in last if last[name] > first[name]}


@pytest.mark.parametrize("store", STORES)
def test_a_signal_is_off_only_on_a_host_that_is_not_silent(site, store):
    page = dashboard(site, store, "host", host=vm_in(store))
    assert [page.show(title)[title.lower()][-1] for title in ("Stacks", "Tasks")] == [1, -1]
    page.values["host"] = "silent"
    assert not page.show("Tasks")


@pytest.mark.parametrize("store", STORES)
def test_fleet_percentiles_come_from_the_buckets(site, store):
    page = dashboard(site, store, "fleet")
    shown = page.show("Latency of $source loads")
    medians = {name: statistics.median_low(values) for name, values in shown.items()}
    assert 192 < medians["p50"] <= 256 and 192 < medians["p90"] <= 256
    assert 768 < medians["p99"] <= 1024
    task = page.values["task"] + "-all"
    # The tasks are real, so their latency moves with the machine's load.
    sent = [values.family("task", task)["p50_ns"] for values in rounds_shown(site.metal, site)]
    p50 = statistics.median(page.show("Latency of task $task")["p50"])
    assert min(sent) / 2.1 < p50 < max(sent) * 2.1
    assert page.show("Hosts: Backend bound") == {"metal": [pytest.approx(60, abs=1)]}
    working = page.show("Hosts on which each signal works")
    assert (max(working["stacks"]), max(working["topdown"])) == (2, 1)


@pytest.mark.parametrize("store", STORES)
def test_a_host_with_no_pmu_has_a_useful_page_that_explains_the_rest(site, store):
    page = dashboard(site, store, "host", host=vm_in(store))
    empty = {panel["title"]: panel["fieldConfig"]["defaults"]["noValue"]
             for panel in page.panels if not page.show(panel)}
    assert {"Top-down", "Load latency: $source, whole host"} <= set(empty)
    for title, reason in empty.items():
        assert re.search("PMU|PEBS|CPU|<Tasks>|Cgroup|No drop", reason), title
    assert {panel["title"] for panel in page.open_panels} & set(empty) == {
        "Frontend stalls", "Backend stalls", "Services"}
    assert not {"Probe latency", STACKS, "Switches, migrations and faults", "Run-queue delay",
                "CPU use"} & set(empty)
