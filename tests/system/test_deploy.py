"""From the dashboard to the function. A deploy makes one Python function and one Java method hot
among six other services, under real collectd and Prometheus."""
import contextlib
import math
import os
import re
import signal
import subprocess
import time
from collections import Counter
from statistics import mean
from types import SimpleNamespace

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.command import cpustall, report_json
from harness.grafana import PrometheusDashboard
from harness.java import java
from harness.paths import SOURCE
from harness.processes import Cgroup, free_port, running, wait_for
from harness.pyroscope import CPU, Mock, Pyroscope, read_back
from harness.shipped import writer
from harness.stores import Prometheus, serving
from harness.waits import scene, start_scene

OTHERS = ["auth", "cache", "mail", "orders", "search", "web"]
HOT = {"shop": "count_repeats (shop.py)", "billing": "Billing.countRepeats"}
SECONDS = 5


def release(service, number):
    if service == "billing":
        return java(17, "Billing", number)
    return ["/usr/bin/python3", SOURCE / "tests/system/programs/shop.py", number]


def flush(daemon):
    """Ends a snapshot, and returns it."""
    kept = daemon.directory / "cpustall"
    before = set(kept.glob("*.json.zst"))
    os.kill(daemon.pid, signal.SIGUSR1)
    return max(wait_for(lambda: set(kept.glob("*.json.zst")) - before, "a snapshot"))


@contextlib.contextmanager
def deployed(cgroups, number):
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(running(cgroups[name].wrap(release(name, number)),
                                                 stdout=subprocess.PIPE)) for name in HOT]
        assert all(process.stdout.readline() == b"ready\n" for process in processes)
        yield


def observe(daemon, seconds):
    """A snapshot and a range of time, both after the start-up."""
    daemon.wait_named()
    began = time.time()
    flush(daemon)
    start = math.ceil(time.time())
    for _ in range(seconds):
        daemon.wait_round()
    return SimpleNamespace(began=began, start=start, end=int(time.time()), snapshot=flush(daemon))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("deploy"), free_port()
    with serving(Prometheus(directory / "prometheus", [port])) as (prometheus,):
        with contextlib.ExitStack() as stack:
            def spawn(command, **options):
                return stack.enter_context(running(command, **options))
            host = stack.enter_context(Cgroup())
            cgroups = {name: host.child(f"{name}.service") for name in [*OTHERS, *HOT]}
            for name in OTHERS:
                start_scene(spawn, cgroups[name].wrap(scene("service", 1, 20, name=name)),
                            cwd=directory)
            daemon = stack.enter_context(Collectd(directory / "collectd", f"""
                Target "cgroup" "{host.path}"
                Cgroup "{host.path}/*.service"
                MaxCpuPercent 50
                <Probe>
                  Enable false
                </Probe>
                <Stacks>
                  Frequency 199
                </Stacks>""", extra=writer("write-prometheus", port)))
            with deployed(cgroups, 1):
                wait_for(lambda: prometheus.value("count(cpustall_stack_samples)"), "a scrape")
                before = observe(daemon, 3)
            with deployed(cgroups, 2):
                after = observe(daemon, SECONDS)
        yield SimpleNamespace(prometheus=prometheus, before=before, after=after,
                              snapshots=daemon.directory / "cpustall",
                              paths={name: cgroup.path for name, cgroup in cgroups.items()})


def dashboard(site, span, service=None):
    scope = f"cgroup-{itt.series_name(site.paths[service], None)}" if service else "all"
    return PrometheusDashboard(site.prometheus, "host", span.start, span.end, host="test",
                               scope=scope)


def ranked(amounts):
    return sorted(amounts, key=amounts.get, reverse=True)


def functions_that_run(page):
    return ranked({name.split()[0]: mean(values)
                   for name, values in page.show("Functions that run").items() if name != "other"})


def in_series(function):
    return re.sub(r"\W", "_", function)


def check_the_dashboard(site):
    services = dashboard(site, site.after).table("Services")
    assert len(services) == len(OTHERS) + len(HOT)
    busiest = ranked({path: row.get("CPUs", 0) for path, row in services.items()})
    assert set(busiest[:2]) == {f"/{site.paths[name]}" for name in HOT}
    hot = set(map(in_series, HOT.values()))
    assert not hot & set(functions_that_run(dashboard(site, site.before)))
    assert set(functions_that_run(dashboard(site, site.after))[:2]) == hot
    for service, function in HOT.items():
        page = dashboard(site, site.after, service)
        assert functions_that_run(page)[0] == in_series(function)
        lines = page.show("Running functions over time")
        highest = ranked({name: sum(values) for name, values in lines.items() if name != "other"})
        assert in_series(function) in highest[0]


def check_the_report(site):
    for service, function in HOT.items():
        text = cpustall("report", site.after.snapshot, "--cgroup", f"*/{service}.service",
                        "--event", "cpu", "--diff", site.before.snapshot).stdout
        first_row = re.search(r"Largest changes.*\n.*samples\n(.*)", text)[1]
        assert first_row.endswith(f" {function}") and first_row.lstrip().startswith("+"), text


def check_the_flame_graph(site, receiver, state):
    cpustall("push", receiver.url, site.snapshots, "--state", state,
             env={**os.environ, "no_proxy": "*"})
    total = report_json(site.snapshots)["events"]["cpu"]["weight"]
    assert read_back(receiver, total, CPU, "{}").total() == total

    def leaves(service, since):
        selector = dashboard(site, site.after, service).selector("Flame graph of CPU time")
        weights = Counter()
        for stack, weight in receiver.query(*selector, since).items():
            weights[stack[-1]] += weight
        return weights
    since = site.before.began
    assert set(ranked(leaves(None, since))[:2]) == set(HOT.values())
    for service, function in HOT.items():
        assert ranked(leaves(service, since))[0] == function
    for service in [*HOT, OTHERS[0]]:
        report = report_json(site.snapshots, "--cgroup", f"*/{service}.service")
        assert leaves(service, 0).total() == report["events"]["cpu"]["weight"]
    assert leaves(None, 0).total() == total


def test_the_dashboard_the_report_and_the_flame_graph_name_the_hot_functions(site, tmp_path):
    check_the_dashboard(site)
    check_the_report(site)
    with Mock() as mock:
        check_the_flame_graph(site, mock, tmp_path / "state")


@pytest.fixture
def real(tmp_path):
    with serving(Pyroscope(tmp_path / "pyroscope")) as (server,):
        yield server


@pytest.mark.skipif("CPUSTALL_PYROSCOPE" not in os.environ,
                    reason="needs a real Pyroscope: set CPUSTALL_PYROSCOPE to the program")
def test_so_does_a_real_pyroscope(site, real, tmp_path):
    check_the_flame_graph(site, real, tmp_path / "state")
