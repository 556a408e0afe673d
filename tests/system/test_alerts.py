"""The shipped alerts, in real collectd's threshold plugin and in real Prometheus."""
import contextlib
import re
import socket
import subprocess
import time
import urllib.parse
from types import SimpleNamespace

import pytest
import yaml

from harness import itt
from harness.collectd import Collectd
from harness.grafana import PrometheusDashboard
from harness.paths import SOURCE
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.processes import free_port, running, wait_for
from harness.shipped import CONF, shipped, writer
from harness.stores import Prometheus, serving

THRESHOLDS = shipped("collectd/thresholds.conf")
ALERTS = [rule for group in yaml.safe_load(shipped("prometheus/cpustall-rules.yml"))["groups"]
          for rule in group["rules"] if "alert" in rule]
FAST_LOADS, SLOW_LOADS = [Load(200, "dram")], [Load(3000, "dram")]
FRONTEND_BOUND = {"retiring": 10, "bad_spec": 10, "fe_bound": 70, "be_bound": 10}
NEED_HISTORY = {"lock-waits", "disk-waits"}
# Scrapes get one second here, which an overloaded test machine can miss.
FROM_A_BUSY_MACHINE = "CpustallSilent"


def notifications(daemon, identifier):
    """The severities so far for HOST/PLUGIN-INSTANCE/TYPE-INSTANCE, less the OKAY of a new one."""
    fields = re.compile(r"Notification: severity = (\w+), host = (\S+), plugin = (\S+), "
                        r"plugin_instance = (\S+), type = (\S+), type_instance = (\S+),")
    found = [match[1] for match in map(fields.search, daemon.messages("Notification"))
             if match and "{}/{}-{}/{}-{}".format(*match.groups()[1:]) == identifier]
    return found[1:] if found[:1] == ["OKAY"] else found


def test_the_prometheus_rules_pass_their_tests():
    subprocess.run(["promtool", "check", "config", "prometheus.yml"], cwd=CONF / "prometheus",
                   check=True)
    subprocess.run(["promtool", "test", "rules", "cpustall-rules-test.yml"],
                   cwd=CONF / "prometheus", check=True)


def test_every_alert_links_to_a_runbook_that_leads_to_a_report():
    sections = re.split(r"^### ", (SOURCE / "docs/alerts.md").read_text(), flags=re.M)[1:]
    runbooks = {text.splitlines()[0].lower().replace(" ", "-") for text in sections
                if re.search("cpustall report .*--since", text)}
    assert {alert["annotations"]["runbook_url"].split("#")[1] for alert in ALERTS} == runbooks
    assert set(re.findall(r"alerts\.md#(\S+)", THRESHOLDS)) == runbooks - NEED_HISTORY


def test_every_alert_links_to_the_addresses_that_the_operator_sets(tmp_path):
    addresses = {"http://localhost:3000": "https://example.net/grafana",
                 "file:///usr/share/doc/cpustall/alerts.md": "https://example.net/wiki/cpustall"}
    host = {'instance="bad"': 'instance="b&d"', "instance: bad": "instance: b&d",
            " bad ": " b&d ", "var-host=bad": "var-host=b%26d"}
    (tmp_path / "cpustall-rules.yml").write_text(
        shipped("prometheus/cpustall-rules.yml", addresses))
    cases = yaml.safe_load(shipped("prometheus/cpustall-rules-test.yml", addresses | host))
    cases["tests"], = ([case] for case in cases["tests"] if "throttled service" in case["name"])
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(cases))
    subprocess.run(["promtool", "test", "rules", "cases.yml"], cwd=tmp_path, check=True)
    links = {(notes["dashboard_url"], notes["runbook_url"].split("#")[0])
             for notes in (alert["annotations"] for alert in ALERTS)}
    assert len(links) == 1, "the other alerts make their links in the same way"


def test_every_signal_is_watched():
    row = re.search(r"^\| (.*) \| The signals \|$", (SOURCE / "docs/values.md").read_text(), re.M)
    signals = set(re.findall(r"\w+", row[1]))
    rule, = (alert for alert in ALERTS if alert["alert"] == "CpustallSignalStopped")
    assert set(re.search('type=~"(.*)"', rule["expr"])[1].split("|")) == signals
    assert set(re.findall(r'Instance "(\w+)"\s+FailureMin 1', THRESHOLDS)) == signals


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """Hands the thresholds a run of values for a new host, and returns the notifications."""
    with itt.socket_path() as path, Collectd(
            tmp_path_factory.mktemp("judge"), itt.tasks_only(path, tasks="Enable false"),
            capture=False,
            extra=f'{THRESHOLDS}\nLoadPlugin unixsock\n<Plugin unixsock>\nSocketFile "{path}"\n'
                  "</Plugin>") as daemon, socket.socket(socket.AF_UNIX) as control:
        daemon.wait_until(lambda: control.connect_ex(str(path)) == 0, "the control socket")
        lines = control.makefile("rw")
        hosts = iter(range(1000))

        def put(identifier, when, value, interval):
            print(f"PUTVAL {identifier} interval={interval} {when}:{value}", file=lines, flush=True)
            assert lines.readline().startswith("0 ")

        def run(series, values, interval=3600):
            host, start = f"host{next(hosts)}", int(time.time()) - 10 * len(values)
            for index, value in enumerate(values):
                put(f"{host}/{series}", start + 10 * index, value, interval)
            marker = f"{host}/cpustall_task-end/count-slow_samples"
            put(marker, start, 0, 3600)
            daemon.wait_until(lambda: daemon.messages(f"host = {host}, plugin = cpustall_task, "
                                                      "plugin_instance = end,"), "the last value")
            return lambda: notifications(daemon, f"{host}/{series}")
        yield run


@pytest.mark.parametrize("series, good, nearly_good, bad, severity", [
    ("cpustall_memload-dram-all/count-slow_samples", 5, 400, 600, "WARNING"),
    ("cpustall_memload-remote_dram-all/count-slow_samples", 5, 400, 600, "WARNING"),
    ("cpustall_probe-local-node-1/latency-p90_ns", 250, 700, 900, "WARNING"),
    ("cpustall_task-db_get-cgroup-db/count-slow_samples", 0, 1, 6, "WARNING"),
    ("cpustall_metric-all/gauge-frontend_stalled_cpus", 0.5, 30, 40, "WARNING"),
    ("cpustall_pressure-cgroup-db/percent-throttled", 0, 15, 100, "WARNING"),
    ("cpustall_pressure-all/percent-cpu_some", 5, 30, 60, "WARNING"),
    ("cpustall_pressure-cgroup-db/percent-io_full", 5, 20, 60, "WARNING"),
    ("cpustall_pressure-cgroup-db/percent-memory_full", 0, 8, 20, "WARNING"),
    ("cpustall_health-all/gauge-waits", 1, 0, 0, "FAILURE"),
    ("cpustall_drops-all/derive-lost_samples", 0, 50, 200, "WARNING"),
    ("cpustall_health-all/gauge-memloads", 1, 0, 0, "FAILURE"),
])
def test_a_threshold_ignores_spikes_and_does_not_flap(judge, series, good, nearly_good, bad,
                                                      severity):
    def outcome(values):
        if "derive" in series:
            values = [sum(values[:index]) for index in range(len(values) + 1)]
        return judge(series, values)()
    assert outcome([good, *[bad] * 5] * 4) == []
    assert outcome([good, *[bad] * 6, *[nearly_good, bad] * 10]) == [severity]
    assert outcome([good, *[bad] * 6, *[nearly_good, bad] * 10, good]) == [severity, "OKAY"]


def test_only_the_plugin_as_a_whole_is_missed(judge):
    task = judge("cpustall_task-db_get-all/count-slow_samples", [0], interval=0.1)
    plugin = judge("cpustall_health-all/gauge-series", [600], interval=0.1)
    assert wait_for(plugin, "the notice of a silent host") == ["FAILURE"]
    assert task() == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A 64-CPU server, an idle one and a VM with no PMU, under both kinds of alert."""
    directory = tmp_path_factory.mktemp("site")
    ports = {host: free_port() for host in ("server", "idle", "vm")}
    machines = {host: Machine(directory / host, "icx", cpus=64) for host in ("server", "idle")}
    machines["vm"] = Machine(directory / "vm", "none", guest=True)
    machines["server"].stream_loads(FAST_LOADS, per_second=32_000)
    machines["idle"].set_topdown(FRONTEND_BOUND)
    machines["idle"].set_busy(0.01)
    machines["idle"].stream_loads(SLOW_LOADS, per_second=10_000)
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(itt.socket_path())
        prometheus, = stack.enter_context(
            serving(Prometheus(directory / "prometheus", list(ports.values()))))
        # The real probe and the real pressure would report on this machine's neighbours.
        common = ('ProfileDir ""\nMaxCpuPercent 50\n<MemLoads>\nPeriod 1009\n</MemLoads>\n'
                  "<Probe>\nEnable false\n</Probe>\n<Waits>\nEnable false\n</Waits>\n")
        tasks = {"server": f'<Tasks>\nSocket "{path}"\nSlowMs 10\n</Tasks>'}
        daemons = {host: stack.enter_context(Collectd(
            directory / f"{host}-collectd", common + tasks.get(host, ""), hostname=host,
            extra="Timeout 20\n" + THRESHOLDS + writer("write-prometheus", port),
            **machines[host].options()))
            for host, port in ports.items()}
        itt.wait_listening(daemons["server"])
        wait_for(lambda: prometheus.value("count(cpustall_health{type='series'})") == 3, "scrapes")
        yield SimpleNamespace(prometheus=prometheus, daemons=daemons, machine=machines["server"],
                              socket=path)


def follow(site, alert):
    """The link must name the host view, and choose only what its menus offer."""
    url = urllib.parse.urlsplit(alert["annotations"]["dashboard_url"])
    chosen = {name.removeprefix("var-"): value for name, value in urllib.parse.parse_qsl(url.query)}
    now = int(time.time()) + 1
    page = PrometheusDashboard(site.prometheus, "host", now - 60, now, **chosen)
    assert url.path == f"/d/{page.uid}"
    assert page.values["host"] == alert["labels"]["instance"]


def test_trouble_raises_each_alert_once_and_its_end_clears_it(site):
    daemon = site.daemons["server"]
    watched = ["cpustall_memload-dram-all/count-slow_samples",
               f"cpustall_task-{itt.series_name('demo.request')}/count-slow_samples",
               "cpustall_metric-all/gauge-frontend_stalled_cpus"]

    def expect(severities, alerts):
        def state():
            return ([notifications(daemon, f"server/{series}") for series in watched],
                    {alert["labels"]["alertname"] for alert in site.prometheus.firing()
                     if alert["labels"]["instance"] == "server"} - {FROM_A_BUSY_MACHINE})
        wait_for(lambda: state() == ([severities] * len(watched), alerts),
                 lambda: f"{severities} and {alerts}, not {state()}", 90)

    daemon.wait_round(lambda values: values.family("memload", "dram-all").get("samples", 0) > 500)
    expect([], set())
    site.machine.stream_loads(SLOW_LOADS, per_second=32_000)
    site.machine.set_topdown(FRONTEND_BOUND)
    with running(itt.emitter(site.socket, 15)):
        expect(["WARNING"], {"CpustallDramLatency", "CpustallTaskLatency", "CpustallFrontendBound"})
        for alert in site.prometheus.firing():
            follow(site, alert)
    # The hardest way to recover: the loads and tasks do not get faster, they cease.
    site.machine.stream_loads(FAST_LOADS, per_second=0)
    site.machine.set_busy(0.01)
    expect(["WARNING", "OKAY"], set())


@pytest.mark.parametrize("host", ["idle", "vm"])
def test_nothing_fires_on_an_idle_host_or_a_vm(site, host):
    daemon = site.daemons[host]
    daemon.wait_until(lambda: len(daemon.rounds()) >= 12, "time enough for any alert")
    if host == "idle":
        assert daemon.rounds()[-1].family("topdown")["frontend_bound"] > 50
        assert any(values.family("memload", "dram-all").get("slow_samples")
                   for values in daemon.rounds())
    assert daemon.messages("severity = OKAY")
    assert not daemon.messages("severity = WARNING") + daemon.messages("severity = FAILURE")
    assert not site.prometheus.query(f'present_over_time(ALERTS{{instance="{host}", '
                                     f'alertstate="firing", alertname!="{FROM_A_BUSY_MACHINE}"}}'
                                     "[1h])")
