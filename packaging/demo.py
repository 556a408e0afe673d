"""The body of `quickstart run`: a private collectd on the sample workload, read by a scrape."""
import argparse
import contextlib
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
INTERVAL_SECONDS = 5
BAR_WIDTH = 36
SERIES = re.compile(r'collectd_cpustall_(\w+)\{\w+="([^"]*)",type="([^"]*)"[^}]*\} (\S+)')

# Values by (metric name less its prefix, plugin instance), then by type instance.
Scrape = dict[tuple[str, str], dict[str, float]]


@contextlib.contextmanager
def running(log_file: Path, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    # setpriv has the kernel end the child even if this script is killed outright.
    words = ["setpriv", "--pdeathsig", "TERM", *map(str, command)]
    with open(log_file, "ab") as log, subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            start_new_session=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def configuration(build: Path, directory: Path, target: str, port: int) -> str:
    return f"""
BaseDir {quoted(directory)}
PIDFile "collectd.pid"
TypesDB "/usr/share/collectd/types.db"
FQDNLookup false
Interval {INTERVAL_SECONDS}
LoadPlugin logfile
<Plugin logfile>
  File STDERR
  LogLevel info
  Timestamp false
</Plugin>
LoadPlugin write_prometheus
<Plugin write_prometheus>
  Host "127.0.0.1"
  Port "{port}"
</Plugin>
PluginDir {quoted(build / ".libs")}
LoadPlugin cpustall
<Plugin cpustall>
  Target {target}
  <Stacks>
    Frequency 199
  </Stacks>
</Plugin>
"""


def scrape(address: str) -> Scrape:
    values: Scrape = {}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(address, timeout=5) as response:
        for name, instance, kind, value in SERIES.findall(response.read().decode()):
            values.setdefault((name, instance), {})[kind] = float(value)
    return values


def second_interval(address: str, collectd: subprocess.Popen[bytes]) -> Scrape:
    """The first includes our own start-up, and only the second can say how long a read took."""
    deadline = time.monotonic() + 8 * INTERVAL_SECONDS
    while collectd.poll() is None and time.monotonic() < deadline:
        time.sleep(0.5)
        if "read_ms" in scrape(address).get(("health_gauge", "all"), {}):
            time.sleep(0.5)  # A scrape can catch an interval half written.
            return scrape(address)
    return {}


def print_bars(title: str, rows: list[tuple[str, float]], unit: str) -> None:
    if not rows:
        return
    print(f"\n{title}")
    longest = max(value for _, value in rows) or 1
    for label, value in rows:
        bar = "#" * round(BAR_WIDTH * value / longest)
        print(f"  {value:6.1f}{unit} {bar:<{BAR_WIDTH}} {label}")


def print_counters(values: Scrape) -> None:
    print("\nCounters (events are totals since the start)")
    for family in ("metric_gauge", "events_derive_total"):
        for name, value in sorted(values.get((family, "all"), {}).items()):
            print(f"  {name:<24}{value:>18,.{2 if family == 'metric_gauge' else 0}f}")
    print_bars("Top-down", sorted(values.get(("topdown_percent", "all"), {}).items()), "%")


def print_histogram(values: Scrape, plugin: str, instance: str, title: str, unit: str) -> None:
    buckets = sorted(values.get((f"{plugin}_bucket", instance), {}).items())
    used = [index for index, (_, weight) in enumerate(buckets) if weight]
    if not used:
        return
    total = sum(weight for _, weight in buckets)
    percentiles = sorted(values.get((f"{plugin}_latency", instance), {}).items())
    summary = ", ".join(f"{name.split('_')[0]} {value:.0f}" for name, value in percentiles
                        if name.startswith("p"))
    rows = [("longer" if bound == "inf" else f"up to {int(bound)} {unit}", 100 * weight / total)
            for bound, weight in buckets[used[0]:used[-1] + 1]]
    print_bars(f"{title}: {summary} {unit}", rows, "%")


def print_hottest(values: Scrape, family: str, title: str) -> None:
    shares = values.get((f"{family}_percent", "cpu-all"), {})
    hottest = sorted(shares.items(), key=lambda row: -row[1])[:6]
    print_bars(title, [(name, share) for name, share in hottest if share], "%")


def print_result(values: Scrape, log: str) -> None:
    print("\nWhat this machine supports")
    for line in log.splitlines():
        if line.startswith("cpustall"):
            print("  " + line.split(": ", 1)[-1])
    print_counters(values)
    print_histogram(values, "memload", "all-all", "Load latency, by PEBS", "cycles")
    for family, node in sorted(values):
        if family == "probe_bucket":
            print_histogram(values, "probe", node, f"Memory latency, by the probe ({node})", "ns")
    print_hottest(values, "function_self", "Hottest functions (process-function-hash)")
    print_hottest(values, "stack", "Hottest stacks (process-callers__leaf-hash)")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("build", type=Path)
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--host", action="store_true")
    options = parser.parse_args()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(0 if options.keep else 1))

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cpustall-")))
        log_file = directory / "collectd.log"
        workload = stack.enter_context(running(log_file, options.build / "sample_workload"))
        port = free_port()
        address = f"http://127.0.0.1:{port}/metrics"
        target = '"host"' if options.host else f'"pid" {workload.pid}'
        config = directory / "collectd.conf"
        config.write_text(configuration(options.build, directory, target, port))
        collectd = stack.enter_context(running(log_file, "/usr/sbin/collectd", "-f", "-C", config))
        print(f"Measuring {'the host' if options.host else 'the sample workload'} "
              f"for {2 * INTERVAL_SECONDS} s. The workload is built to spend 60%, 30% and 10% "
              "of its time in three functions.", flush=True)
        values = second_interval(address, collectd)
        log = log_file.read_text(errors="replace")
        if not values:
            print(f"collectd gave no values. Its log:\n{log}", file=sys.stderr)
            return 1
        print_result(values, log)
        if options.keep:
            print(f"\nScrape address:  {address}\n"
                  f"Dashboards:      {SOURCE / 'conf/grafana'}\n"
                  f"Reports:         {options.build / 'cpustall'} report {directory / 'cpustall'}"
                  "  (after a minute)\n"
                  "Running until Ctrl-C.", flush=True)
            return collectd.wait()
    return 0


if __name__ == "__main__":
    sys.exit(main())
