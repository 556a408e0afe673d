"""Private Prometheus, InfluxDB and Graphite servers, on loopback, set up by the files of conf/."""
import contextlib
import json
import os
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Iterator

from harness.processes import free_port, running, wait_for
from harness.shipped import shipped

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(port: int, path: str, form: dict[str, Any] | None = None) -> bytes:
    data = urllib.parse.urlencode(form).encode() if form else None
    try:
        with DIRECT.open(f"http://127.0.0.1:{port}{path}", data, timeout=60) as response:
            return response.read()
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{path} {form}: {error.code} {error.read()[-2000:]!r}") from None


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server(contextlib.ExitStack):
    """Use it in a `with`, which starts it; wait_ready comes apart so that several start at once."""

    def __init__(self, directory: Path):
        super().__init__()
        self.directory = directory
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self):
        super().__enter__()
        self.start()
        return self

    def start(self) -> None:
        raise NotImplementedError

    def ready(self) -> bool:
        return listening(self.port)

    def wait_ready(self) -> None:
        def check() -> bool:
            assert all(process.poll() is None for process in self._processes), self.log()
            return self.ready()
        wait_for(check, lambda: f"{type(self).__name__} to start:\n{self.log()}", 120)

    @property
    def pid(self) -> int:
        return self._processes[0].pid

    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def _run(self, *command: Any, **environment: Any) -> None:
        with open(self.directory / "log", "ab") as log:
            self._processes.append(self.enter_context(running(
                command, stdout=log, stderr=log, env={**os.environ, **environment})))

    def _write(self, name: str, text: str) -> Path:
        (self.directory / name).write_text(text)
        return self.directory / name


class Prometheus(Server):
    """Scrapes these ports. The minutes of the alert rules become seconds."""

    def __init__(self, directory: Path, targets: list[int], scrape_seconds: int = 1):
        super().__init__(directory)
        self.targets, self.scrape_seconds = targets, scrape_seconds

    def start(self) -> None:
        self._write("cpustall-rules.yml", shipped("prometheus/cpustall-rules.yml", {
            "[5m]": "[5s]", "[2m]": "[3s]", "for: 5m": "for: 3s",
            "interval: 10s": f"interval: {self.scrape_seconds}s",
            "offset 10m": "offset 8s", "offset 30m": "offset 8s"}))
        config = self._write("prometheus.yml", shipped("prometheus/prometheus.yml", {
            "['127.0.0.1:9103']": [f"127.0.0.1:{port}" for port in self.targets],
            "scrape_interval: 10s": f"scrape_interval: {self.scrape_seconds}s",
            "evaluation_interval: 30s": "evaluation_interval: 1s"}))
        self._run("prometheus", f"--config.file={config}",
                  f"--storage.tsdb.path={self.directory}/data",
                  f"--web.listen-address=127.0.0.1:{self.port}")

    def ready(self) -> bool:
        return "Server is ready" in self.log()

    def api(self, path: str, form: dict[str, Any] | None = None) -> Any:
        return json.loads(fetch(self.port, f"/api/v1/{path}", form))["data"]

    def query(self, expression: str, **form: Any) -> list[tuple[dict[str, str], float]]:
        return [(series["metric"], float(series["value"][1]))
                for series in self.api("query", {"query": expression, **form})["result"]]

    def value(self, expression: str, **form: Any) -> float | None:
        """Of an expression that gives at most one series."""
        results = self.query(expression, **form)
        assert len(results) <= 1, results
        return results[0][1] if results else None

    def firing(self) -> list[dict[str, Any]]:
        return [alert for alert in self.api("alerts")["alerts"] if alert["state"] == "firing"]


class InfluxDB(Server):
    """Both inputs are on, and each has a database of its own: "udp" and "network"."""

    def __init__(self, directory: Path):
        super().__init__(directory)
        self.udp_port = free_port(socket.SOCK_DGRAM)
        self.network_port = free_port(socket.SOCK_DGRAM)

    def start(self) -> None:
        inputs = shipped("influxdb/influxdb.conf", {
            '8089"\n  database = "collectd"': f'{self.udp_port}"\n  database = "udp"',
            '25826"\n  database = "collectd"': f'{self.network_port}"\n  database = "network"'})
        self._run("influxd", "-config", self._write("influxdb.conf", f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "127.0.0.1:{free_port()}"
            [meta]
            dir = "{self.directory}/meta"
            [data]
            dir = "{self.directory}/data"
            wal-dir = "{self.directory}/wal"
            query-log-enabled = false
            [monitor]
            store-enabled = false
            [http]
            bind-address = "127.0.0.1:{self.port}"
            log-enabled = false
            {inputs}"""))

    def ready(self) -> bool:
        return "Listening for signals" in self.log()

    def query(self, database: str, statement: str) -> list[dict[str, Any]]:
        form = {"db": database, "q": statement, "epoch": "s"}
        result, = json.loads(fetch(self.port, "/query", form))["results"]
        assert "error" not in result, (result, statement)
        return result.get("series", [])


class Graphite(Server):
    """carbon-cache, which takes lines on `line_port`, and graphite-web.

    Tags go to Redis: SQLite takes a minute over one host's.
    """

    def __init__(self, directory: Path):
        super().__init__(directory)
        self.line_port, self.cache_port, self.redis_port = free_port(), free_port(), free_port()

    def start(self) -> None:
        (self.directory / "whisper").mkdir()
        self._start_carbon()
        self._run("redis-server", "--bind", "127.0.0.1", "--port", self.redis_port, "--save", "",
                  "--dir", self.directory)
        self._write("test_settings.py", "\n".join(f"{name} = {value!r}" for name, value in {
            "SECRET_KEY": "test", "TIME_ZONE": "UTC", "ALLOWED_HOSTS": ["127.0.0.1"],
            "CONF_DIR": str(self.directory), "STORAGE_DIR": str(self.directory),
            "LOG_DIR": str(self.directory), "CARBONLINK_HOSTS": [f"127.0.0.1:{self.cache_port}"],
            "CARBONLINK_TIMEOUT": 30, "FETCH_TIMEOUT": 60, "FIND_TIMEOUT": 60,
            "TAGDB": "graphite.tags.redis.RedisTagDB", "TAGDB_REDIS_HOST": "127.0.0.1",
            "TAGDB_REDIS_PORT": self.redis_port}.items()))
        serve = ("graphite-manage migrate --run-syncdb && "
                 f"exec graphite-manage runserver --noreload --nothreading 127.0.0.1:{self.port}")
        self._run("sh", "-c", serve, PYTHONPATH=str(self.directory),
                  GRAPHITE_SETTINGS_MODULE="test_settings")

    def _start_carbon(self) -> None:
        self._write("storage-schemas.conf",
                    shipped("graphite/storage-schemas.conf", {"10s:1d,5m:30d": "1s:10m,30s:1h"}))
        self._write("storage-aggregation.conf", shipped("graphite/storage-aggregation.conf"))
        config = self._write("carbon.conf", "\n".join([
            "[cache]", f"STORAGE_DIR = {self.directory}", f"CONF_DIR = {self.directory}",
            f"LOCAL_DATA_DIR = {self.directory}/whisper", f"PID_DIR = {self.directory}",
            "LINE_RECEIVER_INTERFACE = 127.0.0.1", f"LINE_RECEIVER_PORT = {self.line_port}",
            "CACHE_QUERY_INTERFACE = 127.0.0.1", f"CACHE_QUERY_PORT = {self.cache_port}",
            "PICKLE_RECEIVER_PORT = 0", f"GRAPHITE_URL = http://127.0.0.1:{self.port}",
            "MAX_UPDATES_PER_SECOND = inf", "CARBON_METRIC_INTERVAL = 0", "LOG_UPDATES = False",
            "LOG_CREATES = False", "LOG_CACHE_HITS = False", "LOG_CACHE_QUEUE_SORTS = False"]))
        self._run(sys.executable, "/usr/bin/carbon-cache", f"--config={config}", "--debug", "start")

    def ready(self) -> bool:
        return all(map(listening, [self.port, self.line_port, self.cache_port, self.redis_port]))

    def render(self, target: str, start: int, end: int) -> list[dict[str, Any]]:
        form = {"target": target, "from": start, "until": end, "format": "json"}
        return json.loads(fetch(self.port, "/render", form))

    def find(self, pattern: str) -> list[str]:
        return [node["text"]
                for node in json.loads(fetch(self.port, "/metrics/find", {"query": pattern}))]


@contextlib.contextmanager
def serving(*servers: Server) -> Iterator[tuple[Server, ...]]:
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
        for server in servers:
            server.wait_ready()
        yield servers
