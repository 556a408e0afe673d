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
REDUCERS = {"mean": statistics.mean, "lastNotNull": lambda values: values[-1]}


def known(values: Any) -> list[float]:
    return [float(value) for value in values if value is not None and math.isfinite(float(value))]


class Dashboard:
    """One dashboard over the seconds from `start` to `end`, in steps of one second."""

    store: str

    def __init__(self, view: str, start: int, end: int, **chosen: str):
        model = json.loads((CONF / f"grafana/dashboards/{self.store}/{view}.json").read_text())
        self.panels = [panel for panel in model["panels"] if panel["type"] != "row"]
        self.start, self.end = start, end
        self.values = {"__range": f"{end - start}s", "__interval": "1s", "__rate_interval": "4s",
                       "timeFilter": f"time >= {start}s AND time <= {end}s"}
        self.choices: dict[str, list[str]] = {}
        for variable in model["templating"]["list"]:
            if variable["type"] != "datasource":
                self._choose(variable, chosen.get(variable["name"]))

    def _choose(self, variable: dict[str, Any], wanted: str | None) -> None:
        choices = variable["query"].split(",")
        if variable["type"] == "query":
            pattern = re.compile(variable["regex"].strip("/") or "(.*)")
            matches = map(pattern.search, self.list_values(self.expand(variable["query"])))
            choices = sorted({match[1] for match in matches if match})
        assert wanted in [None, *choices], (variable["name"], choices)
        wanted = wanted or variable.get("current", {}).get("value")
        self.choices[variable["name"]] = choices
        self.values[variable["name"]] = wanted if wanted in choices else "".join(choices[:1])

    def expand(self, text: str) -> str:
        return re.sub(r"\$(\w+)", lambda name: self.values[name[1]], text)

    def show(self, panel: dict[str, Any] | str) -> Results:
        """What a panel, or the one with this title, has to draw."""
        if isinstance(panel, str):
            panel, = (each for each in self.panels if each["title"] == panel)
        results = [result for target in panel["targets"] for result in self.run(target)
                   if result[1]]
        assert len(dict(results)) == len(results), f"{panel['title']} repeats a name: {results}"
        for step in panel.get("transformations", []):
            if step["id"] == "reduce":
                reducer = REDUCERS[step["options"]["reducers"][0]]
                results = [(name, [reducer(values)]) for name, values in results]
        return dict(results)

    def list_values(self, query: str) -> list[str]:
        raise NotImplementedError

    def run(self, target: dict[str, Any]) -> list[tuple[str, list[float]]]:
        raise NotImplementedError


class PrometheusDashboard(Dashboard):
    store = "prometheus"

    def __init__(self, server: Prometheus, *arguments: Any, **chosen: str):
        self.server = server
        super().__init__(*arguments, **chosen)

    def list_values(self, query: str) -> list[str]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return [series[label] for series in self.server.api("series", {"match[]": selector})]

    def run(self, target: dict[str, Any]) -> list[tuple[str, list[float]]]:
        query = self.expand(target["expr"])
        if target["instant"]:
            return [(" ".join(labels.values()), known([value]))
                    for labels, value in self.server.query(query, time=self.end)]
        form = {"query": query, "start": self.start, "end": self.end, "step": 1}
        return [(re.sub(r"{{(\w+)}}", lambda name: series["metric"][name[1]],
                        target["legendFormat"]), known(value for _, value in series["values"]))
                for series in self.server.api("query_range", form)["result"]]


class InfluxDashboard(Dashboard):
    store = "influxdb"

    def __init__(self, server: InfluxDB, database: str, *arguments: Any, **chosen: str):
        self.server, self.database = server, database
        super().__init__(*arguments, **chosen)

    def list_values(self, query: str) -> list[str]:
        return [value for series in self.server.query(self.database, query)
                for _, value in series["values"]]

    def run(self, target: dict[str, Any]) -> list[tuple[str, list[float]]]:
        found = self.server.query(self.database, self.expand(target["query"]))
        if target["resultFormat"] == "table":
            assert all(series["columns"][:2] == ["time", "Value"] for series in found)
            return [(" ".join(names), known([value]))
                    for series in found for _, value, *names in series["values"]]
        return [(re.sub(r"\$tag_(\w+)", lambda name: series["tags"][name[1]],
                        target["alias"].replace("$col", column)),
                 known(row[index] for row in series["values"]))
                for series in found for index, column in enumerate(series["columns"]) if index]


class GraphiteDashboard(Dashboard):
    store = "graphite"

    def __init__(self, server: Graphite, *arguments: Any, **chosen: str):
        self.server = server
        super().__init__(*arguments, **chosen)

    def list_values(self, query: str) -> list[str]:
        return self.server.find(query)

    def run(self, target: dict[str, Any]) -> list[tuple[str, list[float]]]:
        found = self.server.render(self.expand(target["target"]), self.start, self.end)
        return [(series["target"], known(value for value, _ in series["datapoints"]))
                for series in found]
