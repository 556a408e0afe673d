"""Many hosts through one central collectd, a large host's series, and a writer that stalls."""
import contextlib
import signal
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.collectd import Collectd
from harness.fleet import large_host, only, resident_mib, start_central
from harness.grafana import PrometheusDashboard
from harness.pmu_figures import Load
from harness.pmu_sim import Machine
from harness.processes import cpu_seconds, free_port, running, wait_for
from harness.programs import sample_workload
from harness.shipped import CONF, shipped, writer
from harness.stores import Prometheus, fetch, serving

HOSTS = range(20)
BOUNDS = sorted(2**power * factor for power in range(3, 15) for factor in (1, 1.5))
SAMPLES = 200


def period(host):
    """The slow hosts sample most often, so that counting samples would give another answer."""
    return [100_003, 50_021, 10_007, 1009][host // 5] if host < 18 else 101


def latencies(host):
    usual = 150 + 20 * host if host < 18 else 9000
    return [usual] * (SAMPLES - 8) + [usual + 700] * 8


def cpu_budget(host):
    return 0.15 + 0.01 * host


def p99(weighted):
    total, below = sum(weight for _, weight in weighted), 0
    for latency, weight in sorted(weighted):
        below += weight
        if below >= 0.99 * total:
            return latency


def bucket(latency):
    return sum(bound < latency for bound in BOUNDS)


def start_host(stack, directory, host, network_port):
    machine = Machine(directory / f"machine{host}", "spr", cpus=1)
    workload = stack.enter_context(running(machine.confine([sample_workload()])))
    wait_for(lambda: Path(f"/proc/{workload.pid}/exe").resolve() == sample_workload(), "its exec")
    workload.send_signal(signal.SIGSTOP)
    settings = f"""
        Target "pid" {workload.pid}
        MaxCpuPercent 100
        {only("MemLoads", "Stacks")}
        <MemLoads>\nPeriod {period(host)}\n</MemLoads>
        <Stacks>\nFrequency {199 + 100 * (host % 4)}\n</Stacks>"""
    daemon = stack.enter_context(Collectd(
        directory / f"host{host}", settings, hostname=f"host{host}",
        extra=writer("write-network", network_port), **machine.options()))
    return SimpleNamespace(machine=machine, workload=workload, daemon=daemon)


def work(hosts):
    """Each host runs for its own CPU time, a few at once. Returns the total."""
    total = 0
    for first in range(0, len(hosts), 4):
        left = {index: cpu_seconds(hosts[index].workload.pid) for index in range(first, first + 4)}
        for index in left:
            hosts[index].workload.send_signal(signal.SIGCONT)

        def stop_those_done():
            nonlocal total
            for index, before in list(left.items()):
                if (used := cpu_seconds(hosts[index].workload.pid) - before) > cpu_budget(index):
                    hosts[index].workload.send_signal(signal.SIGSTOP)
                    total += used
                    del left[index]
            return not left
        wait_for(stop_those_done, "the workloads", 120)
    return total


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    network_port, scrape_port = free_port(socket.SOCK_DGRAM), free_port()
    with contextlib.ExitStack() as stack:
        prometheus, = stack.enter_context(
            serving(Prometheus(directory / "prometheus", [scrape_port])))
        start_central(stack, directory, network_port, scrape_port)
        hosts = [start_host(stack, directory, host, network_port) for host in HOSTS]
        wait_for(lambda: prometheus.value("sum(cpustall_health{type='stacks'})") == len(HOSTS),
                 "every host", 120)
        start = int(time.time())
        for number, host in enumerate(hosts):
            host.machine.play_loads(Load(latency) for latency in latencies(number))
        seconds = work(hosts)
        for host in hosts:
            host.daemon.wait_until(lambda: [values.family("stack", "cpu-all").get("samples")
                                            for values in host.daemon.rounds()[-1:]] == [0],
                                   "the last samples")
        yield SimpleNamespace(prometheus=prometheus, hosts=hosts, cpu_seconds=seconds, start=start,
                              end=int(time.time()) + 1)


def test_the_fleet_p99_is_that_of_all_loads(fleet):
    buckets = 'cpustall_memload_cycles_bucket{source="dram", scope="all"%s}'
    loads = [(latency, period(host)) for host in HOSTS for latency in latencies(host)]
    total = "sum(%s)" % (buckets % ', le="+Inf"')
    wait_for(lambda: fleet.prometheus.value(total) == sum(weight for _, weight in loads),
             lambda: f"every load, not {fleet.prometheus.value(total)}")
    assert bucket(p99([(latency, 1) for latency, _ in loads])) > bucket(p99(loads)) + 1
    merged = f"histogram_quantile(0.99, sum by (le) ({buckets % ''}))"
    wait_for(lambda: bucket(fleet.prometheus.value(merged) or 0) == bucket(p99(loads)),
             lambda: f"a p99 near {p99(loads)}, not {fleet.prometheus.value(merged)}", 10)


def scraped(fleet, expression, family, name):
    """A subquery's values by (host, time), each of which must be one that its host sent."""
    found = {}
    for series in fleet.prometheus.api("query", {"query": expression, "time": fleet.end})["result"]:
        host = int(series["metric"]["instance"].removeprefix("host"))
        sent = [pytest.approx(values.family(family, "cpu-all").get(name, 0))
                for values in fleet.hosts[host].daemon.rounds()]
        for when, value in series["values"]:
            assert float(value) in sent, (host, name)
            found[host, when] = float(value)
    return found


def test_a_function_adds_up_under_one_name(fleet):
    shares = 'cpustall_function_self_percent{event="cpu", function="parse_request"}'
    span = f"[{fleet.end - fleet.start}s:1s]"
    (labels, seconds), = fleet.prometheus.query(
        f"sum by (process, function, hash) (sum_over_time(({shares} / 100 "
        f"* on (instance, event, scope) group_left cpustall_stack_weight){span}))", time=fleet.end)
    assert labels["process"] == "sample_workload"
    name = "-".join(labels[part] for part in ("process", "function", "hash"))
    sent = [sum(values.family("function_self", "cpu-all").get(name, 0) / 100
                * values.family("stack", "cpu-all").get("weight", 0)
                for values in host.daemon.rounds()) for host in fleet.hosts]
    assert all(sent) and sum(sent) == pytest.approx(0.6 * fleet.cpu_seconds, rel=0.2)
    # A scrape may miss an interval or read it twice, so the query is held to those that it read.
    read_shares = scraped(fleet, f"{shares}{span}", "function_self", name)
    read_weights = scraped(fleet, f'cpustall_stack_weight{{event="cpu"}}{span}', "stack", "weight")
    assert len({host for host, _ in read_shares}) >= len(HOSTS) / 2
    assert seconds == pytest.approx(sum(share / 100 * read_weights.get(step, 0)
                                        for step, share in read_shares.items()))

    page = PrometheusDashboard(fleet.prometheus, "fleet", fleet.start, fleet.end)
    rows = page.show("Functions by their own share of $event samples")
    share, = (values[0] for name, values in rows.items() if "parse_request" in name)
    assert share == pytest.approx(60, abs=8)


def test_a_two_socket_224_cpu_host_sends_at_most_1000_series(collectd, tmp_path):
    port = free_port()
    daemon = collectd("", extra=writer("write-prometheus", port), **large_host(tmp_path).options())
    values = daemon.wait_round(
        lambda values: "p999_cycles" in values.family("memload", "all-socket-1")
        and values.family("topdown_l2", "socket-1") and values.instances("probe"), "every signal")
    assert {"hitm-all", "remote_dram-socket-1"} <= values.instances("memload")
    assert values.family("drops")["dropped_series"] == 0
    # The simulated host has no stacks. Their three lists hold Top 20 each, as many again may be
    # leaving, and there are two remainders.
    assert 400 < len(values) + 3 * 2 * 20 + 2 <= 1000
    assert fetch(port, "/metrics").count(b"\ncollectd_cpustall") <= 1000


def test_the_sample_configuration_bounds_memory_while_a_writer_stalls(cleanup, tmp_path):
    carbon = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    carbon.settimeout(60)
    machine = Machine(tmp_path / "machine", "spr", cpus=2, sockets=2)
    machine.stream_loads([Load(300, "dram"), Load(500, "remote_dram")], per_second=1e6)
    # Without the writer's own limits, so that it is the sample's which are tested.
    (tmp_path / "writer.conf").write_text("".join(
        line for line in writer("write-graphite", carbon.getsockname()[1]).splitlines(True)
        if not line.startswith("WriteQueueLimit")))
    daemon = Collectd(tmp_path, 'ProfileDir ""\nMaxCpuPercent 100\n<MemLoads>\nPeriod 1009\n'
                      "</MemLoads>", capture=False, interval=0.025, **machine.options(),
                      extra=shipped("collectd.conf", {
                          "Interval 10": "", "/etc/collectd": tmp_path,
                          "/usr/share/cpustall/collectd/write-prometheus.conf":
                              tmp_path / "writer.conf",
                          "/usr/share/cpustall": CONF}))
    cleanup.enter_context(daemon)
    connection = cleanup.enter_context(carbon.accept()[0])

    def wait_for_complaints(count):
        daemon.wait_until(lambda: len(daemon.messages("Dropping 100%")) >= count, "a full queue",
                          timeout=120)
    wait_for_complaints(1)
    before, played = resident_mib(daemon.pid), machine.samples_played()
    wait_for_complaints(6)
    assert resident_mib(daemon.pid) - before < 8
    assert machine.samples_played() > played

    resumed = time.time()
    for line in connection.makefile("rb"):
        name, value, when = line.split()
        if name.endswith(b".lost_samples") and value != b"nan":
            assert float(value) == 0
            if int(when) > resumed:
                break
    else:
        pytest.fail("the writer did not resume")
    connection.shutdown(socket.SHUT_RDWR)
    connection.close()
    carbon.close()
