"""Three incidents that leave no trace in CPU stacks, staged among real services under real collectd
and Prometheus. The minutes of the alert rules are seconds here."""
import contextlib
import os
import re
import shutil
import signal
import time
from types import SimpleNamespace

import pytest

from harness import itt
from harness.collectd import Collectd
from harness.command import cpustall
from harness.processes import free_port, running, wait_for
from harness.shipped import shipped, writer
from harness.stores import Prometheus, serving
from harness.waits import WHOLE_STACKS, CpuCgroup, needs_psi, scene, start_scene

pytestmark = needs_psi

# Threads, and microseconds of CPU for a request.
SERVICES = {"orders": (8, 20), "search": (1, 1500), "web": (1, 1000), "quiet": (2, 20)}
CPU = min(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    port = free_port()
    with contextlib.ExitStack() as stack:
        def spawn(command, **options):
            return stack.enter_context(running(command, **options))
        host = stack.enter_context(CpuCgroup())
        host.set_weight(20)  # so that other tests are not the neighbour
        cgroups = {name: host.child(name) for name in [*SERVICES, "batch"]}
        processes = {
            name: start_scene(spawn, cgroups[name].wrap(scene("service", *load, name=name)),
                              cwd=directory) for name, load in SERVICES.items()}
        prometheus, = stack.enter_context(serving(Prometheus(directory / "prometheus", [port])))
        daemon = stack.enter_context(Collectd(
            directory / "collectd", f"""
                Target "cgroup" "{host.path}"
                Cgroup "{host.path}/*"
                <Probe>
                  Enable false
                </Probe>
                <Stacks>
                  Top 3
                </Stacks>
                <Waits>
                  Frequency 100
                </Waits>""",
            extra="Timeout 20\n" + shipped("collectd/thresholds.conf") +
            writer("write-prometheus", port)))
        names = {f"cgroup-{itt.series_name(cgroup.path, None)}": name
                 for name, cgroup in cgroups.items()}
        wait_for(lambda: prometheus.value("count(cpustall_wait{type='lock'})") == len(SERVICES) + 1,
                 "a scrape")
        yield SimpleNamespace(prometheus=prometheus, daemon=daemon, cgroups=cgroups, names=names,
                              processes=processes)


def firing(site):
    """(alert, service); the alerts on the target as a whole name no service."""
    return {(alert["labels"]["alertname"].removeprefix("Cpustall"),
             site.names[alert["labels"]["scope"]]) for alert in site.prometheus.firing()
            if alert["labels"].get("scope") in site.names}


def ever_fired(site, since):
    window = f"{round(1000 * (time.time() - since))}ms"
    return {(labels["alertname"].removeprefix("Cpustall"), site.names[labels["scope"]])
            for labels, _ in site.prometheus.query(
                f'present_over_time(ALERTS{{alertstate="firing", scope=~"cgroup.*"}}[{window}])')}


def notified(site, service, name):
    """The threshold plugin's last word on one of a service's pressures."""
    scope, = [scope for scope in site.names if site.names[scope] == service]
    lines = site.daemon.messages(f"plugin_instance = {scope}, type = percent, "
                                 f"type_instance = {name},")
    return lines and re.search(r"severity = (\w+)", lines[-1])[1]


def await_calm(site):
    wait_for(lambda: not firing(site), lambda: f"{firing(site)} to clear")


def flush(site):
    """Moves all that has been measured so far into a folder of its own."""
    kept = site.daemon.directory / "cpustall"
    before = set(kept.glob("*.json.zst"))
    os.kill(site.daemon.pid, signal.SIGUSR1)
    wait_for(lambda: set(kept.glob("*.json.zst")) - before, "a snapshot")
    folder = site.daemon.directory / f"until-{time.time_ns()}"
    folder.mkdir()
    for path in kept.glob("*.json.zst"):
        shutil.move(path, folder)
    return folder


def test_a_neighbour_that_hogs_the_cpu(site):
    began, victim = time.time(), site.processes["web"].pid
    everywhere = os.sched_getaffinity(victim)
    site.cgroups["web"].set_weight(0.01)
    os.sched_setaffinity(victim, {CPU})
    with running(site.cgroups["batch"].wrap(["taskset", "-c", CPU, "sh", "-c",
                                             "while :; do :; done"])):
        wait_for(lambda: ("CpuStarved", "web") in firing(site) and
                 notified(site, "web", "cpu_some") == "WARNING", "both forms of the alert")
    os.sched_setaffinity(victim, everywhere)
    site.cgroups["web"].set_weight(1)
    await_calm(site)
    wait_for(lambda: notified(site, "web", "cpu_some") == "OKAY", "the threshold to clear")
    assert ever_fired(site, began) == {("CpuStarved", "web")}


def test_a_quota_on_one_service_and_fsync_under_a_mutex_in_another(site):
    wait_for(lambda: site.prometheus.value("count(cpustall_wait{type='lock'} offset 8s)"),
             "a past to compare with")
    baseline, began = flush(site), time.time()
    expected = {("Throttled", "search"), ("LockWaits", "orders")}
    site.cgroups["search"].set_quota(0.01)
    site.processes["orders"].send_signal(signal.SIGUSR1)
    try:
        wait_for(lambda: expected <= firing(site), lambda: f"{expected}, not {firing(site)}")
        wait_for(lambda: notified(site, "search", "throttled") == "WARNING", "the threshold")
        incident = flush(site)
    finally:
        site.cgroups["search"].set_quota(None)
        site.processes["orders"].send_signal(signal.SIGUSR2)
    await_calm(site)
    wait_for(lambda: notified(site, "search", "throttled") == "OKAY", "the threshold to clear")
    # Whether the fsync counts too depends on this machine's disk.
    assert ever_fired(site, began) - {("DiskWaits", "orders"), ("IoPressure", "orders")} == expected

    text = cpustall("report", incident, "--event", "wait", "--diff", baseline).stdout
    print(text)
    first_row = re.search(r"Largest changes.*\n.*samples\n(.*)", text)[1]
    process, function = first_row.split()[-2:]
    assert process == "orders"
    assert function == "record_order" or not WHOLE_STACKS
