"""Runs the queries of the shipped dashboards in the way that Grafana's data sources do."""
import json
import math
import re
import statistics
from typing import Any

from harness.shipped import CONF
from harness.stores import Graphite, InfluxDB, Prometheus

# A line's or a row's name, and its values with the gaps left out.
Results = dict[str, list[float]]
# The same with the time of each value.
Lines = list[tuple[str, dict[float, float]]]
REDUCERS = {"mean": statistics.mean, "lastNotNull": lambda values: values[-1]}


def known(points: Any) -> dict[float, float]:
    return {when: float(value) for when, value in points
            if value is not None and math.isfinite(float(value))}


def transform(results: Lines, step: dict[str, Any]) -> Lines:
    """What a transformation does to the values. Those that only arrange them do nothing here."""
    options = step["options"]
    if step["id"] == "reduce":
        reducer = REDUCERS[options["reducers"][0]]
        return [(name, {0: reducer(list(points.values()))}) for name, points in results]
    if step["id"] == "calculateField":
        assert options["binary"]["operator"] == "*"
        factors = dict(results).get(options["binary"]["right"]["matcher"]["options"], {})
        return [(name, {when: value * factors.get(when, 0) for when, value in points.items()})
                for name, points in results]
    if step["id"] == "filterByValue":
        test, = (each["config"] for each in options["filters"])
        assert (options["type"], test["id"]) == ("include", "greater")
        return [result for result in results if result[1][0] > test["options"]["value"]]
    if step["id"] == "filterFieldsByName":
        pattern = options["exclude"]["pattern"].strip("/")
        return [result for result in results if not re.search(pattern, result[0])]
    return results


class Dashboard:
    """One dashboard over the seconds from `start` to `end`, in steps of one second."""

    store: str

    def __init__(self, view: str, start: int, end: int, **chosen: str):
        model = json.loads((CONF / f"grafana/dashboards/{self.store}/{view}.json").read_text())
        self.uid = model["uid"]
        self.open_panels = [panel for panel in model["panels"] if panel["type"] != "row"]
        self._all = self.open_panels + [panel for row in model["panels"]
                                        for panel in row.get("panels", [])]
        self.panels = [panel for panel in self._all if panel["datasource"]["type"] == self.store]
        self.start, self.end = start, end
        self.values = {"__range": f"{end - start}s", "__interval": "1s", "__interval_ms": "1000",
                       "__rate_interval": "4s",
                       "timeFilter": f"time >= {start}s AND time <= {end}s"}
        self.choices: dict[str, list[str]] = {}
        self.texts: dict[str, str] = {}  # what a menu shows for a value, where that differs
        for variable in model["templating"]["list"]:
            if variable["type"] != "datasource":
                self._choose(variable, chosen.pop(variable["name"], None))
        assert not chosen, f"there are no such variables: {chosen}"

    def _choose(self, variable: dict[str, Any], wanted: str | None) -> None:
        choices = variable["query"].split(",")
        if variable["type"] == "query":
            pattern = self.expand(variable["regex"].strip("/") or "(.*)").replace("(?<", "(?P<")
            found = (re.search(pattern, text)
                     for text in self.list_values(self.expand(variable["query"])))
            matches = [match for match in found if match]
            choices = sorted({match.groupdict().get("value", match[1]) for match in matches})
            self.texts |= {match["value"]: match["text"] for match in matches if match.groupdict()}
        assert wanted in [None, *choices], (variable["name"], choices)
        wanted = wanted or variable.get("current", {}).get("value")
        self.choices[variable["name"]] = choices
        self.values[variable["name"]] = wanted if wanted in choices else "".join(choices[:1])

    def escape(self, value: str) -> str:
        return value

    def expand(self, text: str) -> str:
        text = re.sub(r"\$\{(\w+):raw}", lambda name: self.values[name[1]], text)
        return re.sub(r"\$([a-z_]\w*)", lambda name: self.escape(self.values[name[1]]), text)

    def panel(self, title: str) -> dict[str, Any]:
        panel, = (each for each in self._all if each["title"] == title)
        return panel

    def show(self, panel: dict[str, Any] | str) -> Results:
        """What a panel, or the one with this title, has to draw."""
        panel = self.panel(panel) if isinstance(panel, str) else panel
        if panel["title"] == "Services":
            return {name: list(row.values()) for name, row in self.table("Services").items()}
        results = [result for target in panel["targets"] for result in self.run(target)
                   if result[1]]
        assert len(dict(results)) == len(results), f"{panel['title']} repeats a name: {results}"
        for step in panel.get("transformations", []):
            results = transform(results, step)
        return {name: list(points.values()) for name, points in results}

    def table(self, title: str) -> dict[str, dict[str, float]]:
        """The figures by row and column of a table that has a query for each column."""
        panel, rows = self.panel(title), {}
        columns = [override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]
                   if any(each["id"] == "decimals" for each in override["properties"])]
        for column, target in zip(columns, panel["targets"], strict=True):
            for name, points in self.run(target):
                row = rows.setdefault(name.split(" cgroup-")[0], {})
                row[column] = statistics.mean(points.values())
        return rows

    def selector(self, title: str) -> tuple[str, str]:
        """The profile type and the labels that a flame graph asks Pyroscope for."""
        target, = self.panel(title)["targets"]
        return target["profileTypeId"], re.sub(r"\$(\w+)", lambda name: self.values[name[1]],
                                               target["labelSelector"])

    def list_values(self, query: str) -> list[str]:
        raise NotImplementedError

    def run(self, target: dict[str, Any]) -> Lines:
        raise NotImplementedError


class PrometheusDashboard(Dashboard):
    store = "prometheus"

    def __init__(self, server: Prometheus, *arguments: Any, **chosen: str):
        self.server = server
        super().__init__(*arguments, **chosen)

    def list_values(self, query: str) -> list[str]:
        if query.startswith("query_result("):
            found = self.server.query(query.removeprefix("query_result"), time=self.end)
            return [", ".join(f'{name}="{value}"' for name, value in labels.items())
                    for labels, _ in found]
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return [series[label] for series in self.server.api("series", {"match[]": selector})]

    def run(self, target: dict[str, Any]) -> Lines:
        query = self.expand(target["expr"])
        if target["instant"]:
            return [(" ".join(labels.values()), known([(0, value)]))
                    for labels, value in self.server.query(query, time=self.end)]
        form = {"query": query, "start": self.start, "end": self.end, "step": 1}
        return [(re.sub(r"{{(\w+)}}", lambda name: series["metric"].get(name[1], ""),
                        target["legendFormat"]).strip(), known(series["values"]))
                for series in self.server.api("query_range", form)["result"]]


class InfluxDashboard(Dashboard):
    store = "influxdb"

    def __init__(self, server: InfluxDB, database: str, *arguments: Any, **chosen: str):
        self.server, self.database = server, database
        super().__init__(*arguments, **chosen)

    def escape(self, value: str) -> str:
        """As Grafana 12.1 and 12.2 do, even between quotes."""
        return value.replace(".", r"\.")

    def list_values(self, query: str) -> list[str]:
        return [value for series in self.server.query(self.database, query)
                for _, value in series["values"]]

    def run(self, target: dict[str, Any]) -> Lines:
        found = self.server.query(self.database, self.expand(target["query"]))
        if target["resultFormat"] == "table":
            return [(" ".join([*series.get("tags", {}).values(), *names]), known([(0, value)]))
                    for series in found for _, value, *names in series["values"]]
        return [(re.sub(r"\$tag_(\w+)", lambda name: series["tags"][name[1]],
                        target["alias"].replace("$col", column)),
                 known((row[0], row[index]) for row in series["values"]))
                for series in found for index, column in enumerate(series["columns"]) if index]


class GraphiteDashboard(Dashboard):
    store = "graphite"

    def __init__(self, server: Graphite, *arguments: Any, **chosen: str):
        self.server = server
        super().__init__(*arguments, **chosen)

    def list_values(self, query: str) -> list[str]:
        return self.server.find(query)

    def run(self, target: dict[str, Any]) -> Lines:
        found = self.server.render(self.expand(target["target"]), self.start, self.end)
        return [(series["target"], known(point[::-1] for point in series["datapoints"]))
                for series in found]
