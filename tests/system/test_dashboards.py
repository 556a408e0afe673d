"""The committed dashboards, against their source and Grafana's schema. test_writers.py runs their
queries."""
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.shipped import CONF

GRAFANA = CONF / "grafana"
DASHBOARDS = sorted((GRAFANA / "dashboards").glob("*/*.json"))
MISTAKES = {"graphTooltip": "graphToolTip", "cellGap": "cellGaps", "timeseries": "timeserie",
            "bottom": "below", "percent": "per_cent", "cps": "per_second", "ns": "nanos"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the source, after `npm run build`."""
    conf = tmp_path_factory.mktemp("conf")
    shutil.copy(CONF / "topdown-tree.json", conf)
    copy = conf / "grafana/source"
    shutil.copytree(GRAFANA / "source", copy,
                    ignore=shutil.ignore_patterns("node_modules", "build"))
    for command in ["ci", "--prefer-offline"], ["run", "build"]:
        subprocess.run(["npm", *command], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="module")
def faults(source, tmp_path_factory):
    """By file, from one run of the check: the compiler is slow to start."""
    directory = tmp_path_factory.mktemp("mistakes")
    path = GRAFANA / "dashboards/prometheus/host.json"
    one_of_each = {(panel["type"], panel["fieldConfig"]["defaults"]["unit"]): panel
                   for panels in panels_of(path) for panel in panels}
    good = json.dumps(json.loads(path.read_text()) | {"panels": [
        {"type": "row", "id": 1, "collapsed": True, "panels": list(one_of_each.values())}]})
    for right, wrong in MISTAKES.items():
        (directory / f"{right}.json").write_text(good.replace(f'"{right}"', f'"{wrong}"'))
    result = subprocess.run(["node", source / "build/check.js", *DASHBOARDS, *directory.iterdir()],
                            capture_output=True, text=True)
    assert result.returncode == 1 and not result.stderr, result.stderr
    found = {}
    for line in result.stdout.splitlines():
        found.setdefault(Path(line.split(": ")[0]).stem, []).append(line)
    return found


def panels_of(path):
    """The open panels and the collapsed ones."""
    panels = json.loads(path.read_text())["panels"]
    return ([panel for panel in panels if panel["type"] != "row"],
            [panel for row in panels for panel in row.get("panels", [])])


def test_the_committed_json_is_what_the_source_generates(source):
    def contents(directory):
        return {path.relative_to(directory): path.read_text() for path in directory.glob("*/*")}
    assert len(DASHBOARDS) == 6
    assert contents(source.parent / "dashboards") == contents(GRAFANA / "dashboards"), (
        "run `npm ci && npm run build` in conf/grafana/source")


def test_schema_panel_types_and_units(faults):
    assert {name: lines for name, lines in faults.items() if name not in MISTAKES} == {}


def test_the_check_finds_each_kind_of_fault(faults):
    for right, wrong in MISTAKES.items():
        assert any(wrong in line for line in faults[right]), wrong


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_dashboard_keeps_its_uid_and_opens_on_what_any_machine_has(path):
    assert json.loads(path.read_text())["uid"] == f"cpustall-{path.stem}-{path.parent.name}"
    shown, collapsed = panels_of(path)
    assert len({panel["id"] for panel in shown + collapsed}) == len(shown + collapsed)
    for panel in shown:
        needs = panel["fieldConfig"]["defaults"]["noValue"]
        assert panel["type"] == "stat" or not re.search("PMU|PEBS|top-down|Tasks|Pyroscope", needs)
    for panel in shown + collapsed:
        assert not re.search(r"[:,] \$(task|event)", panel["title"]), "either may be empty"


def test_provisioning_names_the_dashboards_and_their_data_sources():
    provisioning = GRAFANA / "provisioning"
    provider, = yaml.safe_load((provisioning / "dashboards/cpustall.yaml").read_text())["providers"]
    assert (CONF / provider["options"]["path"].removeprefix("/usr/share/cpustall/")).is_dir()
    for path in DASHBOARDS:
        files = [provisioning / f"datasources/{name}.yaml"
                 for name in (path.parent.name, "pyroscope")]
        types = [yaml.safe_load(file.read_text())["datasources"][0]["type"] for file in files]
        choosers = {"${%s}" % variable["name"]: variable["query"]
                    for variable in json.loads(path.read_text())["templating"]["list"]
                    if variable["type"] == "datasource"}
        assert list(choosers.values()) == types
        assert choosers == {panel["datasource"]["uid"]: panel["datasource"]["type"]
                            for panels in panels_of(path) for panel in panels}


def test_the_lock_file_works_with_any_registry():
    assert '"resolved"' not in (GRAFANA / "source/package-lock.json").read_text()
